"""Lesson 08: operations without a derivative, and a message that blames them unfairly."""

from tapekit.course import Lesson
from tapekit.course.units.no_derivative.exercises import DICE, HIDDEN, PORT
from tapekit.course.units.no_derivative.plots import plot_curves
from tapekit.course.units.no_derivative.predictions import ACCURACY, HUE, SWAPPED

__all__ = ["lesson", "plot_curves"]

lesson = Lesson(
    "08-no-derivative",
    "No derivative",
    predictions=[SWAPPED, ACCURACY, HUE],
    exercises=[PORT, HIDDEN, DICE],
    misconceptions={"failure-is-none": "A gradient that cannot be computed always comes back as None."},
)
