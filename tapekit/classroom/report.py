"""The class's report: students by exercises, and where the class goes wrong."""

import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tapekit.classroom import documents, standing, student
from tapekit.classroom.errors import ClassroomError
from tapekit.classroom.folder import Folder, Member
from tapekit.classroom.standing import Exercise, Standing, is_right
from tapekit.course.misconceptions import MISCONCEPTIONS
from tapekit.course.outline import Outline
from tapekit.diagnose import catalogue

_TOP = 15


class Line(NamedTuple):
    member: Member
    cells: list[Exercise]
    right: int
    last_active: str
    problems: list[str]


class WrongAnswer(NamedTuple):
    prediction: str
    option: str
    belief: str
    students: int
    answered: int


class Cause(NamedTuple):
    name: str
    summary: str
    students: int


@dataclass(frozen=True)
class Report:
    course: dict[str, Outline]
    students: list[tuple[Member, Standing]]
    rechecked: bool = False

    @property
    def exercises(self) -> list[str]:
        return [f"{name}/{id}" for name, lesson in self.course.items() for id in lesson.exercises]

    def lines(self) -> list[Line]:
        lines, keys = [], self.exercises
        for member, each in sorted(self.students, key=lambda pair: pair[0].login):
            cells = [each.exercises.get(key, Exercise()) for key in keys]
            right = sum(is_right(cell.state) for cell in cells)
            lines.append(Line(member, cells, right, _when(each.last_active), each.problems))
        return lines

    def wrong_answers(self) -> list[WrongAnswer]:
        """First answers only: later ones follow the feedback."""
        asked = {f"{name}/{id}" for name, lesson in self.course.items() for id in lesson.predictions}
        answers = [pair for _, each in self.students for pair in each.predictions.items() if pair[0] in asked]
        answered = Counter(key for key, _ in answers)
        wrong = Counter((key, first.option, first.misconception) for key, first in answers if first.misconception)
        ranked = sorted(wrong.items(), key=lambda item: (-item[1], item[0]))[:_TOP]
        return [
            WrongAnswer(key, option, MISCONCEPTIONS.get(belief, belief), count, answered[key])
            for (key, option, belief), count in ranked
        ]

    def causes(self) -> list[Cause]:
        """A student counts once for a cause, however often they ran into it."""
        counts: Counter[str] = Counter()
        known = set(catalogue.causes())
        for _, each in self.students:
            counts.update(sorted(known & {cause for exercise in each.exercises.values() for cause in exercise.causes}))
        return [Cause(name, catalogue.page(name).summary, count) for name, count in counts.most_common(_TOP)]

    def to_html(self) -> bytes:
        lines = self.lines()
        totals = [sum(is_right(line.cells[index].state) for line in lines) for index in range(len(self.exercises))]
        return documents.render("report.html", report=self, lines=lines, totals=totals, made=_when(time.time()))

    def to_csv(self) -> bytes:
        source = "rechecked" if self.rechecked else "self-reported"
        rows: list[list[str | int]] = [
            ["login", "name", "email", "source", "last active", "right", *self.exercises, "problems"]
        ]
        for member, cells, right, last_active, problems in self.lines():
            states = [cell.state for cell in cells]
            rows.append(
                [member.login, member.name, member.email, source, last_active, right, *states, " ".join(problems)]
            )
        return documents.spreadsheet(rows)

    def save(self, folder: Path) -> list[Path]:
        folder.mkdir(parents=True, exist_ok=True)
        return [
            documents.deliver(folder / "report.html", self.to_html()),
            documents.deliver(folder / "report.csv", self.to_csv()),
        ]


def gather(folder: Folder, recheck_seconds: int | None = None) -> Report:
    members = folder.load().students()
    if not members:
        raise ClassroomError(f"The class in {folder.path} has no students.")
    course = standing.syllabus(folder.handout)

    def ask(member: Member) -> Standing:
        if recheck_seconds is None:
            return student.ask(folder, member, ["progress", str(folder.handout)], Standing)
        words = ["recheck", str(folder.handout), str(recheck_seconds)]
        return student.ask(folder, member, words, Standing, standing.most_seconds(course, recheck_seconds))

    results = student.for_each(members, ask)
    standings = [
        Standing(problems=[f"Nothing could be read. {result}"]) if isinstance(result, ClassroomError) else result
        for result in results.values()
    ]
    return Report(course, list(zip(members, standings, strict=True)), recheck_seconds is not None)


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds)) if seconds else ""
