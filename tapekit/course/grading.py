"""Runs an exercise's check on an answer, and records what the answer did on its tapes."""

import functools
import inspect
import linecache
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tapekit.capture import Recorder
from tapekit.course import attempt
from tapekit.course.items import Exercise
from tapekit.course.progress import Outcome
from tapekit.diagnose import Diagnosis, diagnose

_MESSAGE_LENGTH = 500


@dataclass(frozen=True)
class Grade:
    outcome: Outcome
    message: str = ""
    """Markdown."""
    diagnosis: Diagnosis | None = None

    @property
    def causes(self) -> list[str]:
        return list(dict.fromkeys(finding.cause for finding in self.diagnosis.findings)) if self.diagnosis else []


def grade(exercise: Exercise, answer: object, asked_in: str = "") -> Grade:
    """`asked_in` is the file that called for the check. It is read if the answer has no source of its own."""
    whole, calls = Recorder(), list[Recorder]()
    try:
        with whole:
            exercise.check(_recorded(answer, calls) if inspect.isfunction(answer) else answer)
    except (Exception, SystemExit) as error:
        file = attempt.file_of(answer) or asked_in
        outcome, message = _judge(error, file)
        if line := attempt.first_blank(exercise.starter, file):
            return Grade("not-attempted", f"Fill in the `...` on line {line}, then run the cell again.")
        if attempt.is_untouched(exercise.starter, file):
            return Grade("not-attempted", f"This is the code as it was given. {message}")
        # The answer's last call is the one that failed. If it took no gradient, the tape is the check's own.
        trace = next((trace for each in (*calls, whole) if (trace := each.trace()).calls), None)
        return Grade(outcome, message, diagnose(trace) if trace else None)
    return Grade("right")


def _recorded(answer: Callable[..., Any], calls: list[Recorder]) -> Callable[..., Any]:
    @functools.wraps(answer)
    def recorded(*args: Any, **kwargs: Any) -> Any:
        if not tf.executing_eagerly():
            return answer(*args, **kwargs)
        calls[:] = [Recorder()]
        with calls[0]:
            return answer(*args, **kwargs)

    return recorded


def _judge(error: BaseException, file: str) -> tuple[Outcome, str]:
    steps = list(traceback.walk_tb(error.__traceback__))
    lines = [line for frame, line in steps if frame.f_code.co_filename == file]
    text = str(error).strip()
    if not lines and isinstance(error, AssertionError):
        return "wrong", text or "The result is not what the exercise asks for."
    # AutoGraph runs a copy of the answer from another file, and puts its own traceback ahead of the message.
    converted = text.startswith("in user code")
    text = text.splitlines()[-1].strip() if converted else f"{type(error).__name__}: {text}".removesuffix(": ")
    shown = text if len(text) <= _MESSAGE_LENGTH else f"{text[:_MESSAGE_LENGTH]} …"
    if lines:
        return "raised", f"Line {lines[-1]} raised.\n\n{_quoted(linecache.getline(file, lines[-1]).strip(), shown)}"
    if converted:
        return "raised", f"It raised while it was traced.\n\n{_quoted(shown)}"
    return "wrong", f"The check could not use your answer. Does it take and return what is asked?\n\n{_quoted(shown)}"


def _quoted(*texts: str) -> str:
    """An indented block, which no character of the text can end."""
    return "\n".join(f"    {line}" for text in texts for line in text.splitlines())
