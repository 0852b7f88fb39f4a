"""A proxy on loopback in front of a real server, for the faults and checks that the server cannot be made to show."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import requests


class Exchange(BaseHTTPRequestHandler):
    def do_GET(self):
        with suppress(OSError):  # the client may have given up
            self.server.respond(self)

    do_POST = do_GET

    def upstream(self):
        form = parse_qsl(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        return requests.request(self.command, self.server.upstream + self.path, data=form, timeout=60)

    def forward(self):
        answer = self.upstream()
        self.reply(answer.status_code, answer.content)

    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def gateway(upstream=None, respond=Exchange.forward, tls=None):
    """Yield a server with a `url`. Its `respond` gets each exchange, and a test may replace it at any time."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Exchange) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.upstream, server.respond = upstream, respond
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
