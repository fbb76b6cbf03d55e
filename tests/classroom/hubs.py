"""Runs a real class on loopback through the command line, and visits it over HTTP."""

import contextlib
import csv
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import requests
from ports import two_free_ports

from tapekit.classroom import accounts
from tapekit.classroom.folder import Folder

PATIENCE = 180
_LIFETIME_MINUTES = 20
"""After this, a hub and its servers end even if their test run was killed."""


def until(condition, patience=PATIENCE, pause=0.2):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(pause)
    return result


def ok(response):
    response.raise_for_status()
    return response


class Class:
    def __init__(self, place):
        self.place, self.folder, self.port = place, Folder(place / "class"), two_free_ports()
        self.address = f"http://127.0.0.1:{self.port}"
        self.process = None

    def command(self, name, *words, status=0):
        command = [sys.executable, "-m", "tapekit", "hub", name, self.folder.path, *map(str, words)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=900)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def start(self):
        command = [sys.executable, "-m", "tapekit", "hub", "start", self.folder.path]
        log = self.place / "hub.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                ["timeout", f"{_LIFETIME_MINUTES}m", *command], stdout=output, stderr=output
            )
        until(lambda: self.process.poll() is not None or "JupyterHub is now running" in log.read_text())
        assert self.process.poll() is None, log.read_text()

    def interrupt(self):
        self.process.terminate()
        self.process.wait(PATIENCE)

    def password(self, login):
        sheets = sorted(self.folder.path.glob("passwords-*.csv"), key=lambda path: int(path.stem.split("-")[1]))
        rows = [row for sheet in sheets for row in csv.DictReader(sheet.read_text("utf-8-sig").splitlines())]
        return [row["password"] for row in rows if row["login"] == login][-1]

    def account(self, login):
        return accounts.require(self.folder, self.folder.load().members[login])

    def lessons(self, login):
        return Path(self.account(login).pw_dir, "lessons")

    def run_as(self, login, *command):
        account = self.account(login)
        who = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        return subprocess.run(command, **who, cwd=account.pw_dir, env={}, capture_output=True, text=True)


@contextlib.contextmanager
def new_class(roster, *options):
    """Students cannot enter pytest's own temporary folders."""
    place = Path(tempfile.mkdtemp(prefix="tapekit-class-")).resolve()
    place.chmod(0o755)
    (place / "roster.csv").write_text(roster)
    course = Class(place)
    try:
        settings = ["--port", course.port, "--idle-minutes", _LIFETIME_MINUTES]
        course.command("init", "--roster", place / "roster.csv", *settings, *options)
        yield course
    finally:
        if course.folder.file.exists() and course.folder.load().members:
            course.command("down", "--yes")
        if course.process:
            course.interrupt()
        shutil.rmtree(place)


class Visitor(requests.Session):
    """A browser without the pages."""

    def __init__(self, address):
        super().__init__()
        self.address, self.trust_env = address, False

    def request(self, method, url, **options):
        return super().request(method, self.address + url, **{"timeout": PATIENCE, **options})

    def log_in(self, login, password):
        self.get("/hub/login")
        form = {"username": login, "password": password, "_xsrf": self.cookies.get("_xsrf", path="/hub/")}
        return self.post("/hub/login", data=form, allow_redirects=False)

    def is_logged_in(self):
        return self.get("/hub/home", allow_redirects=False).status_code == 200

    def open_lab(self, login, patience=PATIENCE):
        """Returns the path of the server."""
        server = f"/user/{quote(login, safe='@')}"
        ok(self.get("/hub/spawn"))
        pending = f"/hub/spawn-pending/{quote(login)}"
        until(lambda: "spawn-pending" not in ok(self.get(pending)).url, patience, pause=2)
        ok(self.get(f"{server}/lab"))
        self.headers["X-XSRFToken"] = self.cookies.get("_xsrf", path=f"{server}/")
        return server
