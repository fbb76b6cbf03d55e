from tapekit.course.units.tour import CUBE

ALSO_RIGHT = {"cube": [CUBE.starter.replace("    with", "    x = tf.Variable(x)\n    with")]}

FALSE_FIXES = {
    "cube": [
        CUBE.starter.replace("x**3", "x**3\n        tape.watch(x)"),
        CUBE.starter.replace("GradientTape()", "GradientTape(persistent=True)"),
        CUBE.starter.replace("(y, x)", '(y, x, unconnected_gradients="zero")'),
        CUBE.starter.replace("x**3", "tf.Variable(x**3)"),
        "def slope(x): return tf.constant(0.75)",
    ]
}
