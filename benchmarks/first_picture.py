"""Time for ResNet50's findings and first picture ÷ one plain step, for a healthy step and for one with a cut."""

import statistics

import tensorflow as tf
import workloads
from timing import seconds

import tapekit

TURNS = 5


def main() -> None:
    model, batch = workloads.resnet50_model(), tf.random.normal((1, 224, 224, 3))

    def step(*, cut: bool) -> None:
        with tf.GradientTape() as tape:
            scores = model(batch, training=True)
            loss = tf.reduce_mean(tf.round(scores) if cut else tf.square(scores))
        tape.gradient(loss, model.trainable_variables)

    step(cut=False)
    for cut in (False, True):
        ratios = []
        for _ in range(TURNS):
            plain = seconds(lambda: step(cut=False))
            with tapekit.record() as recording:
                step(cut=cut)
            ratios.append(seconds(recording.to_svg) / plain)
        print(f"ResNet50 {'with a cut' if cut else 'healthy'}: {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
