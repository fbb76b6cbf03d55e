"""Lesson 10: every derivative of a target, and weighted sums of them."""

from tapekit.course import Lesson
from tapekit.course.units.jacobians_and_hessians.exercises import NEWTON, PER_EXAMPLE, SENSITIVITY, SHARPNESS
from tapekit.course.units.jacobians_and_hessians.predictions import BATCH_NORM, SOFTMAX, UNWATCHED

lesson = Lesson(
    "10-jacobians-and-hessians",
    "Jacobians and Hessians",
    predictions=[SOFTMAX, BATCH_NORM, UNWATCHED],
    exercises=[PER_EXAMPLE, SENSITIVITY, NEWTON, SHARPNESS],
    misconceptions={"no-path-is-always-none": "A missing path always shows as None."},
)
