"""Time of a recorded step ÷ a plain one, beside TensorFlow's own two debugging tools.

The ways of running take turns, and each figure is the median of the per-turn ratios.
Usage: python benchmarks/overhead.py [--turns N] [--only tapekit] [WORKLOAD ...]
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable

import tensorflow as tf
import workloads
from timing import seconds
from workloads import Step

import tapekit

WORKLOADS: dict[str, Callable[[], Step]] = {
    "mlp": workloads.mlp,
    "scalars": workloads.scalar_ops,
    "resnet50": lambda: workloads.resnet50(8 if tf.config.list_physical_devices("GPU") else 1),
}


def recorded(step: Step) -> float:
    """Entering the block, leaving it and reading the findings all count."""

    def work() -> object:
        with tapekit.record() as recording:
            step()
        return recording.findings

    return seconds(work)


def debugger(step: Step) -> float:
    with tempfile.TemporaryDirectory() as folder:
        tf.debugging.experimental.enable_dump_debug_info(folder, tensor_debug_mode="NO_TENSOR")
        try:
            return seconds(step)
        finally:
            tf.debugging.experimental.disable_dump_debug_info()


def check_numerics(step: Step) -> float:
    tf.debugging.enable_check_numerics()
    try:
        return seconds(step)
    finally:
        tf.debugging.disable_check_numerics()


WAYS = {"tapekit": recorded, "debugger": debugger, "check_numerics": check_numerics}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--turns", type=int, default=41)
    parser.add_argument("--only", choices=WAYS)
    arguments = parser.parse_args()
    tf.get_logger().setLevel("ERROR")
    ways = [arguments.only] if arguments.only else list(WAYS)
    print(f"TensorFlow {tf.__version__} on {tf.constant(0.0).device.rpartition('device:')[2]}")
    for name in arguments.workloads:
        step = WORKLOADS[name]()
        for _ in range(2):
            step()
            recorded(step)
        plain, ratios = [], {way: [] for way in ways}
        for _ in range(arguments.turns):
            for way in ways:
                # The first step after another tool is slow, which would flatter the next ratio.
                step()
                plain.append(seconds(step))
                ratios[way].append(WAYS[way](step) / plain[-1])
        figures = ", ".join(f"{way} {statistics.median(ratios[way]):.2f}" for way in ways)
        print(f"{name}: plain {1000 * statistics.median(plain):.1f} ms; {figures}", flush=True)


if __name__ == "__main__":
    main()
