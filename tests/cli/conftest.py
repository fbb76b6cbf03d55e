import sys

import nbformat
import pytest
from click.testing import CliRunner
from nbformat.v4 import new_code_cell, new_notebook

from tapekit import assets
from tapekit.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in this process and in `tmp_path`, then puts back what `explain` leaves to its script."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda *words: CliRunner().invoke(main, words, prog_name="tapekit", catch_exceptions=False)


@pytest.fixture
def originals(tmp_path, monkeypatch):
    """Stands a folder with one small lesson in for the installed lessons."""
    folder, real = tmp_path / "originals", assets.folder
    folder.mkdir()
    nbformat.write(new_notebook(cells=[new_code_cell("x = 1")]), folder / "00-tour.ipynb")
    monkeypatch.setattr(assets, "folder", lambda name: folder if name == "lessons" else real(name))
    return folder
