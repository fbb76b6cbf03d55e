import pytest

from tapekit.rerun.toggles import Key, Toggles

AUTOMATIC = Key(0, "option", "watch_accessed_variables")


def start(program):
    toggles = Toggles(program.text)
    toggles.learn(program.first_run(keep=True).diagnosis.trace, program.text)
    return toggles


def watches(toggles, tape=0):
    return {box.label: (box.checked, box.enabled) for box in toggles.boxes()[tape].watches}


def statuses(program, toggles):
    run = program.rerun(toggles.text())
    assert run.error is None
    return [gradient.status for call in run.diagnosis.trace.calls for gradient in call.gradients]


def test_sources_come_first_then_the_tensors_that_the_block_uses(notebook):
    cell = """
        w, x, n, data = tf.Variable(2.0), tf.constant(3.0), tf.constant(2), np.ones(2, "float32")
        with tf.GradientTape() as tape:
            y = w * x * tf.cast(n, tf.float32) * data
            loss = y ** 2
        tape.gradient(loss, w)
    """
    toggles = start(notebook(cell))
    assert list(watches(toggles).items()) == [("w", (True, False)), ("x", (False, True))]
    toggles.choose(AUTOMATIC, False)
    assert watches(toggles)["w"] == (False, True)


def test_choices_give_one_text_in_any_order_and_undo_to_the_letter(notebook):
    program = notebook(
        "a = b = tf.constant(1.0)\nwith tf.GradientTape( ) as t:  # hi\n"
        "  t.watch( a )\n  y = a * b\nt.gradient(y, [a, b])"
    )
    choices = [(Key(0, "watch", "a"), False), (Key(0, "watch", "b"), True), (Key(0, "option", "persistent"), True)]
    forward, backward = start(program), start(program)
    for (key, value), (other, other_value) in zip(choices, reversed(choices), strict=True):
        forward.choose(key, value)
        backward.choose(other, other_value)
    assert forward.text() == backward.text() != program.text
    for key, value in choices:
        forward.choose(key, not value)
    assert forward.text() == program.text


@pytest.mark.parametrize(
    ("sources", "boxes"),
    [
        ("model.trainable_variables", ["model.trainable_variables"]),
        ("model.kernel", ["model.kernel"]),
        ("kernel", ["kernel"]),
        ("weights", ["weights"]),
        ("by_name", ["by_name"]),
        ("[v.value for v in model.weights]", ["model.weights"]),
        ("[x, *model.weights]", ["x", "model.weights"]),
        ("model.weights + [x]", ["model.weights", "x"]),
        ("{'z': x, 'a': model.bias}", ["x", "model.bias"]),
    ],
)
def test_ticking_every_source_s_box_gives_every_gradient(notebook, sources, boxes):
    earlier = """
        model = keras.layers.Dense(1); x = tf.ones((1, 2)); model(x)
        kernel, weights, by_name = model.kernel, model.weights, {"k": model.kernel, "b": model.bias}
    """
    cell = f"with tf.GradientTape(watch_accessed_variables=False) as t:\n    y = model(x)\nt.gradient(y, {sources})"
    program = notebook(cell, earlier)
    toggles = start(program)
    assert list(watches(toggles))[: len(boxes)] == boxes
    assert set(statuses(program, toggles)) == {"none"}
    for name in boxes:
        toggles.choose(Key(0, "watch", name), True)
    assert set(statuses(program, toggles)) == {"ok"}


@pytest.mark.parametrize("decorator", ["", "@tf.function"])
def test_two_tapes_in_one_statement_in_a_function(notebook, decorator):
    cell = f"""
        {decorator}
        def slopes(p, q):
            with tf.GradientTape() as a, tf.GradientTape() as b:
                y = p * q
            return a.gradient(y, p), b.gradient(y, q)
        slopes(tf.constant(2.0), tf.constant(3.0))
    """
    program = notebook(cell)
    toggles = start(program)
    assert [next(iter(watches(toggles, tape))) for tape in (0, 1)] == ["p", "q"]
    toggles.choose(Key(1, "watch", "q"), True)
    assert [status == "none" for status in statuses(program, toggles)] == [True, False]


def test_a_source_made_after_the_block_cannot_be_watched(notebook):
    toggles = start(notebook("x = tf.ones(2)\nwith tf.GradientTape() as t:\n    y = x * x\nz = x[0]\nt.gradient(y, z)"))
    assert watches(toggles)["z"] == (False, False)
    assert "after the tape's block" in toggles.boxes()[0].watches[0].tooltip


def test_a_tape_from_another_cell_gets_a_reason_and_no_boxes(notebook):
    toggles = start(notebook("f()", "def f():\n    with tf.GradientTape():\n        tf.ones(1) * 2"))
    assert toggles.boxes() == []
    assert "line 2 has no controls" in toggles.elsewhere[0]
