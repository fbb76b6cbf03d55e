"""Starts JupyterLab with a kernel from this environment."""

import os
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

_SETTINGS = Path(__file__).parent / "jupyter"


def environment() -> dict[str, str]:
    """The variables that make Jupyter prefer tapekit's `python3` kernel to one that the user installed elsewhere.

    Its command starts with a bare `python`, which Jupyter replaces with the interpreter that it runs on.
    """
    first = {"JUPYTER_PATH": _SETTINGS, "JUPYTER_CONFIG_PATH": _SETTINGS, "PATH": sysconfig.get_path("scripts")}
    return {name: os.pathsep.join(filter(None, [str(path), os.environ.get(name)])) for name, path in first.items()}


def arguments(folder: Path, notebook: str, options: Sequence[str]) -> list[str]:
    """JupyterLab's command line. It refuses a setting that is given twice, so the user's replaces ours."""
    ours = {"--ServerApp.root_dir": folder.resolve(), "--LabApp.default_url": f"/lab/tree/{quote(notebook)}"}
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options = ["--allow-root", *options]
    theirs = {option.partition("=")[0] for option in options}
    return [*(f"{name}={value}" for name, value in ours.items() if name not in theirs), *options]


def serve(folder: Path, notebook: str, options: Sequence[str]) -> None:
    """Serve `folder`, opened on `notebook`, until the user stops JupyterLab."""
    os.environ.update(environment())
    from jupyterlab.labapp import LabApp

    LabApp.launch_instance(arguments(folder, notebook, options))  # type: ignore[no-untyped-call]
