import sys

import pytest
import tensorflow as tf
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from tapekit.ui import magics


@pytest.fixture
def shell(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}), ipython_dir=str(tmp_path))
    shell.user_ns["tf"] = tf
    magics.load(shell)
    yield shell
    InteractiveShell.clear_instance()
