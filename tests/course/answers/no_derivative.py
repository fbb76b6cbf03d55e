from tapekit.course.units.no_derivative.exercises import DICE, HIDDEN, PORT

ASSIGNED = "total.assign_add(tf.cast(tf.reduce_sum(errors**2), tf.float32))"
TRUNCATED = "tf.cast(predicted, wanted.dtype) - wanted"

ALSO_RIGHT = {
    "port": [
        PORT.starter.replace(
            "...", "w = policy.trainable_variables\n    optimizer.apply_gradients(zip(tape.gradient(loss, w), w))"
        )
    ],
    "hidden": [
        """
        def calibration_gradients(gain, shift, counts, targets):
            counts, targets = (tf.cast(each, tf.float32) for each in (counts, targets))
            with tf.GradientTape() as tape:
                total = tf.reduce_sum(tf.square(gain * counts + shift - targets))
            return tape.gradient(total, (gain, shift))
        """
    ],
    "dice": [
        """
        def dice_step(logits, mask):
            with tf.GradientTape() as tape:
                loss = keras.losses.dice(mask, 1 / (1 + tf.exp(-logits)))
            return loss, tape.gradient(loss, logits)
        """
    ],
}

FALSE_FIXES = {
    "port": [
        PORT.solution.replace("(loss, policy.trainable_weights)", "(policy.trainable_weights, loss)"),
        PORT.starter.replace("...", "optimizer.get_updates(loss, policy.trainable_weights)"),
        PORT.starter.replace("...", "return tape.gradient(loss, policy.trainable_weights)"),
        PORT.solution.replace("-tf.reduce_sum", "tf.reduce_sum"),
    ],
    "hidden": [
        HIDDEN.starter.replace(', unconnected_gradients="zero"', ""),
        HIDDEN.starter.replace(TRUNCATED, "predicted - tf.cast(wanted, tf.float32)"),
        HIDDEN.starter.replace(ASSIGNED, "total = total + tf.cast(tf.reduce_sum(errors**2), tf.float32)"),
        HIDDEN.solution.replace("predicted - ", "tf.round(predicted) - "),
    ],
    "dice": [
        DICE.solution.replace("tf.sigmoid(logits)", chosen)
        for chosen in (
            "tf.cast(logits > 0, tf.float32)",
            "tf.round(tf.sigmoid(logits))",
            "(tf.sign(logits) + 1) / 2",
            "logits",
        )
    ],
}
