"""Lesson 01: watching, sources and targets."""

from tapekit.course import Lesson
from tapekit.course.units.what_a_tape_records.exercises import DESCENT, HEAD, HIDDEN, SALIENCY
from tapekit.course.units.what_a_tape_records.predictions import KINDS, LATE, REPLACED, TWIN, VECTOR

lesson = Lesson(
    "01-what-a-tape-records",
    "What a tape records",
    predictions=[KINDS, LATE, TWIN, REPLACED, VECTOR],
    exercises=[SALIENCY, DESCENT, HEAD, HIDDEN],
    misconceptions={
        "watch-reaches-back": "`watch` covers the whole block, wherever it stands.",
        "any-cut-is-none": "A cut on any path makes the gradient None.",
        "name-stays-variable": "`w = w - step` updates the variable `w`.",
        "target-is-averaged": "A target with several elements is averaged.",
    },
)
