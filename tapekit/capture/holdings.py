"""Holds tensors, within a budget, until it is known whether their values will be needed."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tapekit.capture.measure import SMALL, number, summarise, to_array
from tapekit.recording import Number, Value

MAX_BYTES = 512 << 20
_ROUTINE = 250
_ITEM_SIZES = {
    **dict.fromkeys(("bool", "int8", "uint8"), 1),
    **dict.fromkeys(("float16", "bfloat16", "int16", "uint16"), 2),
    **dict.fromkeys(("float32", "int32", "uint32"), 4),
    **dict.fromkeys(("float64", "int64", "uint64", "complex64"), 8),
    "complex128": 16,
}


def bytes_of(value: Value) -> int:
    return _ITEM_SIZES.get(value.dtype, 0) * (value.size or 0)


class Holdings:
    def __init__(self, *, thumbnails: bool) -> None:
        self.overflowed = False
        self._thumbnails = thumbnails
        self._held: dict[int, tuple[Value, Any, int]] = {}
        self._bytes = 0

    def hold(self, value: Value, tensor: Any) -> None:
        item_size = _ITEM_SIZES.get(value.dtype)
        if item_size is None or value.id in self._held:
            return
        size = math.prod(tensor._shape_tuple())
        if size > SMALL and self._bytes + size * item_size > MAX_BYTES:
            self.overflowed = True
            return
        self._held[value.id] = value, tensor, size
        self._bytes += size * item_size

    def summarise(self, up_to: float | None = None) -> None:
        """Give a summary to each held value of at most `up_to` elements, or to all if thumbnails were asked for.

        Without `up_to` nothing has failed, and only the small values near either end of the step get one.
        """
        held = [*self._held.values()]
        if self._thumbnails:
            up_to = math.inf
        elif up_to is None:
            up_to, held = SMALL, held[:_ROUTINE] + held[_ROUTINE:][-_ROUTINE:]
        for value, tensor, size in held:
            if value.summary is None and size <= up_to:
                value.summary = summarise(tensor, thumbnail=self._thumbnails)

    def elements_behind(self, bad: int, inputs: Iterable[int]) -> tuple[Number | None, ...]:
        """Each input's element at the first place where `bad` is not finite, if their shapes line up."""
        if bad not in self._held:
            return ()
        wrong = ~np.isfinite(to_array(self._held[bad][1]))
        found: list[Number | None] = []
        for key in inputs:
            array = to_array(self._held[key][1]) if key in self._held else None
            if array is None or (array.size != 1 and array.shape != wrong.shape):
                # Broadcasting hides which element did it, unless one is not finite itself.
                suspects = [] if array is None else array[~np.isfinite(array)]
            else:
                suspects = array.ravel() if array.size == 1 else array[wrong]
            found.append(number(float(suspects[0])) if len(suspects) else None)
        return tuple(found)

    def make_room(self) -> None:
        """A step begins. Loading its data may have used the budget, so the oldest large tensors go."""
        self.overflowed = False
        for key, (value, _, size) in [*self._held.items()] if self._bytes > MAX_BYTES // 4 else ():
            if size > SMALL and self._bytes > MAX_BYTES // 4:
                del self._held[key]
                self._bytes -= size * _ITEM_SIZES[value.dtype]

    def release(self, before: float = math.inf) -> None:
        """Let go of the tensors of values with an id below `before`."""
        self._held = {key: entry for key, entry in self._held.items() if key >= before}
        self._bytes = sum(size * _ITEM_SIZES[value.dtype] for value, _, size in self._held.values())
