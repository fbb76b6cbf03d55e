"""What lesson 09 asks before each reveal."""

from tapekit.course import Option, Prediction

MISCONCEPTIONS = {"large-loss-large-gradient": "The worse the loss, the larger the gradient."}

SATURATED = Prediction(
    "saturated",
    question="The label is 0, and the model is sure that it is 1. This loss cannot get any worse. What is printed?",
    code="""
        logit = tf.Variable(20.0)
        with tf.GradientTape() as tape:
            p = tf.sigmoid(logit)
            loss = tf.square(p)
        print("gradient", tape.gradient(loss, logit).numpy())
        """,
    options=[
        Option(
            "`gradient 2.0`: the worst loss has the steepest slope.",
            "2 is the slope in `p`. The chain rule multiplies it by the sigmoid's slope.",
            "large-loss-large-gradient",
        ),
        Option("`gradient 0.0`", "In float32, `p` is exactly 1, so the sigmoid's slope, p(1 − p), is exactly 0."),
        Option(
            "Nothing: no gradient gets through, so it is None and has no `numpy`.",
            "Every step is recorded and has a derivative. That gives a number, however useless.",
            "none-is-zero",
        ),
    ],
)

DISTANCE = Prediction(
    "distance",
    question="The point is exactly on its goal, so the distance is 0. What is the gradient?",
    code="""
        with tf.GradientTape() as tape:
            squared = tf.reduce_sum((point - goal) ** 2)
            distance = tf.sqrt(squared)
        print(tape.gradient(distance, point).numpy())
        """,
    options=[
        Option(
            "`[0. 0.]`, as at any minimum.",
            "This minimum is the tip of a cone. And the tape works step by step: what is the slope of √s at 0?",
            "finite-loss-finite-gradient",
        ),
        Option(
            "There is none: it raises `InvalidArgumentError`, for dividing by zero.",
            "TensorFlow's floats divide by zero without a word. It checks only if you ask it to.",
            "mistakes-raise",
        ),
        Option("`[nan nan]`", "The square root's slope at 0 is infinite, the square's is 0, and ∞ × 0 is NaN."),
    ],
)

MASKED = Prediction(
    "masked",
    question="`tf.where` keeps log 0 out of the loss, which is 1.386. What is the gradient?",
    code="""
        w = tf.Variable(2.0)
        with tf.GradientTape() as tape:
            logs = tf.math.log(prices)
            terms = tf.where(prices > 0, w * logs, 0.0)
            loss = tf.reduce_sum(terms)
        """,
    options=[
        Option(
            "`gradient 0.693`, which is log 2, from the one price that counts.",
            "That is the true slope. But the masked element still takes part in the backward pass, with a factor of 0.",
            "finite-loss-finite-gradient",
        ),
        Option("`gradient nan`", "The masked element adds 0 × log 0 to the gradient of `w`, and 0 × −∞ is NaN."),
        Option(
            "There is none: log 0 raises `InvalidArgumentError`.",
            "It gives −∞, and the program carries on.",
            "mistakes-raise",
        ),
    ],
)

TRUSTED = Prediction(
    "trusted",
    question="`cube` brings its own derivative. The true slope of 10x³ at x = 2 is 120. What is printed?",
    code="""
        @tf.custom_gradient
        def cube(x):
            def backward(upstream):
                return 3 * x**2

            return x**3, backward


        x = tf.Variable(2.0)
        with tf.GradientTape() as tape:
            loss = 10 * cube(x)
        print(tape.gradient(loss, x).numpy())
        """,
    options=[
        Option(
            "`120.0`",
            "3x² is the right derivative, but the tape does not multiply it by the 10. That is the job of `backward`.",
            "number-is-right",
        ),
        Option("`12.0`", "The 10 arrives as `upstream`, and `backward` drops it. The tape uses what it is given."),
        Option(
            "Nothing: it raises `ValueError`, because the gradient does not match the function.",
            "Nothing compares the two. A gradient that differs on purpose is one of the uses of `custom_gradient`.",
            "mistakes-raise",
        ),
    ],
)

PREDICTIONS = [SATURATED, DISTANCE, MASKED, TRUSTED]
