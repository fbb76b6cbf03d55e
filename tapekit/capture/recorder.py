"""Turns capture on and off."""

import threading
from typing import Self

from tapekit.capture import hooks
from tapekit.capture.dispatch import thread
from tapekit.capture.draws import Draws
from tapekit.capture.watcher import Watcher
from tapekit.recording import Trace


class Recorder:
    """Records what TensorFlow does on this thread, between `start` and `stop` or as a context manager.

    With `values`, every tensor is summarised for the picture; otherwise only small ones, and all after a failure.
    A `background` recorder leaves a call that runs inside another recording for that one to report.
    """

    def __init__(self, *, values: bool = False, draws: Draws | None = None, background: bool = False) -> None:
        self._values = values
        self._draws = draws
        self._background = background
        self._watcher: Watcher | None = None
        self._trace = Trace()
        self._thread: threading.Thread | None = None
        self._outer_substitute = thread.substitute

    def start(self) -> None:
        if self._thread is not None:
            raise RuntimeError("This recording has already been started. Make a new one with tapekit.record().")
        self._thread = threading.current_thread()
        self._watcher = Watcher(values=self._values, draws=self._draws, background=self._background)
        hooks.listen(self._watcher)
        if self._draws is not None:
            self._outer_substitute, thread.substitute = thread.substitute, self._draws.substitute

    def stop(self) -> None:
        watcher = self._watcher
        if watcher is None:
            return
        if self._thread is not threading.current_thread():
            raise RuntimeError("A recording must be stopped on the thread that started it.")
        if self._draws is not None:
            thread.substitute = self._outer_substitute
        hooks.leave(watcher)
        self._trace, self._watcher = watcher.trace(last=True), None
        watcher.release()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def trace(self) -> Trace:
        """What has been recorded so far."""
        return self._trace if self._watcher is None else self._watcher.trace()

    def take_failures(self) -> Trace | None:
        """For a recorder that stays on: the trace so far if a call has failed, and then a fresh start for calls."""
        return None if self._watcher is None else self._watcher.take_failures()
