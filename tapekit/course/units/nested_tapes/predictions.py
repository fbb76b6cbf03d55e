"""What lesson 04 asks before each reveal."""

from tapekit.course import Option, Prediction

AFTER_BOTH = Prediction(
    "after-both",
    question="Both tapes record `y`, and both are asked after their blocks. What is the last line printed?",
    code="""
        x = tf.Variable(3.0)
        with tf.GradientTape() as outer, tf.GradientTape() as inner:
            y = x**3
        slope = inner.gradient(y, x)
        print(slope.numpy())
        print(outer.gradient(slope, x))
        """,
    options=[
        Option(
            "A tensor holding 18.0.",
            "A tape can be asked after its block. But `outer` is asked about `slope`. Did it see `slope` being made?",
            "gradient-anywhere",
        ),
        Option("`None`", "`slope` is right, but it was computed after `outer` had stopped recording."),
        Option(
            "There is none: `inner.gradient` raises an error outside its block.",
            "A tape keeps its record after its block, so `slope` is 27.",
            "gradient-inside-block",
        ),
    ],
)

OWN_WATCH = Prediction(
    "own-watch",
    question="The inner call is in the right place, and `x` is watched inside both blocks. What is printed?",
    code="""
        x = tf.constant(3.0)
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = x**3
            slope = inner.gradient(y, x)
        print(outer.gradient(slope, x))
        """,
    options=[
        Option("`None`", "`inner.watch` speaks to `inner` alone, so `outer` recorded nothing."),
        Option(
            "A tensor holding 18.0, since `outer` sees all that `inner` does.",
            "Both tapes see the operations run. Each records only those that start from something it watches.",
            "tapes-share",
        ),
        Option(
            "A tensor holding 0.0, since `x` is a constant to `outer`.",
            "It is a constant to `outer`. But a tape with no path gives None, not zero.",
            "none-is-zero",
        ),
    ],
)

STRAIGHT = Prediction(
    "straight",
    question="What is printed?",
    code="""
        x = tf.Variable(2.0)
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                y = 3.0 * x
            slope = inner.gradient(y, x)
        print(outer.gradient(slope, x))
        """,
    options=[
        Option(
            "A tensor holding 0.0.",
            "On paper, yes. But a tape gives zero only along a path, and `slope` is not computed from `x` at all.",
            "none-is-zero",
        ),
        Option(
            "Nothing: differentiating a constant raises an error.",
            "Asking about an unconnected source is allowed, at any order.",
            "mistakes-raise",
        ),
        Option("`None`", "The backward pass of `3.0 * x` uses the 3 and not the `x`, so no path joins the two."),
    ],
)

PENALTY = Prediction(
    "penalty",
    question="The two tapes stand one after the other. What is printed?",
    code="""
        with tf.GradientTape() as inner:
            inner.watch(x)
            score = w * x
        slope = inner.gradient(score, x)
        with tf.GradientTape() as outer:
            gap = -2.0 * w
            penalty = 10.0 * (slope - 1.0) ** 2
            loss = gap + penalty
        print(outer.gradient(loss, w).numpy())
        """,
    options=[
        Option(
            "`18.0`, since the whole loss is computed inside `outer`.",
            "The formula is inside, but `slope` is not. `outer` does not know that it came from `w`.",
            "tape-around-loss",
        ),
        Option(
            "No number: the gradient is `None`, because the inner call is outside `outer`.",
            "That cuts the path through `slope`. The one through `gap` is whole, and one is enough for a number.",
            "any-cut-is-none",
        ),
        Option("`-2.0`", "To `outer`, `slope` is the constant 2, so only `gap` has a gradient."),
    ],
)
