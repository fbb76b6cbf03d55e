"""Programs to draw, and ways to read a picture back."""

import functools
from xml.etree import ElementTree

import programs

from tapekit.diagnose import diagnose
from tapekit.draw.report import Report

SVG = "{http://www.w3.org/2000/svg}"

LEFT = """\
w = tf.Variable(2.0)
x = tf.constant(3.0)
with tf.GradientTape() as tape:
    y = w * x
    error = y - 1.0
    loss = tf.constant(float(error**2))
tape.gradient(loss, w)
"""
FORK = """\
w = tf.Variable(2.0)
x = tf.constant(3.0)
with tf.GradientTape(persistent=True) as tape:
    y = w * x
    z = 4.0 * y
    loss = z + y
dw = tape.gradient(loss, w)
dx = tape.gradient(loss, x)
"""
NESTED = """\
x = tf.Variable(2.0)
with tf.GradientTape() as outer:
    with tf.GradientTape() as inner:
        y = x**3
    dy = inner.gradient(y, x)
outer.gradient(dy, x)
"""
DEVICES = """\
w = tf.Variable([1.0, 2.0])
with tf.GradientTape() as tape:
    y = w * 3.0
    with tf.device("/CPU:1"):
        z = tf.tanh(y)
    loss = tf.reduce_sum(z)
tape.gradient(loss, w)
"""
MODEL = """\
hidden, head = keras.layers.Dense(32, "relu", name="hidden"), keras.layers.Dense(1, name="head")
model = keras.Sequential([hidden, keras.layers.Dropout(0.1, name="drop"), head], name="net")
optimizer = keras.optimizers.SGD()
x = tf.random.normal((8, 4))
for step in range(2):
    with tf.GradientTape() as tape:
        prediction = model(x, training=True)
        loss = tf.reduce_mean(prediction)
    gradients = tape.gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables))
"""
LOOP = """\
start = tf.Variable(0.5)
with tf.GradientTape() as tape:
    state = start * 1.0
    for step in range(1000):
        state = state + 0.01 * tf.sin(state)
        if step == 600:
            state = tf.stop_gradient(state)
    loss = state**2
tape.gradient(loss, start)
"""
RESNET = """\
model = keras.applications.ResNet50(weights=None, input_shape=(32, 32, 3), classes=10)
model.get_layer("conv4_block3_out").activation = tf.stop_gradient
image = tf.random.uniform((1, 32, 32, 3))
with tf.GradientTape() as tape:
    loss = tf.reduce_max(model(image))
tape.gradient(loss, model.trainable_variables)
"""
NASTY = r"""</script><img src=x onerror=alert(1)>"'&amp; \N \ {|} 損失"""
MARKUP = f"""\
box = {{}}
w = tf.Variable(2.0)
with tf.GradientTape() as tape:
    box["<b>&\\\\N"] = w * 2.0  # {NASTY}
    loss = tf.round(box["<b>&\\\\N"])
tape.gradient(loss, w)
"""


@functools.cache
def diagnosis_of(text):
    recording, _ = programs.record(text, values=True)
    return diagnose(recording.trace)


def drawing_of(text, call=None):
    """`call` counts the calls from 0."""
    report = Report(diagnosis_of(text))
    return report.drawing(None if call is None else report.choices[call].id)


def rows(drawing):
    """The lines of each node, by its title."""
    texts = ([row.final.text for row in node.rows] for node in drawing.scene.nodes.values())
    return {title: rest for title, *rest in texts}


def node(drawing, title):
    [found] = [each for each in drawing.scene.nodes.values() if each.rows[0].final.text == title]
    return found


def arrows(drawing):
    """By the titles of their ends."""
    titles = {key: each.rows[0].final.text for key, each in drawing.scene.nodes.items()}
    return {(titles[start], titles[end]): arrow for (start, end), arrow in drawing.scene.arrows.items()}


def frames_around(drawing, title):
    scene = drawing.scene
    return [scene.frames[key].label for key in scene.around(node(drawing, title).frame)]


def texts_of(svg):
    return [each.text for each in ElementTree.fromstring(svg).iter(f"{SVG}text")]
