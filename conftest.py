"""Rules for a whole test run, the lessons included."""

import gc
import os
import signal

import pytest

from tapekit.course import progress
from tapekit.launch import lab


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any skip; without a GPU, deselect the gpu tests")


def pytest_configure(config):
    # Lessons are checked on the kernel that learners get.
    os.environ.update(lab.environment())
    # A shell starts a background job with Ctrl-C ignored, and the job's children inherit that. Some tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collectstart(collector):
    # Lessons are saved with their text outputs only.
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html", "image/svg+xml", "text/latex")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    """nbval starts a lesson's kernel here, and that kernel must leave no progress in the checkout."""
    with pytest.MonkeyPatch.context() as patch:
        if item.path.suffix == ".ipynb":
            patch.setenv(progress.ELSEWHERE, os.devnull)
        return (yield)


def pytest_collection_modifyitems(config, items):
    gpu_tests = [item for item in items if item.get_closest_marker("gpu")]
    if not gpu_tests:
        return
    import tensorflow as tf

    if tf.config.list_physical_devices("GPU"):
        return
    if config.getoption("--no-skips"):
        items[:] = [item for item in items if item not in gpu_tests]
        config.hook.pytest_deselected(items=gpu_tests)
    else:
        for item in gpu_tests:
            item.add_marker(pytest.mark.skip(reason="TensorFlow sees no GPU"))


def pytest_collection_finish():
    # A full collection would otherwise go through all of TensorFlow's modules, for half a second each time.
    gc.freeze()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)


def _fail_if_skipped(report, config):
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"--no-skips allows no skip. {report.longrepr[-1]}"
    return report
