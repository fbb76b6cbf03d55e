"""What is done in a student's home. This program runs as the student; see `student.py`."""

import os
import stat
import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from tapekit.classroom import server, standing
from tapekit.course import handout

MOST_FILE_BYTES = 50 * 2**20
MOST_ARCHIVE_BYTES = 200 * 2**20
MOST_FILES = 5000
LEFT_OUT = "LEFT-OUT.txt"


def hand_out(originals: str) -> handout.Handout:
    return handout.hand_out(Path.home() / server.LESSONS, Path(originals))


def progress(originals: str) -> standing.Standing:
    return standing.saved(Path.home() / server.LESSONS, standing.syllabus(Path(originals)))


def recheck(originals: str, seconds: str) -> standing.Standing:
    return standing.rechecked(Path.home() / server.LESSONS, Path(originals), float(seconds))


def pack() -> None:
    """Write the home to standard output as a ZIP archive, which lists what it leaves out."""
    home, left_out, room = Path.home(), list[str](), MOST_ARCHIVE_BYTES
    with zipfile.ZipFile(sys.stdout.buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for count, path in enumerate(_work(home, left_out)):
            name = os.fsencode(path.relative_to(home)).decode(errors="replace")
            if count == MOST_FILES:
                left_out.append(f"{name} and all after it: more than {MOST_FILES} files")
                break
            try:
                status = path.lstat()
                if not stat.S_ISREG(status.st_mode):
                    left_out.append(f"{name}: a link, or not a regular file")
                elif status.st_size > min(MOST_FILE_BYTES, room):
                    left_out.append(f"{name}: too large")
                else:
                    archive.write(path, name)
                    room -= status.st_size
            except (PermissionError, FileNotFoundError) as error:
                left_out.append(f"{name}: {error.strerror}")
        if left_out:
            archive.writestr(LEFT_OUT, "\n".join([*left_out, ""]))


def _work(home: Path, left_out: list[str]) -> Iterator[Path]:
    """The lessons come first, so that no limit costs them their place. Hidden files are settings, caches and keys."""
    loose: list[Path] = []
    for parent, folders, files in os.walk(home, onerror=lambda error: left_out.append(str(error))):
        folders[:] = sorted(
            (name for name in folders if not name.startswith(".") and name != "__pycache__"),
            key=lambda name: (name != server.LESSONS, name),
        )
        links = [name for name in folders if Path(parent, name).is_symlink()]
        paths = [Path(parent, name) for name in sorted([*files, *links]) if not name.startswith(".")]
        if Path(parent) == home:
            loose = paths
        else:
            yield from paths
    yield from loose


ERRANDS: dict[str, Callable[..., object]] = {each.__name__: each for each in (hand_out, progress, recheck, pack)}

if __name__ == "__main__":
    try:
        result = ERRANDS[sys.argv[1]](*sys.argv[2:])
    except (handout.HandoutError, OSError) as failure:
        sys.exit(str(failure))
    if result is not None:
        sys.stdout.buffer.write(msgspec.json.encode(result))
