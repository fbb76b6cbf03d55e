"""Lesson 04: derivatives of derivatives."""

from tapekit.course import Lesson
from tapekit.course.units.nested_tapes.exercises import HEAT, SECOND, SMOOTHNESS
from tapekit.course.units.nested_tapes.predictions import AFTER_BOTH, OWN_WATCH, PENALTY, STRAIGHT

lesson = Lesson(
    "04-nested-tapes",
    "Nested tapes",
    predictions=[AFTER_BOTH, OWN_WATCH, STRAIGHT, PENALTY],
    exercises=[SECOND, SMOOTHNESS, HEAT],
    misconceptions={
        "gradient-anywhere": "It never matters where `gradient` is called.",
        "tapes-share": "Nested tapes share what they watch.",
        "any-cut-is-none": "A cut on any path makes the gradient None.",
    },
)
