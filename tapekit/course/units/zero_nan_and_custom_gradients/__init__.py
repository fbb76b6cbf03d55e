"""Lesson 09: gradients that exist and are of no use, and gradients that you write yourself."""

from tapekit.course import Lesson
from tapekit.course.units.zero_nan_and_custom_gradients.exercises import EXERCISES
from tapekit.course.units.zero_nan_and_custom_gradients.predictions import MISCONCEPTIONS, PREDICTIONS

lesson = Lesson(
    "09-zero-nan-and-custom-gradients",
    "Zero, NaN and custom gradients",
    predictions=PREDICTIONS,
    exercises=EXERCISES,
    misconceptions=MISCONCEPTIONS,
)
