"""Where one student stands, cut down to what the class's report shows."""

import os
from pathlib import Path
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from tapekit.course import progress
from tapekit.course.outline import Outline, outline
from tapekit.source.ipynb import NotANotebook, read_cells

_LENGTH = 200
_MOST_NOTEBOOK_BYTES = 50 * 2**20
_MOST_COPIES = 3

Text = Annotated[str, Meta(max_length=_LENGTH)]
State = Literal["not-attempted", "wrong", "right-after-solution", "right"]
"""From worst to best."""


class Exercise(Struct):
    state: State = "not-attempted"
    tries: Annotated[int, Meta(ge=0, le=10**9)] = 0
    causes: Annotated[list[Text], Meta(max_length=100)] = []


class FirstAnswer(Struct):
    option: Text
    misconception: Text | None


class Standing(Struct):
    """Exercises and predictions go by `lesson/id`."""

    exercises: dict[str, Exercise] = {}
    predictions: dict[str, FirstAnswer] = {}
    last_active: Annotated[int, Meta(ge=0, lt=2**35)] = 0
    problems: Annotated[list[Text], Meta(max_length=20)] = []


def syllabus(originals: Path) -> dict[str, Outline]:
    """The columns of a report come from the instructor's notebooks, so no student can add one."""
    return {path.stem: outline(read_cells(path.read_bytes())) for path in sorted(originals.glob("*.ipynb"))}


def saved(lessons: Path, course: dict[str, Outline]) -> Standing:
    path = lessons / progress.FILE
    if os.path.islink(path) or os.path.islink(lessons):
        return Standing(problems=["The progress file or its folder is a link, so it was not read."])
    found = progress.read(path)
    standing = Standing(problems=found.problems)
    for name, lesson in found.lessons.items():
        if name not in course:
            continue
        standing.last_active = max(standing.last_active, lesson.last_active)
        for id in lesson.exercises.keys() & course[name].exercises:
            attempts = lesson.exercises[id]
            causes = [cause[:_LENGTH] for cause, _ in attempts.causes.most_common(100)]
            standing.exercises[f"{name}/{id}"] = Exercise(_state(attempts), attempts.tries, causes)
        for id in lesson.predictions.keys() & course[name].predictions:
            first = lesson.predictions[id].first
            belief = first.misconception and first.misconception[:_LENGTH]
            standing.predictions[f"{name}/{id}"] = FirstAnswer(first.option[:_LENGTH], belief)
    return standing


def rechecked(lessons: Path, originals: Path, seconds: float) -> Standing:
    """The saved progress, with each exercise's state taken from running the student's notebooks."""
    from tapekit.course.marking import mark_all
    from tapekit.launch import lab

    course = syllabus(originals)
    standing = saved(lessons, course)
    before = {key: exercise.state for key, exercise in standing.exercises.items()}
    for exercise in standing.exercises.values():
        exercise.state = "not-attempted"
    notebooks = {
        str(path): name
        for name in course
        if course[name].exercises
        for path in [lessons / f"{name}.ipynb", *sorted(lessons.glob(f"{name}.new*.ipynb"))][:_MOST_COPIES]
        if _is_worth_running(path, originals / f"{name}.ipynb", standing.problems)
    }
    os.environ.update(lab.environment())
    for marked in mark_all(list(notebooks), seconds, 1, lambda _: None):
        standing.problems += [f"{Path(marked.notebook).name}: {problem}" for problem in marked.problems[:1]]
        for mark in marked.exercises:
            if mark.id not in course[notebooks[marked.notebook]].exercises:
                continue
            key = f"{notebooks[marked.notebook]}/{mark.id}"
            state: State = "wrong" if mark.outcome in ("wrong", "raised") else "not-attempted"
            if mark.outcome == "right":
                state = "right-after-solution" if before.get(key) == "right-after-solution" else "right"
            exercise = standing.exercises.setdefault(key, Exercise())
            exercise.state = max(exercise.state, state, key=get_args(State).index)
    for key, state in before.items():
        if is_right(state) and not is_right(standing.exercises[key].state):
            standing.problems.append(f"{key} was reported right, but does not pass in the saved notebook.")
    standing.problems = [problem[:_LENGTH] for problem in standing.problems[:20]]
    return standing


def is_right(state: State) -> bool:
    return state in ("right", "right-after-solution")


def most_seconds(course: dict[str, Outline], seconds: float) -> float:
    """For `rechecked`, if each notebook may take `seconds`."""
    return 120 + _MOST_COPIES * len(course) * (seconds + 10)


def _state(attempts: progress.Attempts) -> State:
    if attempts.solved:
        return "right-after-solution" if attempts.saw_solution else "right"
    return "wrong" if attempts.tries else "not-attempted"


def _is_worth_running(path: Path, original: Path, problems: list[str]) -> bool:
    """A notebook that is as it was handed out passes nothing."""
    if not os.path.lexists(path):
        return False
    try:
        if path.is_symlink() or not path.is_file() or path.stat().st_size > _MOST_NOTEBOOK_BYTES:
            problems.append(f"{path.name} is a link, not a file, or too large, so it was not run.")
            return False
        return _code(path) != _code(original)
    except (OSError, NotANotebook):
        problems.append(f"{path.name} cannot be read as a notebook.")
        return False


def _code(path: Path) -> list[str]:
    return [cell.text for cell in read_cells(path.read_bytes()) if cell.cell_type == "code" and cell.text.strip()]
