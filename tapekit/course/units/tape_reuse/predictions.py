"""What lesson 03 asks before each reveal."""

from tapekit.course import Option, Prediction

TWICE = Prediction(
    "twice",
    question="The first call gives -8.0. What comes of the second?",
    code="""
        with tf.GradientTape() as tape:
            advantage = 3.0 - critic
            actor_loss = -advantage * tf.math.log(actor)
            critic_loss = advantage**2
        print(tape.gradient(actor_loss, actor).numpy())
        print(tape.gradient(critic_loss, critic).numpy())
        """,
    options=[
        Option(
            "`-4.0`: it has another target and another source, so the first call does not affect it.",
            "That is the right slope. But the first call frees the whole record, not only the part that it used.",
            "tape-remembers",
        ),
        Option("`RuntimeError`", "An ordinary tape answers one call, whatever the call asks for."),
        Option(
            "`None`, because the block has ended.",
            "The end of the block stops the recording and keeps the record. The first call came after the block too.",
            "gradient-inside-block",
        ),
    ],
)

SUMMED = Prediction(
    "summed",
    question="Asked separately, the gradients were -8 and -4. What is printed now?",
    code="""
        with tf.GradientTape() as tape:
            advantage = 3.0 - critic
            actor_loss = -advantage * tf.math.log(actor)
            critic_loss = advantage**2
            loss = actor_loss + critic_loss
        for_actor, for_critic = tape.gradient(loss, [actor, critic])
        print(f"{for_actor:.2f} {for_critic:.2f}")
        """,
    options=[
        Option(
            "`-8.00 -4.00`, as before.",
            "The tape does not know which loss is meant for which weight. Does `actor_loss` depend on `critic`?",
            "sources-pick-losses",
        ),
        Option(
            "`RuntimeError`, since these are still two gradients.",
            "The limit is one call, with any number of sources. Nothing raises, even if the sum is not what you meant.",
            "mistakes-raise",
        ),
        Option("`-8.00 -5.39`", "`actor_loss` depends on `critic` through `advantage`, and that path adds log 0.25."),
    ],
)

AGAIN = Prediction(
    "again",
    question="The tape has answered once, and is entered again. What is printed?",
    code="""
        with tf.GradientTape() as tape:
            a = x**2
        first = tape.gradient(a, x)
        with tape:
            b = 2.0 * a
        print(tape.gradient(b, x))
        """,
    options=[
        Option("`None`", "The second block began an empty record, and nothing in it starts from `x`."),
        Option(
            "A tensor holding 12.0, because the same tape saw both steps.",
            "It saw both, but it freed the first step when it gave `first`.",
            "tape-remembers",
        ),
        Option(
            "`RuntimeError`, as before.",
            "Entering a spent tape quietly gives it a new record, and so one more answer.",
            "mistakes-raise",
        ),
    ],
)

STALE = Prediction(
    "stale",
    question="""
        `fake` is 3 and `real` is 2, so `judge_loss` is (3 − 2) × `discriminator`. `fake_score` was computed under the
        first tape. What is printed?
        """,
    code="""
        with tf.GradientTape() as second:
            real_score = discriminator * real
            judge_loss = fake_score - real_score
        stale = second.gradient(judge_loss, discriminator)
        print(stale.numpy())
        """,
    options=[
        Option(
            "`1.0`, the true slope.",
            "The history of `fake_score` was on the first tape, not in the tensor. `second` sees only a number.",
            "tensor-carries-history",
        ),
        Option("`-2.0`", "Only the path through `real_score` counts. The other would have added 3."),
        Option(
            "No number: the gradient is `None`, because `fake_score` is not on this tape.",
            "None needs every path to be cut. The one through `real_score` is whole.",
            "any-cut-is-none",
        ),
    ],
)
