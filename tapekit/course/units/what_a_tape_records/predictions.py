"""What lesson 01 asks before each reveal."""

from tapekit.course import Option, Prediction

KINDS = Prediction(
    "kinds",
    question="All three are used inside the block. What is printed?",
    code="""
        a = tf.Variable(2.0)
        b = tf.Variable(3.0, trainable=False)
        c = tf.constant(4.0)
        with tf.GradientTape() as tape:
            y = a * b * c
        print([None if g is None else float(g) for g in tape.gradient(y, [a, b, c])])
        """,
    options=[
        Option(
            "`[12.0, 8.0, 6.0]`",
            "Those are the true slopes. But being used in the block is not enough: a source has to be watched.",
            "everything-is-watched",
        ),
        Option(
            "`[12.0, 8.0, None]`",
            "`b` is a variable, but only a trainable one is watched automatically.",
            "everything-is-watched",
        ),
        Option("`[12.0, None, None]`", "By itself a tape watches trainable variables, and nothing else."),
        Option(
            "`[12.0, 0.0, 0.0]`",
            "Zero would say that `y` does not move with `b`. A tape that has no path says None.",
            "none-is-zero",
        ),
    ],
)

LATE = Prediction(
    "late",
    question="`cube` is x³, and the `watch` stands between its two products. What is printed?",
    code="""
        x = tf.constant(3.0)
        with tf.GradientTape() as tape:
            square = x * x
            tape.watch(x)
            cube = square * x
        print(tape.gradient(cube, x).numpy())
        """,
    options=[
        Option(
            "`27.0`, the slope of x³.",
            "`x * x` had already run, unrecorded. A tape cannot go back for it.",
            "watch-reaches-back",
        ),
        Option("`9.0`", "Only the second product is recorded, so the tape differentiates 9 × `x`."),
        Option(
            "No number: the gradient is `None`, because the `watch` is late.",
            "It would be, if `x` were not used again. But the second product comes after the `watch`, and is a path.",
            "any-cut-is-none",
        ),
    ],
)

TWIN = Prediction(
    "twin",
    question="`w` is 2, so `hidden` is 6, and `loss` is the square of that same number. What is printed?",
    code="""
        with tf.GradientTape() as tape:
            hidden = 3.0 * w
            loss = (3.0 * w) ** 2
        print(tape.gradient(loss, hidden))
        """,
    options=[
        Option(
            "A tensor holding 12.0, which is twice `hidden`.",
            "The second `3.0 * w` makes a second tensor. A tape follows tensors, and does no algebra.",
            "equal-is-same",
        ),
        Option("`None`", "`hidden` is on the tape, but nothing uses it, so no path leads from it to `loss`."),
        Option(
            "Nothing: `gradient` raises an error, since `loss` does not use `hidden`.",
            "It does not use it, but asking about an unconnected source is allowed.",
            "mistakes-raise",
        ),
    ],
)

REPLACED = Prediction(
    "replaced",
    question="The first gradient is 8, so `w` goes from 4 to 2. What is the second gradient?",
    code="""
        w = tf.Variable(4.0)
        with tf.GradientTape() as first:
            loss = w**2
        w = w - 0.25 * first.gradient(loss, w)
        with tf.GradientTape() as second:
            loss = w**2
        print(second.gradient(loss, w))
        """,
    options=[
        Option(
            "A tensor holding 4.0: the variable is now 2.",
            "The variable is still 4. The name `w` has moved on to the result of a subtraction. What type is that?",
            "name-stays-variable",
        ),
        Option(
            "A tensor holding 4.0: `w` is now a tensor, but it is used inside the block.",
            "It is a tensor, and so it is not watched unless you say so.",
            "everything-is-watched",
        ),
        Option("`None`", "The new `w` is a plain tensor, and `second` does not watch it."),
    ],
)

VECTOR = Prediction(
    "vector",
    question="`y` has three elements, and `w` has one. What is printed?",
    code="""
        w, x = tf.Variable(2.0), tf.constant([1.0, 2.0, 3.0])
        with tf.GradientTape() as tape:
            y = w * x
        print(tape.gradient(y, w).numpy())
        """,
    options=[
        Option(
            "`[1. 2. 3.]`",
            "Those are the three derivatives. `gradient` returns something shaped like `w`, so it adds them up.",
            "one-derivative-per-element",
        ),
        Option("`2.0`", "That is their mean. A Keras loss averages, but a tape only adds.", "target-is-averaged"),
        Option("`6.0`", "It is the gradient of the sum of `y`: 1 + 2 + 3."),
        Option(
            "Nothing: a target that is not a scalar raises an error.",
            "PyTorch's `backward` does raise here. TensorFlow sums the target and says nothing.",
            "mistakes-raise",
        ),
    ],
)
