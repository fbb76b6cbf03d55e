"""Every real program of `tests/cases` can be drawn."""

from pathlib import Path

import drawn
import pytest

from tapekit.draw.folding import FIRST_VIEW
from tapekit.draw.picture import Drawing, TooLarge
from tapekit.draw.report import Report

CASES = sorted(folder for folder in (Path(__file__).parents[1] / "cases").iterdir() if (folder / "case.json").exists())


@pytest.mark.slow
@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_each_call_shows_its_sources_and_cuts_and_opens_fully(folder):
    report = Report(drawn.diagnosis_of(min(folder.glob("*.py")).read_text(encoding="utf-8")))
    for choice in report.choices:
        drawing = report.drawing(choice.id)
        subject, stage = drawing.subject, drawing.stage
        assert drawn.texts_of(drawing.picture().svg)
        assert len(drawing.scene.nodes) <= FIRST_VIEW
        assert all(map(stage.holder, subject.call.targets))
        assert len(subject.sources) == len(set(subject.call.sources))
        marks = [arrow.mark.tone for arrow in drawing.scene.arrows.values() if arrow.mark]
        assert all(finding.severity in marks for finding in subject.findings if finding.evidence.cut)
        try:
            whole = Drawing(subject, subject.items)
        except TooLarge:
            continue
        assert len(whole.picture().details) >= len(subject.parts.all)
