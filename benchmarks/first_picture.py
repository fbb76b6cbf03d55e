"""Time for ResNet50's findings and first picture ÷ one plain step, for a healthy step and for each way to fail."""

import statistics
from collections.abc import Callable
from functools import partial

import tensorflow as tf
import workloads
from timing import seconds

import tapekit

TURNS = 5
Loss = Callable[[tf.Tensor], tf.Tensor]


def main() -> None:
    model, other = workloads.resnet50_model(), workloads.resnet50_model()
    batch = tf.random.normal((1, 224, 224, 3))
    losses: dict[str, Loss] = {
        "healthy": tf.square,
        "a cut": tf.round,
        "one of two paths cut": lambda scores: scores * tf.stop_gradient(scores),
        "a branch": lambda scores: tf.ones(1) if scores[0, 0] > 0 else tf.zeros(1),
        "another model's loss": lambda _: other(batch, training=True),
        "zero": lambda scores: scores * 0,
        "NaN": lambda scores: tf.sqrt(scores - 100),
    }

    def step(loss_of: Loss) -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(loss_of(model(batch, training=True)))
        tape.gradient(loss, model.trainable_variables)

    step(tf.square)
    for name, loss_of in losses.items():
        ratios = []
        for _ in range(TURNS):
            plain = seconds(partial(step, tf.square))
            with tapekit.record() as recording:
                step(loss_of)
            ratios.append(seconds(recording.to_svg) / plain)
        causes = ", ".join(finding.cause for finding in recording.findings) or "no finding"
        print(f"{name} ({causes}): {statistics.median(ratios):.2f}", flush=True)


if __name__ == "__main__":
    main()
