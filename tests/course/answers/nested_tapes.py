from tapekit.course.units.nested_tapes.exercises import HEAT, SECOND, SMOOTHNESS

UNWATCHED = SECOND.solution.replace("outer.watch(x)", "pass")

ALSO_RIGHT = {
    "second": [
        UNWATCHED.replace("pass", "x = tf.Variable(x)"),
        SECOND.solution.replace("        slope =", "            slope ="),
    ],
    "smoothness": [SMOOTHNESS.starter.replace("    slopes =", "        slopes =")],
    "heat": [
        """
        def heat_residual(u, x, t):
            def derivative(f, at):
                with tf.GradientTape() as tape:
                    tape.watch(at)
                    value = f(at)
                return tape.gradient(value, at)

            return derivative(lambda s: u(x, s), t) - derivative(lambda a: derivative(lambda b: u(b, t), a), x)
        """
    ],
}

FALSE_FIXES = {
    "second": [
        UNWATCHED,
        UNWATCHED.replace("GradientTape()", "GradientTape(persistent=True)"),
        UNWATCHED.replace("(slope, x)", '(slope, x, unconnected_gradients="zero")'),
        SECOND.solution.replace("        slope =", "    slope ="),
        SECOND.solution.replace("inner.gradient(y, x)", "y"),
        SECOND.solution.replace("inner.gradient(y, x)", "tf.Variable(inner.gradient(y, x))"),
    ],
    "smoothness": [
        SMOOTHNESS.starter.replace("GradientTape()", "GradientTape(persistent=True)"),
        SMOOTHNESS.starter.replace("with outer:", "with outer:\n        outer.watch(slopes)"),
        SMOOTHNESS.starter.replace("as outer:", "as outer:\n        outer.watch(x)"),
        SMOOTHNESS.starter.replace("fit + strength *", "fit + 0 *"),
    ],
    "heat": [
        HEAT.starter.replace("...", "tf.zeros_like(temperature)"),
        HEAT.solution.replace("outer.watch(x)", "pass"),
        HEAT.solution.replace("u_t - outer.gradient(u_x, x)", "u_t - u_x"),
        HEAT.solution.replace("u_t - outer", "u_t.numpy() - outer"),
        HEAT.solution.replace("u_t - outer.gradient(u_x, x)", "(u_t - outer.gradient(u_x, x)).numpy()"),
    ],
}
