"""Reduces tensors to a few numbers. Large ones on an accelerator are reduced there, since copying is slow."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tapekit.capture.internals import context, record
from tapekit.recording import Number, Status, Summary

SMALL = 64
"""The most elements that are kept one by one."""
_THUMBNAIL = 16
_COPY_FROM_DEVICE = 1 << 16
_ROUNDING = {"float64": 2.0**-52, "complex128": 2.0**-52}


def number(value: float) -> Number:
    if math.isfinite(value):
        return value
    return "nan" if math.isnan(value) else "inf" if value > 0 else "-inf"


def to_array(tensor: Any) -> NDArray[Any]:
    """Real numbers in a type that NumPy computes with."""
    array = np.asarray(tensor._numpy_internal())
    if array.dtype.kind == "c":
        return np.asarray(np.abs(array))
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)


def _stays_on_device(tensor: Any) -> bool:
    return "CPU" not in tensor.backing_device and math.prod(tensor._shape_tuple()) > _COPY_FROM_DEVICE


def _thumbnail(array: NDArray[Any]) -> tuple[tuple[Number, ...], ...]:
    """Block means over the two leading axes, after averaging any others; a batch of images gives its first."""
    array = np.squeeze(array[0] if array.ndim > 3 else array)
    array = np.atleast_2d(array.reshape(*array.shape[:2], -1).mean(axis=2) if array.ndim > 2 else array)
    for axis in (0, 1):
        blocks = np.array_split(array, min(_THUMBNAIL, array.shape[axis]), axis=axis)
        array = np.stack([block.mean(axis=axis) for block in blocks], axis=axis)
    return tuple(tuple(number(float(f"{cell:.4g}")) for cell in row) for row in array.tolist())


def summarise(tensor: Any, *, thumbnail: bool) -> Summary:
    if not tensor._shape_tuple() and type(only := tensor._numpy_internal().item()) is float and math.isfinite(only):
        return Summary(only, only, 0, 0, (only,))
    if _stays_on_device(tensor) and tensor.dtype.is_floating:
        with context.eager_mode(), record.stop_recording(), tf.device(tensor.device):
            low, high = float(tf.reduce_min(tensor)), float(tf.reduce_max(tensor))
            if bool(tf.reduce_all(tf.math.is_finite(tensor))) and not thumbnail:
                return Summary(low, high)
    array = to_array(tensor)
    if 0 < array.size <= SMALL and math.isfinite(sum(numbers := tuple(array.ravel().tolist()))):
        return Summary(min(numbers), max(numbers), 0, 0, numbers)
    finite = array[np.isfinite(array)]
    nans = int(np.isnan(array).sum()) if finite.size < array.size else 0
    summary = Summary(nans=nans, infinities=array.size - finite.size - nans)
    if finite.size:
        summary.low, summary.high = float(finite.min()), float(finite.max())
    if array.size <= SMALL:
        summary.numbers = tuple(map(number, array.ravel().tolist()))
    elif thumbnail:
        with np.errstate(all="ignore"):
            summary.grid = _thumbnail(array)
    return summary


def _peak(tensor: Any) -> Any:
    """The largest magnitude, or NaN if there is one."""
    if _stays_on_device(tensor):
        with context.eager_mode(), record.stop_recording(), tf.device(tensor.device):
            magnitudes = tf.abs(tensor)
            # A GPU's maximum may pass over NaN, but a sum of zeros times each element cannot.
            return tf.reduce_max(magnitudes) + tf.reduce_sum(magnitudes * 0)
    # A view through the buffer protocol, to spare the copy.
    viewable = "CPU" in tensor.backing_device and tensor.dtype in (tf.float32, tf.float64)
    array = np.asarray(tensor) if viewable else to_array(tensor)
    return np.maximum(array.max(), -array.min())


def _tiny(gradient: Any) -> float:
    return 100 * _ROUNDING.get(gradient.dtype.name, 2.0**-23)


def _plainly_sound(gradients: list[Any]) -> set[int]:
    """The places of those on an accelerator that one op each, and one wait for all, show to be finite and not tiny."""
    by_device = defaultdict(list)
    for place, gradient in enumerate(gradients):
        if "CPU" not in gradient.backing_device and gradient.dtype == tf.float32:
            by_device[gradient.device].append(place)
    sound = set()
    for device, places in by_device.items():
        with context.eager_mode(), record.stop_recording(), tf.device(device):
            half_squares = to_array(tf.stack([tf.raw_ops.L2Loss(t=gradients[place]) for place in places]))
        for place, half in zip(places, half_squares.tolist(), strict=True):
            # The largest square is at least their mean. Twice that bound leaves room for rounding.
            if math.prod(gradients[place]._shape_tuple()) * _tiny(gradients[place]) ** 2 < half < math.inf:
                sound.add(place)
    return sound


def statuses(gradients: list[Any]) -> list[Status]:
    """How each eager gradient came out. `tiny` only says that rounding is worth ruling out."""
    sound = _plainly_sound(gradients)
    # On an accelerator a peak is a tensor, and all are launched before any is waited for.
    peaks = [
        _peak(gradient) if place not in sound and math.prod(gradient._shape_tuple()) else 1.0
        for place, gradient in enumerate(gradients)
    ]
    found: list[Status] = []
    for tiny, peak in zip(map(_tiny, gradients), map(float, peaks), strict=True):
        found.append("nan" if not math.isfinite(peak) else "zero" if peak == 0 else "tiny" if peak < tiny else "ok")
    return found
