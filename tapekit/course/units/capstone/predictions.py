"""What lesson 12 asks before it runs a cell."""

from tapekit.course import Option, Prediction

MOVED = Prediction(
    "moved",
    question="Read `gradients` again. Whose weights does one update change?",
    code="""
        update(actor, critic, keras.optimizers.Adam(0.01), batch)
        """,
    options=[
        Option(
            "`actor True, critic True`: the loss uses both, and it is computed inside the block.",
            "The loss is inside the block. Where does each network run?",
            "tape-around-loss",
        ),
        Option("`actor True, critic False`", "The critic never learns. The actor moves, but towards what?"),
        Option(
            "Nobody's: the optimizer refuses a bad gradient.",
            "An optimizer can only notice a None, and this one is never shown any.",
            "mistakes-raise",
        ),
    ],
)

CERTAIN = Prediction(
    "certain",
    question="The policy is all but certain, and its entropy is a finite 0. Is the gradient finite too?",
    code="""
        logits = tf.Variable([[0.0, 200.0]])
        with tf.GradientTape() as tape:
            bonus = entropy(logits)
        """,
    options=[
        Option(
            "Yes, `[[0. 0.]]`: `tf.where` masks the term that would be trouble.",
            "It masks the value. Going back, the masked branch gets a gradient of 0, and 0 times infinity is NaN.",
            "finite-loss-finite-gradient",
        ),
        Option("No, `[[nan nan]]`", "One probability is exactly 0, and the backward pass still visits its logarithm."),
        Option(
            "There is none: the logarithm of 0 raises an error.",
            "It gives minus infinity, and TensorFlow carries on.",
            "mistakes-raise",
        ),
    ],
)
