"""What lesson 10 asks before each reveal."""

from tapekit.course import Option, Prediction

SOFTMAX = Prediction(
    "softmax",
    question="Raise any logit, and all three probabilities change. What is printed?",
    code="""
        logits = tf.Variable([0.0, 1.0, 2.0])
        with tf.GradientTape() as tape:
            p = tf.nn.softmax(logits)
        gradient = tape.gradient(p, logits)
        print(gradient.shape, "zero" if tf.norm(gradient) < 1e-6 else "not zero")
        """,
    options=[
        Option(
            "`(3, 3) not zero`: each probability's slope in each logit.",
            "There are nine such slopes, but a gradient has the shape of its source.",
            "one-derivative-per-element",
        ),
        Option(
            "`(3,) not zero`: each probability's slope in its own logit.",
            "That holds for an elementwise function. Here each logit moves all three outputs, and those slopes add up.",
            "one-derivative-per-element",
        ),
        Option("`(3,) zero`", "It is the gradient of the sum of `p`, and that sum is always 1."),
    ],
)

BATCH_NORM = Prediction(
    "batch-norm",
    question="The first line says that the largest slope in the true blocks is 1.00. What is the second line?",
    code="""
        full_norm, blocks_norm = both_ways(lambda x: norm(x, training=True))
        for name, result in [("true blocks", diagonal_blocks(full_norm)), ("batch_jacobian", blocks_norm)]:
            print(f"{name}: largest slope {tf.reduce_max(tf.abs(result)):.2f}")
        """,
    options=[
        Option(
            "`batch_jacobian: largest slope 1.00`",
            "`batch_jacobian` does not cut blocks out of the full Jacobian. It takes a short cut, which can be wrong.",
            "number-is-right",
        ),
        Option(
            "`batch_jacobian: largest slope 0.00`",
            "It differentiates each feature's sum over the batch, and normalizing makes that sum constant.",
        ),
        Option(
            "There is none: `batch_jacobian` raises an error, because the examples affect each other.",
            "They do, but `batch_jacobian` checks only that the two batch sizes match.",
            "mistakes-raise",
        ),
    ],
)

UNWATCHED = Prediction(
    "unwatched",
    question="`x` is a tensor whose first example is (1, −1). What is printed?",
    code="""
        with tf.GradientTape() as tape:
            y = x * x
        blocks = tape.batch_jacobian(y, x)
        print(None if blocks is None else blocks[0].numpy().tolist())
        """,
    options=[
        Option(
            "`[[2.0, 0.0], [0.0, -2.0]]`",
            "That is the true block, but nothing watched `x`.",
            "everything-is-watched",
        ),
        Option(
            "`None`",
            "`x` is not watched, and `gradient` or `jacobian` would say None. `batch_jacobian` is the exception.",
            "no-path-is-always-none",
        ),
        Option(
            "`[[0.0, 0.0], [0.0, 0.0]]`", "`x` is not watched, and `batch_jacobian` fills a missing path with zeros."
        ),
    ],
)
