from pathlib import Path

import pytest

from tapekit.rerun.fixes import faults, find_fix, object_to
from tapekit.rerun.script import fix_script

CASES = Path(__file__).parents[1] / "cases"
TAPE = "with tf.GradientTape() as t:\n"
X = "x = tf.constant(3.0)\n"
W = "w = tf.Variable(3.0)\n"

# Each program's last line is the slope of a square at 3.
BROKEN = {
    "not watched": f"{X}{TAPE}    y = x * x\ng = t.gradient(y, x)",
    "too late": f"{X}{TAPE}    y = x * x\n    t.watch(x)\ng = t.gradient(y, x)",
    "reused": f"{W}{TAPE}    y = w * w\nt.gradient(y, w)\ng = t.gradient(y, w)",
    "swapped": f"{W}{TAPE}    y = w * w\ng = t.gradient(sources=y, target=w)",
    "integer": f"w = tf.Variable(3)\n{TAPE}    y = w * w\ng = t.gradient(y, w)",
    "integer and not watched": f"x = tf.constant(3)\n{TAPE}    y = x * x\ng = t.gradient(y, x)",
    "replaced": f"w = tf.Variable(4.0)\nw = w - 1\n{TAPE}    y = w * w\ng = t.gradient(y, w)",
    "array": f"x = np.array(3.0)\n{TAPE}    t.watch(x)\n    y = x * x\ng = t.gradient(y, x)",
    "after the block": f"{W}{TAPE}    h = w * 1\n# square\ny = h * h\ng = t.gradient(y, w)",
    "in the call": f"{W}{TAPE}    h = w * 1\ng = t.gradient(h * h, w)",
    "before the block": f"{W}h = w * 1\nk = h * h\n{TAPE}    y = k + 1\ng = t.gradient(y, w)",
    "inner gradient": (
        f"{W}with tf.GradientTape() as o:\n  {TAPE}    y = w ** 3 / 3\nd = t.gradient(y, w)\ng = o.gradient(d, w)"
    ),
    "two floats": (
        f"{W}{TAPE}    a = float(w * w - w)\n    b = float(w)\n    y = tf.constant(a + b)\ng = t.gradient(y, w)"
    ),
    "float in a product": f"{W}{TAPE}    y = tf.constant(2 * float(w * w - w * w / 2))\ng = t.gradient(y, w)",
    "numpy": f"{W}{TAPE}    y = tf.convert_to_tensor(np.square(w.numpy()).sum())\ng = t.gradient(y, w)",
    "paused": f"{W}{TAPE}    with t.stop_recording():\n        y = w * w\ng = t.gradient(y, w)",
}


@pytest.mark.parametrize("text", BROKEN.values(), ids=BROKEN)
def test_the_fixed_text_gives_the_true_gradient_in_plain_tensorflow(notebook, text):
    program = notebook(text)
    fix = find_fix(program.first_run(keep=False), program.rerun).fix
    exec(fix.after.text, program.namespace)
    assert float(program.namespace["g"]) == pytest.approx(6)
    assert fix.cured == faults(fix.before)


def test_a_float_that_is_only_logged_stays(notebook):
    program = notebook(f"{W}{TAPE}    y = tf.constant(float(w * w))\nlogged = float(y)\nt.gradient(y, w)")
    assert "logged = float(y)" in find_fix(program.first_run(keep=False), program.rerun).fix.after.text


def test_an_edit_that_trades_one_fault_for_another_is_no_fix(notebook):
    program = notebook(f"x = tf.constant(0.0)\n{TAPE}    y = tf.sqrt(x)\nt.gradient(y, x)")
    search = find_fix(program.first_run(keep=False), program.rerun)
    assert search.fix is None
    assert "nan-gradient" in search.rejected[0][1]


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        (BROKEN["not watched"] + " ", "stays"),
        (X, "no longer asked"),
        (f"{W}{TAPE}    y = w * w\nt.gradient(y, w)\n1 / 0", "ZeroDivisionError"),
    ],
)
def test_hiding_a_fault_is_no_fix(notebook, edit, why):
    program = notebook(BROKEN["not watched"])
    assert why in object_to(program.first_run(keep=False), program.rerun(edit))


def test_a_script_gets_its_arguments_and_is_never_written(tmp_path, capsys):
    script = tmp_path / "train.py"
    text = (
        "import sys, tensorflow as tf\nprint('noise')\n"
        "if __name__ == '__main__': x = tf.constant(float(sys.argv[1]))\n"
        f"{TAPE}    y = x * x\nt.gradient(y, x)\n"
    )
    script.write_text(text)
    assert "\n+    t.watch(x)\n" in fix_script(script, ["3"]).fix.diff("train.py")
    assert (script.read_text(), capsys.readouterr().out) == (text, "")


@pytest.mark.slow
def test_how_many_cases_get_a_proven_fix():
    fixed = [path.parent.name for path in sorted(CASES.glob("*/broken.py")) if fix_script(path).fix]
    print(len(fixed), "fixed:", *fixed)
    assert len(fixed) >= 25
