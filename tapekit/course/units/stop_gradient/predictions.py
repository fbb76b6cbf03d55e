"""What lesson 06 asks before it runs a cell."""

from tapekit.course import Option, Prediction

STOPPED_ERROR = Prediction(
    "stopped-error",
    question="The TD error is 1.8, so the loss is 1.62. What is the gradient?",
    code="""
        with tf.GradientTape() as tape:
            value = w * state
            target = reward + gamma * w * next_state
            loss = 0.5 * tf.stop_gradient(target - value) ** 2
        """,
    options=[
        Option(
            "`-1.8`: the target is held still and the value learns.",
            "That is what was meant. But `value` is inside the brackets too, so it is held just as still.",
            "right-value-connected",
        ),
        Option(
            "`0.0`: the error is now a constant.",
            "On paper, yes. But `stop_gradient` does not multiply by zero: it removes the path.",
            "none-is-zero",
        ),
        Option("`None`", "Every path from `w` to `loss` goes through the one `stop_gradient`."),
    ],
)

SURROGATE = Prediction(
    "surrogate",
    question="First leave the stop out. The slope is clipped to 1, and ∂a/∂θ is 2. What is the gradient for `theta`?",
    code="""
        with tf.GradientTape() as tape:
            action = actor(2.0)
            goal = slope + action
            loss = 0.5 * (goal - action) ** 2
        """,
    options=[
        Option(
            "`-2.0`, since the loss has the same value with or without the stop.",
            "The values are the same. But this goal moves with the action, so the action never gets closer to it.",
            "right-value-connected",
        ),
        Option("`0.0`", "One path gives +2 and the other −2. Both are whole, so the result is a number."),
        Option(
            "`None`, since the action cancels.",
            "A tape does no algebra. It follows both paths and adds what they give.",
            "none-is-zero",
        ),
    ],
)

PAUSED = Prediction(
    "paused",
    question="Two tapes record, and one of them pauses. What do they give?",
    code="""
        with tf.GradientTape() as first, tf.GradientTape() as second:
            with first.stop_recording():
                square = x**2
            y = x * square
        """,
    options=[
        Option(
            "`first 4, second 4`",
            "`tf.stop_gradient` would do that. `stop_recording` is a method of one tape, and the other goes on.",
            "stopping-is-pausing",
        ),
        Option("`first 4, second 12`", "`square` is a constant to the tape that paused, and x² to the other."),
        Option(
            "`first 12, second 12`",
            "`y` has the value of x³, but `first` never saw where `square` came from.",
            "right-value-connected",
        ),
    ],
)

FIXED_SAMPLES = Prediction(
    "fixed-samples",
    question="The value is right. At σ = 2 the true slope is 0.5. What is this estimate's slope, to one decimal?",
    code="""
        with tf.GradientTape() as tape:
            entropy = naive(sigma, noise)
        """,
    options=[
        Option(
            "`0.5`",
            "A good estimate of a value need not be a good estimate of its slope. These samples do not move with σ.",
            "right-value-connected",
        ),
        Option(
            "`None`, because the samples are stopped.",
            "σ also reaches `log_prob` directly. That path is whole, so there is a number, however small.",
            "none-is-zero",
        ),
        Option("`0.0`", "The samples came from this σ, so to first order no other σ fits them better or worse."),
    ],
)
