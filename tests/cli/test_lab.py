import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from jupyter_client import BlockingKernelClient
from ports import wait_until_listening

from tapekit.launch import lab


@pytest.mark.parametrize(
    ("words", "folder", "options"),
    [
        ([], "tapekit-lessons", []),
        (["--port", "9000"], "tapekit-lessons", ["--port", "9000"]),
        (["mine", "--no-browser", "-y"], "mine", ["--no-browser", "-y"]),
    ],
)
def test_options_go_to_jupyterlab(cli, originals, monkeypatch, words, folder, options):
    served = []
    monkeypatch.setattr(lab, "serve", lambda *arguments: served.append(arguments))
    assert cli("lab", *words).exit_code == 0
    assert served == [(Path(folder), "00-tour.ipynb", options)]
    assert Path(folder, "00-tour.ipynb").is_file()


@pytest.mark.parametrize("bare", [False, True])
def test_it_says_at_the_start_if_graphviz_cannot_load(cli, originals, monkeypatch, bare):
    monkeypatch.setattr(lab, "serve", lambda *_: None)
    if bare:
        monkeypatch.setitem(sys.modules, "pygraphviz", None)
    result = cli("lab")
    assert (result.exit_code, "apt install libglib2.0-0" in result.stderr) == (0, bare)


def test_a_folder_after_the_options_is_refused(cli):
    result = cli("lab", "--no-browser", "mine")
    assert (result.exit_code, list(Path().iterdir())) == (2, [])
    assert "before any options" in result.stderr


def test_the_users_setting_replaces_ours():
    arguments = lab.arguments(Path("mine"), "00-tour.ipynb", ["--LabApp.default_url=/lab"])
    assert [word for word in arguments if "default_url" in word] == ["--LabApp.default_url=/lab"]


@pytest.mark.slow
def test_lab_opens_the_tour_on_a_quiet_kernel_of_this_python(tmp_path):
    rival = tmp_path / "data/kernels/python3"
    rival.mkdir(parents=True)
    (rival / "kernel.json").write_text(json.dumps({"argv": ["false"], "display_name": "Other", "language": "python"}))
    # ipykernel shows what C++ code writes in the notebook, unless it finds itself under pytest.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "JUPY", "PYTEST"))}
    environment |= {f"JUPYTER_{name.upper()}_DIR": str(tmp_path / name) for name in ("data", "config", "runtime")}
    environment["JUPYTER_PATH"] = str(tmp_path / "data")
    options = ["--no-browser", "--ip=127.0.0.1", "--port=0", "--ServerApp.shutdown_no_activity_timeout=300"]
    command = [sys.executable, "-m", "tapekit", "lab", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            addresses = (re.search(r"(http://127\S+?)(/lab\S*)\?(token=\w+)", line) for line in server.stderr)
            base, page, token = next(filter(None, addresses)).groups()
            assert page == "/lab/tree/00-tour.ipynb"
            wait_until_listening(base)

            def api(path, data=None):
                with build_opener(ProxyHandler({})).open(f"{base}/api/{path}?{token}", data, timeout=60) as response:
                    return json.load(response)

            assert api("contents/00-tour.ipynb")["type"] == "notebook"
            kernel = api("kernels", b'{"name": "python3"}')["id"]
            shown = run_cell(
                tmp_path / f"runtime/kernel-{kernel}.json",
                "import os, sys, tensorflow as tf\n"
                "tf.function(tf.square, jit_compile=True)(2.0)\n"
                "print(sys.prefix, os.environ.get('TF_ENABLE_ONEDNN_OPTS'))",
            )
            assert shown == f"{sys.prefix} None\n"
        finally:
            server.terminate()
            server.communicate(timeout=60)


def run_cell(connection_file, code):
    client, messages = BlockingKernelClient(connection_file=str(connection_file)), []
    client.load_connection_file()
    # With a heartbeat, the client takes a kernel that needs over a second to start for a dead one.
    client.start_channels(hb=False)
    try:
        client.wait_for_ready(timeout=120)
        client.execute_interactive(code, output_hook=messages.append, timeout=240)
    finally:
        client.stop_channels()
    return "".join(message["content"]["text"] for message in messages if message["msg_type"] == "stream")
