"""A school's OAuth provider on loopback, which vouches for whichever email it is given."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        if url.path == "/authorize":
            query = dict(parse_qsl(url.query))
            self.send_response(302)
            self.send_header("Location", f"{query['redirect_uri']}?{urlencode({'code': 'c', 'state': query['state']})}")
            self.end_headers()
        else:
            self._answer({"email": self.server.email})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self._answer({"access_token": "token", "token_type": "Bearer"})

    def _answer(self, content):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *arguments):
        pass


def settings(address="https://login.example.edu"):
    return f"""
method = "oauth"

[settings]
client_id = "class"
client_secret = "secret"
authorize_url = "{address}/authorize"
token_url = "{address}/token"
userdata_url = "{address}/user"
username_claim = "email"
"""


@contextlib.contextmanager
def provider():
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.settings = settings(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
