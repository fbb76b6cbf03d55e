"""The lessons that come with tapekit."""

import importlib
import pkgutil

from tapekit.course import units
from tapekit.course.lesson import Lesson


def unit_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(units.__path__)]


def load_unit(name: str) -> Lesson:
    lesson: Lesson = importlib.import_module(f"{units.__name__}.{name}").lesson
    return lesson


def lessons() -> list[Lesson]:
    """In the order of the course. This imports TensorFlow."""
    return sorted(map(load_unit, unit_names()), key=lambda lesson: lesson.id)
