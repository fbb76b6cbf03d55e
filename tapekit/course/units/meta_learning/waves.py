"""Regression tasks, each a sine wave with its own amplitude and phase."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SHOTS = 10


class Tasks(NamedTuple):
    """Each field has the shape (tasks, points, 1)."""

    x_support: NDArray[np.float32]
    y_support: NDArray[np.float32]
    x_query: NDArray[np.float32]
    y_query: NDArray[np.float32]


def sine_tasks(rng: np.random.Generator, count: int, *, queries: int = SHOTS) -> Tasks:
    amplitudes, phases = rng.uniform(0.1, 5.0, (count, 1, 1)), rng.uniform(0.0, np.pi, (count, 1, 1))
    x = rng.uniform(-5.0, 5.0, (count, SHOTS + queries, 1)).astype(np.float32)
    y = (amplitudes * np.sin(x + phases)).astype(np.float32)
    return Tasks(x[:, :SHOTS], y[:, :SHOTS], x[:, SHOTS:], y[:, SHOTS:])
