"""Gets lessons into the members' homes, and their work out."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from tapekit import assets
from tapekit.classroom import environment, student
from tapekit.classroom.errors import ClassroomError
from tapekit.classroom.folder import Folder, Member, Settings
from tapekit.classroom.private import give_to_caller
from tapekit.course.handout import Handout
from tapekit.source.ipynb import NotANotebook, read_cells


def originals(settings: Settings) -> Path:
    """The folder to hand out, once each of its notebooks is known to be whole."""
    lessons = Path(settings.lessons) if settings.lessons else assets.folder("lessons")
    if not (notebooks := sorted(lessons.glob("[!.]*.ipynb"))):
        raise ClassroomError(f"There is no notebook in {lessons}. Give another folder with --lessons.")
    for path in notebooks:
        try:
            read_cells(path.read_bytes())
        except NotANotebook as error:
            raise ClassroomError(f"{path} is {error}") from error
    return lessons


def publish(folder: Folder, settings: Settings) -> None:
    environment.stage_lessons(folder, originals(settings))


def hand_out(folder: Folder, members: list[Member], tell: Callable[[str], None]) -> bool:
    """Whether it worked for all."""
    words = ["hand_out", str(folder.handout)]
    results = student.for_each(members, lambda member: student.ask(folder, member, words, Handout))
    actions: Counter[str] = Counter()
    for login, result in results.items():
        if isinstance(result, ClassroomError):
            tell(f"{login} did not get the lessons: {result}")
            continue
        for outcome in result.outcomes:
            actions[outcome.action] += 1
            if outcome.action == "beside":
                tell(f"{login} has edited {outcome.lesson}, so the new version is {outcome.written}.")
    tell(
        f"Lesson files: {actions['added']} added, {actions['updated']} updated, {actions['beside']} put beside an edit."
    )
    return not any(isinstance(result, ClassroomError) for result in results.values())


def collect(folder: Folder, target: Path, tell: Callable[[str], None]) -> bool:
    """One archive for each student, removed ones included. Root does not unpack them."""
    students = [member for member in folder.load().members.values() if not member.instructor]
    if target.exists():
        raise ClassroomError(f"{target} exists. Give a new folder, so that no collected work is overwritten.")
    target.mkdir(0o700, parents=True)

    def pack(member: Member) -> None:
        path = target / f"{member.login}.zip"
        try:
            with path.open("xb") as archive:
                student.run(folder, member, ["pack"], archive, seconds=600)
        except ClassroomError:
            path.unlink()
            raise
        give_to_caller(path)

    failures = {login: error for login, error in student.for_each(students, pack).items() if error}
    give_to_caller(target)
    for login, error in failures.items():
        tell(f"The work of {login} was not collected: {error}")
    tell(f"Collected the work of {len(students) - len(failures)} of {len(students)} students in {target}.")
    return not failures
