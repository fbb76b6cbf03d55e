"""Tells the user's files from libraries, and keeps their text."""

import functools
import linecache
import os
import sys
import sysconfig
from pathlib import Path
from types import FrameType

import tensorflow as tf

from tapekit.source import cells

_TENSORFLOW = os.path.dirname(tf.__file__) + os.sep
_TAPEKIT = str(Path(__file__).parents[1]) + os.sep
_LIBRARIES = (
    _TAPEKIT,
    _TENSORFLOW,
    os.path.join(os.path.dirname(os.path.dirname(tf.__file__)), "keras", ""),
    sysconfig.get_path("stdlib") + os.sep,
    sysconfig.get_path("scripts") + os.sep,
    "<frozen ",
)
_PASSING_ON = (
    _TAPEKIT,
    os.path.join(_TENSORFLOW, "python", "autograph", ""),
    os.path.join(_TENSORFLOW, "python", "util", ""),
    os.path.join(sysconfig.get_path("stdlib"), "contextlib.py"),
)


@functools.lru_cache(maxsize=4096)
def is_library(filename: str) -> bool:
    return filename.startswith(_LIBRARIES) or not {"site-packages", "dist-packages"}.isdisjoint(Path(filename).parts)


def is_users_class(kind: type) -> bool:
    if kind.__module__.partition(".")[0] in sys.stdlib_module_names:
        return False
    return not is_library(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")


def in_tensorflow(frame: FrameType | None) -> bool:
    return frame is not None and frame.f_code.co_filename.startswith(_TENSORFLOW)


def caller(frame: FrameType | None = None) -> FrameType | None:
    """The code that called the hooked function, or `frame`'s, passing over decorators and AutoGraph."""
    frame = (frame or sys._getframe()).f_back
    while frame is not None and frame.f_code.co_filename.startswith(_PASSING_ON):
        frame = frame.f_back
    return frame


def _label(filename: str) -> str:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None and (cell := shell.compile.format_code_name(filename)):
        return str(cell[1])
    return cells.label_of(filename) or filename


class Files:
    """The text of each file, read when it is first met, under a label that does not vary between kernels."""

    def __init__(self) -> None:
        self.texts: dict[str, str] = {}
        self._labels: dict[str, str] = {}

    def label(self, filename: str) -> str:
        if filename not in self._labels:
            label = base = _label(filename)
            twins = 1
            while label in self.texts:
                label = f"{base} ({(twins := twins + 1)})"
            linecache.checkcache(filename)
            self.texts[label] = "".join(linecache.getlines(filename))
            self._labels[filename] = label
        return self._labels[filename]
