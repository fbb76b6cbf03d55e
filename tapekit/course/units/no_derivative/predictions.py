"""What lesson 08 asks before it runs a cell."""

from tapekit.course import Option, Prediction

SWAPPED = Prediction(
    "swapped",
    question="The weights come first, as in the report. There are two of them. What is printed?",
    code="""
        with tf.GradientTape() as tape:
            loss = reinforce_loss(policy(states), actions, returns)
        print(tape.gradient(policy.trainable_variables, loss))
        """,
    options=[
        Option(
            "Two gradients: the weights and the loss are connected, whichever comes first.",
            "A path has a direction. The loss was computed from the weights, and not the weights from the loss.",
            "right-value-connected",
        ),
        Option("A single `None`", "You get one answer for each source, and the only source here is `loss`."),
        Option(
            "A `TypeError`: a list of variables cannot be a target.",
            "It can. A target may be a list, and a source may be any tensor, so the call is legal.",
            "mistakes-raise",
        ),
    ],
)

ACCURACY = Prediction(
    "accuracy",
    question="Every step here is a TensorFlow op, inside the block. What is the gradient?",
    code="""
        with tf.GradientTape() as tape:
            guesses = tf.round(tf.sigmoid(x - threshold))
            error_rate = tf.reduce_mean(tf.abs(guesses - labels))
        """,
    options=[
        Option(
            "A number that says which way to move the threshold.",
            "A small move changes no guess, so there is no slope to follow.",
            "every-op-differentiable",
        ),
        Option(
            "`0.0`, because a small move changes no guess.",
            "That is the true slope here. But TensorFlow declares that `round` has no gradient at all.",
            "none-is-zero",
        ),
        Option("`None`", "`round` passes nothing back, and the only path goes through it."),
    ],
)

HUE = Prediction(
    "hue",
    question="A small change in a pixel gives a small change in its hue-shifted colour. What does the tape do?",
    code="""
        with tf.GradientTape() as tape:
            shifted = tf.image.adjust_hue(pixel, 0.1)
            red = shifted[0, 0, 0]
        """,
    options=[
        Option(
            "It returns the gradient.",
            "One exists on paper. But somebody has to write each op's gradient, and nobody has for this one.",
            "every-op-differentiable",
        ),
        Option(
            "It returns `None`.",
            "That is for ops declared to have no gradient. About this one, TensorFlow has been told nothing.",
            "failure-is-none",
        ),
        Option(
            "It raises `LookupError`.", "The backward pass looks up the op's gradient function, and finds no entry."
        ),
    ],
)
