"""Lesson 11: what changes for a tape when code is compiled, branches, loops or moves to another device."""

from tapekit.course import Lesson
from tapekit.course.units.graphs_loops_and_devices.exercises import EXERCISES
from tapekit.course.units.graphs_loops_and_devices.predictions import MISCONCEPTIONS, PREDICTIONS

lesson = Lesson(
    "11-graphs-loops-and-devices",
    "Graphs, loops and devices",
    predictions=PREDICTIONS,
    exercises=EXERCISES,
    misconceptions=MISCONCEPTIONS,
)
