"""Loopback ports for the tests' servers, several of which may start at the same moment."""

import contextlib
import os
import socket
import time
from urllib.parse import urlsplit


def two_free_ports():
    """Below the range that outgoing connections take theirs from."""
    for port in range(20000 + 2 * (os.getpid() % 4000), 32000, 2):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port
    raise RuntimeError("There are no two free ports in a row.")


def wait_until_listening(address):
    """Jupyter announces its address before it listens there."""
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", urlsplit(address).port)) == 0:
                return
        time.sleep(0.1)
    raise TimeoutError(f"Nothing listens at {address}.")
