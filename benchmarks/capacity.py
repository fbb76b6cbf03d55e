"""Takes a class through login, lesson 02 and its toggles on one real hub on loopback. Run it as root.

    python benchmarks/capacity.py [STUDENTS]

Prints how long each step took and the memory in use at the end. It fails if a request does, or above 600 MiB a student.
"""

import json
import statistics
import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil
import websocket

from tapekit.classroom import accounts
from tapekit.classroom.preflight import MIB_EACH

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from classroom import hubs

LESSON = "lessons/02-constant-losses.ipynb"
MOST_STUDENTS = 100
SECONDS = 660
STEPS = ("login", "server", "lesson", "toggle")

Message = dict[str, Any]


class Kernel:
    """Speaks to a kernel through the proxy, as JupyterLab does."""

    def __init__(self, visitor: hubs.Visitor, server: str, deadline: float) -> None:
        session = {"path": LESSON, "type": "notebook", "kernel": {"name": "python3"}}
        kernel = hubs.ok(visitor.post(f"{server}/api/sessions", json=session)).json()["kernel"]["id"]
        cookies = "; ".join(f"{each.name}={each.value}" for each in visitor.cookies if not each.path.startswith("/hub"))
        url = f"{visitor.address.replace('http', 'ws', 1)}{server}/api/kernels/{kernel}/channels"
        self._socket = websocket.create_connection(url, cookie=cookies, timeout=SECONDS, skip_utf8_validation=True)
        self._deadline = deadline
        self._redrawn: set[str] = set()
        self.toggles: list[str] = []

    def run(self, code: str, may_raise: bool) -> None:
        request = self._send("execute_request", {"code": code, "silent": False, "stop_on_error": False})
        for message in self._until(
            lambda each: (
                each["parent_header"].get("msg_id") == request and each["content"] == {"execution_state": "idle"}
            )
        ):
            content = message["content"]
            if message["msg_type"] == "error" and not may_raise:
                raise RuntimeError(f"A cell raised {content['ename']}: {content['evalue']}")
            if message["msg_type"] == "comm_open" and content["data"]["state"].get("description") == "persistent":
                self.toggles.append(content["comm_id"])

    def toggle(self, checkbox: str) -> None:
        """Returns when the picture of the new run has arrived."""
        change = {"method": "update", "state": {"value": True}, "buffer_paths": []}
        self._send("comm_msg", {"comm_id": checkbox, "data": change})
        self._redrawn.add(self._until(self._is_new_picture)[-1]["content"]["comm_id"])

    def _is_new_picture(self, message: Message) -> bool:
        content = message["content"]
        return content.get("comm_id") not in self._redrawn and all(
            word in str(content) for word in ("<svg", "persistent")
        )

    def close(self) -> None:
        self._socket.close()

    def _send(self, kind: str, content: Message) -> str:
        header = {"msg_id": uuid.uuid4().hex, "msg_type": kind, "session": "capacity", "username": "", "version": "5.3"}
        message = {"header": header, "parent_header": {}, "metadata": {}, "content": content, "channel": "shell"}
        self._socket.send(json.dumps(message))
        return header["msg_id"]

    def _until(self, is_last: Callable[[Message], bool]) -> list[Message]:
        messages: list[Message] = []
        while not messages or not is_last(messages[-1]):
            if (left := self._deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"Not finished after {SECONDS} s.")
            self._socket.settimeout(left)
            if isinstance(frame := self._socket.recv(), str):
                messages.append(json.loads(frame))
        return messages


def attend(course: hubs.Class, login: str, deadline: float) -> dict[str, list[float]]:
    """The seconds that each step took. The server and kernel are left running."""
    times: dict[str, list[float]] = {step: [] for step in STEPS}
    last = time.monotonic()

    def done(step: str) -> None:
        nonlocal last
        times[step].append((now := time.monotonic()) - last)
        last = now

    visitor = hubs.Visitor(course.address)
    hubs.ok(visitor.log_in(login, course.password(login)))
    done("login")
    server = visitor.open_lab(login, patience=deadline - last)
    done("server")
    cells = hubs.ok(visitor.get(f"{server}/api/contents/{LESSON}")).json()["content"]["cells"]
    kernel = Kernel(visitor, server, deadline)
    for cell in cells:
        if cell["cell_type"] == "code":
            kernel.run(cell["source"], "raises-exception" in cell["metadata"].get("tags", ()))
    done("lesson")
    if not kernel.toggles:
        raise RuntimeError("The lesson showed no toggle.")
    for checkbox in kernel.toggles[:2]:
        kernel.toggle(checkbox)
        done("toggle")
    kernel.close()
    return times


def mebibytes(processes: list[psutil.Process]) -> float:
    """PSS shares each page among the processes that map it, so these figures add up."""
    return sum(process.memory_full_info().pss for process in processes) / 2**20


def measure(course: hubs.Class, logins: list[str]) -> bool:
    print(f"{len(logins)} students at once; {psutil.cpu_count()} cores; load before: {psutil.getloadavg()[0]:.1f}")
    deadline = time.monotonic() + SECONDS
    with ThreadPoolExecutor(len(logins)) as pool:
        visits = {login: pool.submit(attend, course, login, deadline) for login in logins}
    failures = {login: visit.exception() for login, visit in visits.items() if visit.exception()}
    for login, error in failures.items():
        print(f"{login} failed: {error!r}")
    print(f"failed: {len(failures)}; all done after {time.monotonic() - deadline + SECONDS:.0f} s")
    for step in STEPS:
        if times := [each for login in visits.keys() - failures.keys() for each in visits[login].result()[step]]:
            print(f"{step:7} median {statistics.median(times):6.1f} s   slowest {max(times):6.1f} s")
    theirs = [accounts.processes(course.account(login).pw_uid) for login in logins]
    each = [mebibytes(processes) for processes in theirs]
    cpu = statistics.mean(sum(sum(process.cpu_times()[:2]) for process in processes) for processes in theirs)
    hub = [
        process for process in psutil.Process(course.process.pid).children(recursive=True) if not process.uids().real
    ]
    print(f"a student: {statistics.mean(each):.0f} MiB on average, {max(each):.0f} MiB at most, {cpu:.0f} s of CPU")
    print(f"hub and proxy: {mebibytes(hub):.0f} MiB")
    return not failures and max(each) <= MIB_EACH


def main(count: int = 30) -> None:
    if not 0 < count <= MOST_STUDENTS:
        sys.exit(f"Give 1 to {MOST_STUDENTS} students.")
    logins = [f"student{number:02}" for number in range(1, count + 1)]
    with hubs.new_class("\n".join(logins)) as course:
        course.start()
        passed = measure(course, logins)
    sys.exit(int(not passed))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
