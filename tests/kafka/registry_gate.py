"""A reverse proxy before the real registry, which adds TLS and credentials, and can be shut."""

import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.parse import urlsplit


class Gate(ThreadingHTTPServer):
    def __init__(self, registry, tls=None):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        parts = urlsplit(registry)
        self.origin = f"http://{parts.netloc}"
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}{parts.path}"
        self.failure = None
        """It is a status to answer with, or "hang up"."""
        self.authorization = None
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Forwarder(BaseHTTPRequestHandler):
    def _forward(self):
        gate, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        gate.requests.append(self.path)
        if gate.failure == "hang up":
            return
        if gate.failure or self.headers.get("Authorization") != gate.authorization:
            self.send_error(gate.failure or 401)
            return
        headers = {key: self.headers[key] for key in ("Accept", "Content-Type")}
        request = urllib.request.Request(gate.origin + self.path, body or None, headers)
        try:
            response = urllib.request.urlopen(request)
        except HTTPError as error:
            response = error
        with response:
            self.send_response(response.status)
            self.end_headers()
            self.wfile.write(response.read())

    do_GET = do_POST = _forward  # noqa: N815

    def log_message(self, *_):
        pass
