"""A file of each released format version opens whole. The samples are never regenerated."""

import json
from pathlib import Path

import tapekit

SAMPLE = Path(__file__).with_name("recording-v1.json")


def test_version_1_gives_its_findings_and_its_picture():
    recording = tapekit.load(SAMPLE)
    assert [(finding.cause, finding.file, finding.line) for finding in recording.findings] == [
        ("nan-gradient", "train.py", 7),
        ("left-tensorflow", "train.py", 14),
        ("non-differentiable-op", "train.py", 11),
        ("tape-reused", "train.py", 21),
    ]
    assert recording.limits == []
    assert "spoiled" in recording.to_svg()


def test_version_1_loses_nothing(tmp_path):
    tapekit.load(SAMPLE).save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(SAMPLE.read_text())
