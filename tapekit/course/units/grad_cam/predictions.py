"""What lesson 07 asks before each reveal."""

from tapekit.course import Option, Prediction

SYMBOLIC = Prediction(
    "symbolic",
    question="The model has just run on the image, inside the block. What is printed?",
    code="""
        with tf.GradientTape() as tape:
            score = model(image)[0, CROSS]
        maps = model.get_layer("conv3").output
        print(tape.gradient(score, maps))
        """,
    options=[
        Option(
            "A gradient of shape (1, 16, 16, 16).",
            "A layer keeps nothing from a call. Its `output` was made when the model was built, before any image.",
            "output-is-live",
        ),
        Option(
            "`None`, because the maps are fetched after the block.",
            "A source may be named after the block. The trouble is what `output` is, wherever the line stands.",
            "gradient-inside-block",
        ),
        Option(
            "Nothing: it raises `AttributeError`.",
            "`output` is a `KerasTensor`, a place in the model's plan. It has no value, and no tape can hold it.",
        ),
    ],
)

SECOND_PASS = Prediction(
    "second-pass",
    question="`backbone` shares its layers with `model`, and both run on the same image. What is printed?",
    code="""
        with tf.GradientTape() as tape:
            maps = backbone(image)
            score = model(image)[0, CROSS]
        print(tape.gradient(score, maps))
        """,
    options=[
        Option(
            "The gradient, because `model` computes exactly these maps.",
            "It computes the same numbers again, as another tensor. A tape follows tensors, not numbers.",
            "equal-is-same",
        ),
        Option("`None`", "`score` comes from the maps that `model` made for itself. Nothing uses `maps`."),
        Option(
            "Zeros, because changing `maps` would not change `score`.",
            "It would not. But a tape gives zero only along a path, and here there is no path.",
            "none-is-zero",
        ),
    ],
)

LATE_WATCH = Prediction(
    "late-watch",
    question="This tape watches no variables, but it is told to watch the maps. What is printed?",
    code="""
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            maps, logits = probe(image)
            tape.watch(maps)
            score = logits[0, CROSS]
        print(tape.gradient(score, maps))
        """,
    options=[
        Option("`None`", "By the time `probe` returns, the steps from `maps` to `logits` have run, unrecorded."),
        Option(
            "The gradient, because the source is watched.",
            "`watch` records what is done to a tensor from then on. `logits` has been computed already.",
            "cure-all",
        ),
        Option(
            "The gradient, with or without that `watch`, because everything is inside the block.",
            "A tape records only the steps that use something it watches, and `probe` uses nothing watched.",
            "everything-is-watched",
        ),
    ],
)

PREDICTIONS = [SYMBOLIC, SECOND_PASS, LATE_WATCH]
