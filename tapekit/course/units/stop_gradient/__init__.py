"""Lesson 06: cuts that are made on purpose."""

from tapekit.course import Lesson
from tapekit.course.units.stop_gradient.exercises import Q_TARGET, QUANTISER, TWO_SPEEDS
from tapekit.course.units.stop_gradient.plots import plot_entropy_slopes
from tapekit.course.units.stop_gradient.predictions import FIXED_SAMPLES, PAUSED, STOPPED_ERROR, SURROGATE

__all__ = ["lesson", "plot_entropy_slopes"]

lesson = Lesson(
    "06-stop-gradient",
    "stop_gradient",
    predictions=[STOPPED_ERROR, SURROGATE, PAUSED, FIXED_SAMPLES],
    exercises=[Q_TARGET, QUANTISER, TWO_SPEEDS],
    misconceptions={"stopping-is-pausing": "`tf.stop_gradient` and `tape.stop_recording` do the same thing."},
)
