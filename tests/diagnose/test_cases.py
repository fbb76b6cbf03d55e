"""The regression cases: programs with one fault each, their fixes, and healthy programs that look suspicious."""

import json
from pathlib import Path

import pytest
import tensorflow as tf
from programs import faults, record, run

CASES = Path(__file__).parents[1] / "cases"


def scripts(pattern):
    return [pytest.param(path, id=f"{path.parent.name}/{path.stem}") for path in sorted(CASES.glob(f"*/{pattern}.py"))]


@pytest.mark.parametrize("script", scripts("broken"))
def test_first_fault_has_the_labelled_cause_and_line(script):
    label = json.loads(script.with_name("case.json").read_text())
    recording, ran = record(script.read_text())
    unsupported = tf.errors.UnimplementedError
    if isinstance(ran.error, unsupported) and isinstance(run(script.read_text()).error, unsupported):
        pytest.skip("Plain TensorFlow cannot run this program on the default device")
    first = faults(recording)[0]
    assert first.cause in [label["cause"], *label["also_ok"]], recording.explain()
    assert first.line in label["lines"], recording.explain()


@pytest.mark.parametrize("script", scripts("fixed") + scripts("healthy"))
def test_correct_program_has_no_fault(script):
    recording, ran = record(script.read_text())
    assert ran.error is None
    assert recording.trace.calls
    assert faults(recording) == [], recording.explain()


@pytest.mark.slow
@pytest.mark.parametrize("script", scripts("*"))
def test_recording_changes_neither_output_nor_exception(script):
    plain = run(script.read_text())
    _, recorded = record(script.read_text())
    assert recorded.printed == plain.printed
    assert type(recorded.error) is type(plain.error)
