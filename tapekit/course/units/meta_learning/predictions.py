"""What lesson 05 asks before it runs a cell."""

from tapekit.course import Option, Prediction

CLONE = Prediction(
    "clone",
    question="The copy and the step both happen inside the outer tape. What is the gradient for the model's weights?",
    code="""
        with tf.GradientTape() as outer:
            clone.set_weights(model.get_weights())
            with tf.GradientTape() as inner:
                support_loss = mse(y_support, clone(x_support))
            grads = inner.gradient(support_loss, clone.trainable_variables)
            for weight, grad in zip(clone.trainable_variables, grads, strict=True):
                weight.assign_sub(alpha * grad)
            query_loss = mse(y_query, clone(x_query))
        """,
    options=[
        Option(
            "The meta-gradient: the tape saw the copy and the step.",
            "Both ran inside the block, but both are assignments, and a tape records no path through one.",
            "assignment-carries-history",
        ),
        Option(
            "The clone's gradient, since the clone started with the same weights.",
            "It started with the same numbers. To a tape, its variables have nothing to do with the model's.",
            "equal-is-same",
        ),
        Option("`[None, None]`", "The model's weights were only copied. No recorded operation ever used them."),
        Option(
            "An error: you may not assign to a variable while a tape records.",
            "You may, and nothing warns you that the history ends there.",
            "mistakes-raise",
        ),
    ],
)

FIRST_ORDER = Prediction(
    "first-order",
    question="That was second order. Now the inner gradient is stopped. What is the meta-gradient?",
    code="""
        first_order = meta_gradient(model, support, query, alpha, first_order=True)
        """,
    options=[
        Option(
            "`[None, None]`: the stop cuts the model off from its fast weights.",
            "It cuts the path through `g`. The `w` in `w - alpha * g` is a second path, and that one is whole.",
            "one-cut-cuts-all",
        ),
        Option(
            "The same numbers again, since the fast weights have the same values.",
            "They do, and so does the query loss. But the tape no longer sees that `g` changes with `w`.",
            "right-value-connected",
        ),
        Option(
            "Other numbers, such as `[-5.1  -2.05]`", "The direct path is left, and it gives the query gradient at θ′."
        ),
    ],
)
