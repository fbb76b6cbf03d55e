from tapekit.course.units.capstone.exercises import ENTROPY, GRADIENTS, POLICY_LOSS, RATIO, VALUE_LOSS

ALSO_RIGHT = {
    "gradients": [
        """
        def gradients(actor, critic, states, loss_of):
            with tf.GradientTape(persistent=True) as tape:
                values = critic(states)
                loss = loss_of(actor(states), values)
            return tape.gradient(loss, actor.weights) + tape.gradient(loss, critic.weights)
        """
    ],
    "policy-loss": [
        """
        def policy_loss(logits, actions, advantages):
            surprise = tf.nn.sparse_softmax_cross_entropy_with_logits(actions, logits)
            return tf.reduce_mean(surprise * advantages.numpy())
        """
    ],
    "value-loss": [VALUE_LOSS.starter.replace("returns - values", "returns[:, None] - values")],
    "entropy": [ENTROPY.starter.replace("tf.math.log(probs)", "tf.math.log(tf.where(probs > 0, probs, 1.0))")],
    "ratio": [RATIO.starter.replace("...", "tf.exp(taken) / tf.stop_gradient(tf.exp(taken))")],
}

FALSE_FIXES = {
    "gradients": [
        GRADIENTS.starter.replace("GradientTape()", "GradientTape(persistent=True)"),
        GRADIENTS.starter.replace("loss = ", "tape.watch(values)\n        loss = "),
        GRADIENTS.starter.replace("actor(states), values", "actor(states), critic(states)"),
        GRADIENTS.solution.replace("critic(states)", "tf.Variable(critic(states))"),
    ],
    "policy-loss": [
        POLICY_LOSS.solution.replace("tf.stop_gradient(advantages)", "advantages"),
        POLICY_LOSS.starter.replace("* advantages", "* tf.stop_gradient(advantages)"),
        POLICY_LOSS.starter.replace("taken * ", "tf.Variable(taken) * "),
        POLICY_LOSS.solution.replace("taken * tf.stop_gradient(advantages)", "tf.stop_gradient(taken * advantages)"),
    ],
    "value-loss": [
        VALUE_LOSS.starter.replace("returns - values", errors)
        for errors in ("values - returns", "returns - values[0]", "tf.stop_gradient(returns) - values")
    ],
    "entropy": [
        ENTROPY.starter.replace("probs > 0", "probs > 1e-8"),
        ENTROPY.starter.replace("tf.where(probs > 0, probs * tf.math.log(probs), 0.0)", "probs * tf.math.log(probs)"),
        ENTROPY.starter.replace("tf.math.log(probs)", "tf.math.log(probs + 0.1)"),
        ENTROPY.solution.replace("tf.nn.softmax(logits)", "tf.stop_gradient(tf.nn.softmax(logits))"),
    ],
    "ratio": [
        RATIO.starter.replace("...", ratio)
        for ratio in ("1.0", "tf.exp(taken - taken)", "taken", "tf.exp(tf.stop_gradient(taken) - taken)")
    ],
}
