import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.telegram import Telegram


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        phone, status = self.server, self.server.status
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = {"path": self.path, "login": self.headers["Authorization"], **json.loads(body or "{}")}
        (phone.got if status == 200 else phone.refused).append(request)
        self.send_response(status)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Phone(ThreadingHTTPServer):
    """Stands where a notification service or a heartbeat monitor would."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.got, self.refused, self.status = [], [], 200
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"json://{self.host}/hook-s3cr3t"

    @property
    def text(self):
        return "\n".join(f"{each['title']}\n{each['message']}" for each in self.got)


@pytest.fixture
def phones():
    with ExitStack() as stack:

        def start():
            server = stack.enter_context(Phone())
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def phone(phones):
    return phones()


@pytest.fixture
def telegram():
    with Telegram() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
