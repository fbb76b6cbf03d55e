"""Has a student's own account do whatever must be done in their home, which root never enters."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import IO, TypeVar

import msgspec

from tapekit.classroom import accounts, programs, server
from tapekit.classroom.errors import ClassroomError
from tapekit.classroom.folder import Folder, Member

Result = TypeVar("Result")
_MOST_BYTES = 2 * 2**20


def run(folder: Folder, member: Member, words: list[str], output: IO[bytes], seconds: float) -> None:
    """`words` name a function of `errands` and its arguments. A student can tamper with it, so trust no output."""
    account = accounts.require(folder, member)
    variables = server.environment(1) | {"HOME": account.pw_dir, "USER": account.pw_name, "PATH": programs.SYSTEM_PATH}
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            [folder.python, "-I", "-m", "tapekit.classroom.errands", *words],
            user=account.pw_uid,
            group=account.pw_gid,
            extra_groups=[],
            umask=0o077,
            cwd="/",
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise ClassroomError(f"It took more than {seconds:.0f} seconds.") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if status:
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - 400))
            last = errors.read(400).decode(errors="replace").strip().rpartition("\n")[2]
            raise ClassroomError(last or f"It ended with status {status}.")


def ask(folder: Folder, member: Member, words: list[str], answer: type[Result], seconds: float = 120) -> Result:
    with tempfile.TemporaryFile() as output:
        run(folder, member, words, output, seconds)
        output.seek(0)
        try:
            return msgspec.json.decode(output.read(_MOST_BYTES), type=answer)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ClassroomError("The result was damaged or too large.") from error


def for_each(members: Iterable[Member], job: Callable[[Member], Result]) -> dict[str, Result | ClassroomError]:
    """By login. One member's failure does not stop the others."""

    def attempt(member: Member) -> tuple[str, Result | ClassroomError]:
        try:
            return member.login, job(member)
        except ClassroomError as error:
            return member.login, error

    with ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0)))) as pool:
        return dict(pool.map(attempt, members))
