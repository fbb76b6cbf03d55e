"""Runs a script in this process, as `python SCRIPT ARGS` would."""

import builtins
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from tapekit.launch.failures import Unparsable


def become_main(script: str, arguments: Sequence[str]) -> ModuleType:
    """A fresh `__main__`, with `sys.argv` and `sys.path` to match.

    None of it is undone, because the script's threads and `atexit` functions outlive its last line.
    """
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    sys.argv = [script, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(script).resolve().parent)
    return main


def run_script(script: str, source: bytes, arguments: Sequence[str]) -> None:
    filename = str(Path(script).absolute())
    try:
        code = compile(source, filename, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise Unparsable(script, error) from None
    main = become_main(script, arguments)
    vars(main).update(__file__=filename, __cached__=None, __loader__=SourceFileLoader("__main__", filename))
    exec(code, vars(main))
