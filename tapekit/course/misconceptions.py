"""The false beliefs that wrong predictions stand for. A lesson may add its own."""

MISCONCEPTIONS = {
    "tape-around-loss": "The tape is needed only around the loss, not the forward pass.",
    "equal-is-same": "Equal values are the same tensor.",
    "right-value-connected": "A loss that is a tensor with the right value must be connected.",
    "cure-all": "`watch`, `persistent=True` or `tf.Variable(...)` cures any None.",
    "output-is-live": "`layer.output` holds the last call's values, and `predict` is the same as calling the model.",
    "assignment-carries-history": "Assignment carries history along.",
    "every-op-differentiable": "Every TensorFlow op has a derivative, so any metric can be a loss.",
    "finite-loss-finite-gradient": "A finite or masked loss means a finite gradient.",
    "one-derivative-per-element": "The gradient of a vector is one derivative per element.",
    "gradient-inside-block": "`gradient` must be called inside the block.",
    "everything-is-watched": "A tape follows every tensor that is used in its block.",
    "none-is-zero": "None and a zero gradient are the same thing.",
    "mistakes-raise": "TensorFlow raises an error when a gradient cannot be right.",
    "number-is-right": "A gradient that is not None is correct.",
}
