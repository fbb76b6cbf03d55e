"""Looks for a proven fix to a script, without writing to it."""

import contextlib
import sys
import tokenize
import types
from collections.abc import Iterator, Sequence
from pathlib import Path

from tapekit.rerun.fixes import Search, find_fix
from tapekit.rerun.program import Program


def fix_script(path: Path, arguments: Sequence[str] = ()) -> Search:
    """Runs the script as `__main__`, once as it is and once for each edit, and discards what it prints."""
    with tokenize.open(path) as file:
        encoding = file.encoding
    text = path.read_bytes().decode(encoding)
    with _as_main(path, arguments) as namespace:
        program = Program(text, namespace, label=str(path), values=False)
        return find_fix(program.first_run(keep=False), program.rerun)


@contextlib.contextmanager
def _as_main(path: Path, arguments: Sequence[str]) -> Iterator[dict[str, object]]:
    module = types.ModuleType("__main__")
    module.__file__ = str(path)
    saved = sys.modules["__main__"], sys.argv, sys.path
    sys.modules["__main__"], sys.argv = module, [str(path), *arguments]
    sys.path = [str(path.resolve().parent), *sys.path]
    try:
        yield vars(module)
    finally:
        sys.modules["__main__"], sys.argv, sys.path = saved
