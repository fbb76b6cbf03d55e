"""Lesson 12: an actor-critic with planted faults."""

from tapekit.course import Lesson
from tapekit.course.units.capstone.cartpole import play
from tapekit.course.units.capstone.exercises import ENTROPY, GRADIENTS, POLICY_LOSS, RATIO, VALUE_LOSS, still_broken
from tapekit.course.units.capstone.plots import plot_rewards
from tapekit.course.units.capstone.predictions import CERTAIN, MOVED

__all__ = ["lesson", "play", "plot_rewards", "still_broken"]

lesson = Lesson(
    "12-capstone",
    "Capstone",
    predictions=[MOVED, CERTAIN],
    exercises=[GRADIENTS, POLICY_LOSS, VALUE_LOSS, ENTROPY, RATIO],
)
