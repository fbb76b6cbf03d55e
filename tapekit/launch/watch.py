"""Records a program from the moment it has imported TensorFlow.

Importing TensorFlow for it would come too early for settings such as `TF_ENABLE_ONEDNN_OPTS` and `KERAS_BACKEND`, which
a script makes in its first lines.
"""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import tapekit
from tapekit.launch.failures import report_end
from tapekit.launch.imports import around_imports


@dataclass
class Run:
    recording: "tapekit.Recording | None" = None
    """None if recording never began."""
    failed: bool = False
    unwatched: str | None = None
    """Why TensorFlow was not watched, although the program imported it."""


def watch(program: Callable[[], None]) -> Run:
    """Run `program` to its end, whatever that is."""
    run, ending, thread, depth = Run(), None, threading.current_thread(), 0
    with contextlib.ExitStack() as stack:

        def begin() -> None:
            if run.recording is None and run.unwatched is None and "tensorflow" in sys.modules:
                try:
                    run.recording = stack.enter_context(tapekit.record())
                except Exception as error:
                    run.unwatched = str(error)

        @contextlib.contextmanager
        def begin_after_outermost() -> Iterator[None]:
            nonlocal depth
            if threading.current_thread() is not thread:
                yield
                return
            depth += 1
            try:
                yield
                if depth == 1:
                    begin()
            finally:
                depth -= 1

        begin()
        stack.enter_context(around_imports(_needed_whole, begin_after_outermost))
        try:
            program()
        except BaseException as error:
            ending = error
        if run.recording is None and run.unwatched is None and "tensorflow" in sys.modules:
            run.unwatched = "TensorFlow was first imported on another thread. Import it at the top of the script."
    run.failed = ending is not None and report_end(ending)
    return run


def _needed_whole(module: str) -> bool:
    """These import TensorFlow, and recording cannot begin while one of them is half loaded."""
    return module in ("tensorflow", "keras") or module.startswith("tapekit.")
