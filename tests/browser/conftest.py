"""One JupyterLab, one Chromium and one kernel for all browser tests. See `driving.py` for what a notebook can do."""

import pytest
from playwright.sync_api import expect, sync_playwright

from browser.driving import Notebook, Tab, find_chromium, serve


@pytest.fixture(scope="package")
def browser():
    """Playwright runs an event loop on this thread, so it ends with this folder's tests."""
    program = find_chromium()
    if program is None:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="package")
def server(browser, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("jupyter")) as running:
        yield running


@pytest.fixture(scope="package")
def shared_notebook(browser, server):
    notebook = Notebook(browser, server, "shared.ipynb")
    notebook.run(
        "import tensorflow as tf, tapekit\n"
        "[cpu] = tf.config.list_physical_devices('CPU')\n"
        "tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)"
    )
    yield notebook
    notebook.close()


@pytest.fixture
def lab(shared_notebook):
    """A notebook whose kernel has `tf`, `tapekit` and two logical CPUs, and whatever earlier tests left there."""
    yield shared_notebook
    assert shared_notebook.take_complaints() == []


@pytest.fixture
def open_notebook(browser, server):
    """Opens a notebook of `server.folder` by name, on a kernel of its own."""
    opened = []

    def open_one(name):
        opened.append(Notebook(browser, server, name))
        return opened[-1]

    yield open_one
    for notebook in opened:
        notebook.close()
    assert [complaint for notebook in opened for complaint in notebook.take_complaints()] == []


@pytest.fixture
def tab(browser):
    """A page for local files. It has no network at all, and any console error fails the test."""
    offline = Tab(browser)
    yield offline
    offline.close()
    assert offline.take_complaints() == []
