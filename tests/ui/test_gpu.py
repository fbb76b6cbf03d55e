"""The device toggle on real hardware."""

import pytest
import tensorflow as tf  # noqa: F401 (the cell uses it)

from tapekit.ui.playground import playground

pytestmark = pytest.mark.gpu

CELL = """\
w = tf.Variable([1.0, 2.0])
with tf.GradientTape() as tape:
    loss = tf.reduce_sum(tf.square(w * tf.random.normal([2])))
print(tape.gradient(loss, w).numpy().round(3))
"""


def test_the_toggle_moves_both_passes_and_keeps_the_gradient():
    def devices():
        trace = widget.run.diagnosis.trace
        return {trace.values[op.outputs[0]].device for op in trace.ops.values() if op.type in ("Square", "Mul")}

    widget = playground(CELL)
    on_gpu = widget.run.outputs.printed
    assert devices() == {"GPU:0"}
    widget.bar.device.value = "CPU:0"
    assert 'with tf.device("/CPU:0"):' in widget.code
    assert (devices(), widget.run.outputs.printed) == ({"CPU:0"}, on_gpu)
    widget.bar.device.value = "GPU:0"
    assert (devices(), widget.code.strip()) == ({"GPU:0"}, CELL.strip())
