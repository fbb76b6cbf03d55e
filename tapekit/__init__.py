"""See what `tf.GradientTape` recorded, and why a gradient is None, zero or NaN."""
