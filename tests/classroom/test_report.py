import csv
import io
import os
import sys
import zipfile
from types import SimpleNamespace

import pytest
from bs4 import BeautifulSoup

from tapekit.classroom import errands, standing
from tapekit.classroom.folder import Member
from tapekit.classroom.report import Report
from tapekit.course import progress
from tapekit.course.outline import Outline
from tapekit.course.progress import Checked, Helped, Predicted

COURSE = {"01": Outline("One", ["guess"], ["easy", "hard"])}
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def student(tmp_path):
    def make(login, *events, name=""):
        (tmp_path / login).mkdir(exist_ok=True)
        for event in events:
            progress.append(tmp_path / login / progress.FILE, event)
        return Member(login=login, name=name, account=""), standing.saved(tmp_path / login, COURSE)

    return make


def checked(id, outcome, *causes):
    return Checked(id, outcome, "", list(causes), lesson="01")


def predicted(option, misconception):
    return Predicted("guess", option, misconception, lesson="01")


def rows(report):
    return list(csv.DictReader(report.to_csv().decode("utf-8-sig").splitlines()))


def test_students_by_exercises(student):
    report = Report(
        COURSE,
        [
            student("s2", Helped("easy", "solution", lesson="01"), checked("easy", "right")),
            student("s1", checked("easy", "right"), checked("hard", "raised"), checked("made-up", "right")),
            student("s3", checked("easy", "not-attempted")),
        ],
    )
    assert [(row["login"], row["right"], row["01/easy"], row["01/hard"]) for row in rows(report)] == [
        ("s1", "1", "right", "wrong"),
        ("s2", "1", "right-after-solution", "not-attempted"),
        ("s3", "0", "not-attempted", "not-attempted"),
    ]
    page = BeautifulSoup(report.to_html(), "html.parser")
    assert [cell.text for cell in page.select("tfoot td")] == ["2", "0"]
    assert "self-reported" in page.strong.text


def test_first_answers_and_causes_count_each_student_once(student):
    zero, right = predicted("0", "none-is-zero"), predicted("None", None)
    stuck = checked("hard", "wrong", "not-watched")
    report = Report(
        COURSE,
        [
            student("s1", predicted("an error", "mistakes-raise"), *[checked("easy", "wrong", "left-tensorflow")] * 9),
            student("s2", zero, zero, right, stuck, checked("easy", "wrong", "not-watched", "made-up")),
            student("s3", zero, stuck),
            student("s4", right, zero),
        ],
    )
    assert [(each.option, each.students, each.answered) for each in report.wrong_answers()] == [
        ("0", 2, 4),
        ("an error", 1, 4),
    ]
    assert [(each.name, each.students) for each in report.causes()] == [("not-watched", 2), ("left-tensorflow", 1)]


def test_names_and_answers_stay_text(student):
    names = [MARKUP, "=1+1", "+1", "-1", " @SUM(A1)"]
    events = [predicted(f"`{MARKUP}`", MARKUP)]
    report = Report(COURSE, [student(f"s{index}", *events, name=name) for index, name in enumerate(names)])
    page = BeautifulSoup(report.to_html(), "html.parser")
    assert (page.img, page.text.count(MARKUP)) == (None, 3)
    assert [row["name"] for row in rows(report)] == [MARKUP, *(f"'{name}" for name in names[1:])]


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda path: path.write_bytes(b"\xff{not json\n"), "damaged"),
        (lambda path: (path.touch(), os.truncate(path, 2**32)), "too large"),
        (lambda path: path.symlink_to(f"../s1/{progress.FILE}"), "is a link"),
        (os.mkfifo, "Not a regular file"),
    ],
)
def test_one_spoiled_file_costs_only_its_own_row(student, tmp_path, spoil, problem):
    good = student("s1", checked("easy", "right"))
    (tmp_path / "s2").mkdir()
    spoil(tmp_path / "s2" / progress.FILE)
    report = Report(COURSE, [good, student("s2")])
    assert [row["right"] for row in rows(report)] == ["1", "0"]
    assert problem in rows(report)[1]["problems"]
    assert problem in report.to_html().decode()


def test_an_archive_holds_the_work_and_lists_what_it_leaves_out(tmp_path, monkeypatch):
    for name in ("lessons/01.ipynb", "notes.txt", ".ssh/key", "data/huge"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    os.truncate(tmp_path / "data/huge", errands.MOST_FILE_BYTES + 1)
    (tmp_path / "linked").symlink_to("lessons")
    os.mkfifo(tmp_path / "pipe")
    monkeypatch.setenv("HOME", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", SimpleNamespace(buffer=(data := io.BytesIO())))
        errands.pack()
    archive = zipfile.ZipFile(data)
    assert archive.namelist() == ["lessons/01.ipynb", "notes.txt", errands.LEFT_OUT]
    left_out = archive.read(errands.LEFT_OUT).decode().splitlines()
    assert [line.partition(":")[0] for line in left_out] == ["data/huge", "linked", "pipe"]
