"""Takes widget.png in a real JupyterLab: `python docs/images/screenshot.py`. It needs the dev extra and Chromium."""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

HERE = Path(__file__).resolve().parent
CELL = """\
%%tape
w = tf.Variable(2.0)
x = tf.constant(3.0)
with tf.GradientTape() as tape:
    y = w * x
    error = y - 1.0
    loss = tf.constant(float(error ** 2))
gradient = tape.gradient(loss, w)
"""


def main() -> None:
    sys.path.insert(0, str(HERE.parents[1] / "tests"))
    from browser.driving import Notebook, find_chromium, serve

    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as home, serve(Path(home)) as server:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        notebook = Notebook(browser, server, "example.ipynb", pixel_ratio=2)
        notebook.page.set_viewport_size({"width": 1260, "height": 1200})
        notebook.run("%load_ext tapekit\nimport tensorflow as tf")
        widget = notebook.run(CELL).locator(".jp-OutputArea-output", has=notebook.page.locator(".tk-explorer"))
        widget.locator(".tk-cut text").first.wait_for()
        widget.screenshot(path=HERE / "widget.png", animations="disabled")
        notebook.close()


if __name__ == "__main__":
    main()
