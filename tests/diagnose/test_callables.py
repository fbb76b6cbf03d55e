"""Calls that the source text cannot resolve, or seems to resolve wrongly. TensorFlow says whether a gradient flows."""

import pytest
from programs import blamed_line, record

DATA = """
w, other = tf.Variable([[1.5, 2.0], [3.0, 4.0]]), tf.Variable([[0.5, 2.0], [1.0, 4.0]])
labels = np.array([1.25, 2.5], "float32")
"""
STEP = """
class Square:
    def __call__(self, s):
        return s * s

def step(given):
    with tf.GradientTape() as tape:
        out = given(w * 2.0)  # <-
        loss = {use}
    return tape.gradient(loss, w)

gradient = step({callable})
"""
USES = [
    "tf.reduce_mean(out)",
    "tf.reduce_sum(tf.subtract(out, labels))",
    "tf.reduce_sum(tf.reshape(out, [4, 1]))",
    "keras.losses.MeanSquaredError()(np.stack([labels, labels]), out)",
]
CALLABLES = {
    "lambda s: s * s": None,
    "lambda s: s": None,
    "Square()": None,
    "lambda s: other * 3.0": "unused-source",
    "lambda s: tf.ones((2, 2))": "constant-target",
    "np.square": "left-tensorflow",
    "lambda s: np.square(s * s)": "left-tensorflow",
    "lambda s: (s * s).numpy()": "left-tensorflow",
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("given", CALLABLES)
def test_the_run_shows_whether_a_passed_callable_gave_a_tensor(given, use):
    program, cause = STEP.format(callable=given, use=use), CALLABLES[given]
    recording, ran = record(program, before=DATA)
    assert (ran.names["gradient"] is None) == bool(cause)
    assert [finding.cause for finding in recording.findings] == ([cause] if cause else []), recording.explain()
    if cause == "left-tensorflow":
        assert recording.findings[0].line == blamed_line(program)


@pytest.mark.parametrize(("function", "causes"), [("twice", []), ("np.square", ["left-tensorflow"])])
def test_a_lazy_map_is_as_good_as_its_function(function, causes):
    program = f"""
        def twice(s):
            return s * 2

        with tf.GradientTape() as tape:
            [out] = map({function}, [w * 2.0])
            loss = tf.reduce_sum(tf.subtract(out, labels))
        gradient = tape.gradient(loss, w)
        """
    recording, ran = record(program, before=DATA)
    assert (ran.names["gradient"] is None) == bool(causes)
    assert [finding.cause for finding in recording.findings] == causes


@pytest.mark.parametrize("name", ["square", "constant", "reduce_sum"])
def test_a_librarys_function_is_not_the_users_of_that_name(name):
    program = f"""
        def {name}(text):
            return text.upper()

        with tf.GradientTape() as tape:
            squares = np.square(w * 2.0)  # <-
            loss = tf.reduce_sum(tf.constant(squares))
        gradient = tape.gradient(loss, w)
        """
    recording, ran = record(program, before=DATA)
    assert ran.names["gradient"] is None
    assert [(each.cause, each.line) for each in recording.findings] == [("left-tensorflow", blamed_line(program))]
