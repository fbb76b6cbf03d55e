import json
import os
import random

import drawn
import pytest

from tapekit.diagnose import diagnose
from tapekit.draw.report import Report
from tapekit.recording import storage
from tapekit.recording.storage import UnreadableRecording, load, save

NAN = """
w = tf.Variable([0.0, 1.0])
def root(value):
    return tf.sqrt(value * value)
with tf.GradientTape() as tape:
    loss = tf.reduce_sum(root(w))
print(float(loss))
tape.gradient(loss, w)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.json"


@pytest.fixture
def document():
    return json.loads(storage.encode(drawn.diagnosis_of(NAN).trace))


def first(document, table):
    things = document["trace"][table]
    return things[0] if isinstance(things, list) else next(iter(things.values()))


@pytest.mark.parametrize("text", [NAN, drawn.NESTED, drawn.MODEL, drawn.MARKUP, ""], ids=range(5))
def test_a_recording_comes_back_as_it_was(text, path):
    trace = drawn.diagnosis_of(text).trace
    save(trace, path)
    assert load(path) == trace
    assert json.loads(path.read_bytes(), parse_constant=pytest.fail)["version"] == storage.VERSION
    assert list(path.parent.iterdir()) == [path]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*run\.json"):
        save(drawn.diagnosis_of(NAN).trace, path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_the_size_limit_holds_both_ways(path, monkeypatch):
    trace = drawn.diagnosis_of(NAN).trace
    save(trace, path)
    monkeypatch.setattr(storage, "MAX_BYTES", path.stat().st_size - 1)
    with pytest.raises(UnreadableRecording, match="larger than"):
        load(path)
    with pytest.raises(ValueError, match="Record fewer steps"):
        save(trace, path)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "damaged or is not"),
        (b"\x80\x04pickle", "damaged or is not"),
        (b'{"format": "tapekit-recording", "version": 1, "trace": {"files"', "damaged or is not"),
        (b'{"format": "tapekit-recording", "version": 1, "trace": ' + b"[" * 100_000, "damaged or is not"),
        (b'{"cells": [], "nbformat": 4}', "damaged or is not"),
        (b'{"format": "other", "version": 1}', "is not a tapekit recording"),
        (b'{"format": "tapekit-recording", "version": 1}', "is damaged"),
        (b'{"format": "tapekit-recording", "version": 1, "trace": {"limits": ["\xff"]}}', "is damaged"),
        (b'{"format": "tapekit-recording", "version": 99, "trace": "new"}', "version 99.*Upgrade tapekit"),
    ],
    ids=range(9),
)
def test_other_files_get_a_clear_error(content, complaint, path):
    path.write_bytes(content)
    with pytest.raises(UnreadableRecording, match=rf"run\.json .*{complaint}"):
        load(path)


@pytest.mark.parametrize(
    ("table", "change", "complaint"),
    [
        ("values", {"op": 9999}, "op 9999, which is missing"),
        ("values", {"id": 9999}, "has the id 9999"),
        ("values", {"shape": "wide"}, r"\$\.values\[\.\.\.\]\.shape"),
        ("values", {"site": ["elsewhere.py", 1, 1]}, "file 'elsewhere.py'"),
        ("ops", {"inputs": [9999]}, "value 9999"),
        ("ops", {"tapes": [9999]}, "tape 9999"),
        ("ops", {"scope": 9999}, "scope 9999"),
        ("tapes", {"events": [{"id": 5, "kind": "watch", "value": 9999}]}, "value 9999"),
        ("calls", {"targets": [9999]}, "value 9999"),
        ("calls", {"steps": [{"id": 5, "op": 9999, "incoming": []}]}, "op 9999"),
        ("exits", {"value": 9999}, "value 9999"),
    ],
)
def test_every_id_is_checked(table, change, complaint, document, path):
    first(document, table).update(change)
    path.write_text(json.dumps(document))
    with pytest.raises(UnreadableRecording, match=f"is damaged: .*{complaint}"):
        load(path)


@pytest.mark.parametrize(("table", "field"), [("scopes", "parent"), ("tapes", "parent"), ("ops", "within")])
def test_an_endless_chain_is_refused(table, field, document, path):
    first(document, table)[field] = first(document, table)["id"]
    path.write_text(json.dumps(document))
    with pytest.raises(UnreadableRecording, match="inside itself"):
        load(path)


def places(holder):
    waiting = [holder]
    while waiting:
        holder = waiting.pop()
        for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
            yield holder, key
            waiting += [holder[key]] if isinstance(holder[key], dict | list) else []


@pytest.mark.slow
@pytest.mark.parametrize("text", [NAN, drawn.NESTED, drawn.LEFT], ids=range(3))
def test_a_corrupted_file_is_either_refused_or_drawn(text, path):
    original, choices, accepted = storage.encode(drawn.diagnosis_of(text).trace), random.Random(0), 0
    for _ in range(100):
        document = json.loads(original)
        holder, key = choices.choice(list(places(document["trace"])))
        holder[key] = choices.choice([None, [], "", 0, *choices.choices(range(1, 50), k=4), [choices.randrange(50)]])
        path.write_text(json.dumps(document))
        try:
            trace = load(path)
        except UnreadableRecording:
            continue
        report = Report(diagnose(trace))
        accepted += "<svg" in report.sheet(report.first_call).picture.svg
    assert accepted > 10
