"""What lesson 11 asks before each reveal."""

from tapekit.course import Option, Prediction

MISCONCEPTIONS = {
    "compiling-changes-nothing": "Code under `tf.function` behaves exactly as it does eagerly.",
    "tape-has-a-device": "A tape lives on one device, and a copy to another cuts it.",
}

SIBLINGS = Prediction(
    "siblings",
    question="Without `tf.function`, the gradient for `hidden` was 12. What is it now?",
    code="""
        with tf.GradientTape() as tape:
            hidden, loss = compiled_forward(x)
        by_hidden, by_w = tape.gradient(loss, [hidden, w])
        """,
    options=[
        Option(
            "`hidden 12.0`, as before.",
            "The values are the same, but the recording is not. The tape sees one step, with two results.",
            "compiling-changes-nothing",
        ),
        Option(
            "`hidden None`", "To the tape, `hidden` and `loss` both come out of one step, and neither feeds the other."
        ),
        Option(
            "`hidden 0.0`, since the call has already used it.",
            "Zero would need a recorded path from `hidden` to `loss`. No step on this tape takes `hidden` in.",
            "none-is-zero",
        ),
    ],
)

BRANCH = Prediction(
    "branch",
    question="Eagerly, the branch that was not taken left `b` with None. What does `b` get now?",
    code="""
        with tf.GradientTape() as tape:
            y = compiled_kink(x)
        by_a, by_b = tape.gradient(y, [a, b])
        """,
    options=[
        Option(
            "`b None`, as before.",
            "A graph is built before it knows `x`, so it holds both branches, and `b` is one of its inputs.",
            "compiling-changes-nothing",
        ),
        Option(
            "`b 2.0`, because the graph holds both branches.",
            "It holds both, and runs one. The other gets a gradient, but not the one it would have had.",
            "everything-is-watched",
        ),
        Option("`b 0.0`", "`b` goes into the recorded step, so there is a path. Its slope is zero for this `x`."),
    ],
)

CROSSING = Prediction(
    "crossing",
    question="The product is computed on one device and its square on another. With w = 3 and x = 2, what is printed?",
    code="""
        with tf.GradientTape() as tape:
            with tf.device("/CPU:0"):
                hidden = w * x
            with tf.device(OTHER):
                loss = hidden**2
        print(tape.gradient(loss, w).numpy().round(2))
        """,
    options=[
        Option(
            "Nothing: the copy cuts the path, so the gradient is None.",
            "A tape is a list of steps, kept on the host. It does not care where their tensors are.",
            "tape-has-a-device",
        ),
        Option("`24.0`", "TensorFlow copies tensors to where they are needed, in both passes."),
        Option(
            "Nothing: it raises `InvalidArgumentError`, because `hidden` is on the wrong device.",
            "Some frameworks make you move tensors yourself. TensorFlow copies them for you.",
            "mistakes-raise",
        ),
    ],
)

PREDICTIONS = [SIBLINGS, BRANCH, CROSSING]
