"""Lesson 03: more than one gradient from one forward pass."""

from tapekit.course import Lesson
from tapekit.course.units.tape_reuse.exercises import AGREEMENT, LOOP, TWO_LOSSES, TWO_PHASES
from tapekit.course.units.tape_reuse.predictions import AGAIN, STALE, SUMMED, TWICE

lesson = Lesson(
    "03-tape-reuse",
    "Tape reuse",
    predictions=[TWICE, SUMMED, AGAIN, STALE],
    exercises=[TWO_LOSSES, TWO_PHASES, LOOP, AGREEMENT],
    misconceptions={
        "tape-remembers": "A tape keeps its record after it has answered.",
        "sources-pick-losses": "In one call on several losses, each source gets the gradient of its own loss.",
        "tensor-carries-history": "A tensor carries its history with it, from one tape to the next.",
        "any-cut-is-none": "A cut on any path makes the gradient None.",
    },
)
