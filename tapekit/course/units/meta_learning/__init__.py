"""Lesson 05: gradients through a training step."""

from tapekit.course import Lesson
from tapekit.course.units.meta_learning.exercises import ACCIDENT, INNER_STEPS, LEARNING_RATE
from tapekit.course.units.meta_learning.plots import plot_adaptation
from tapekit.course.units.meta_learning.predictions import CLONE, FIRST_ORDER
from tapekit.course.units.meta_learning.waves import sine_tasks

__all__ = ["lesson", "plot_adaptation", "sine_tasks"]

lesson = Lesson(
    "05-meta-learning",
    "Meta-learning",
    predictions=[CLONE, FIRST_ORDER],
    exercises=[INNER_STEPS, ACCIDENT, LEARNING_RATE],
    misconceptions={"one-cut-cuts-all": "One `stop_gradient` anywhere between source and target gives None."},
)
