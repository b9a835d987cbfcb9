"""A scripted OpenAI-compatible server on loopback."""

import itertools
import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from guardian.lab.broker import free_port

_ids = itertools.count(1)


@dataclass
class Raw:
    status: int = 200
    body: bytes = b""
    content_type: str = "application/json"
    headers: dict = field(default_factory=dict)
    manner: str = "whole"


def _completion(finish_reason, **message):
    return {
        "id": "chatcmpl-test",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [
            {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", **message}}
        ],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }


def say(text):
    return _completion("stop", content=text)


def calls(*pairs):
    """Arguments given as a string are sent as they are."""
    tool_calls = [
        {
            "id": f"call_{next(_ids)}",
            "type": "function",
            "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
        }
        for name, given in pairs
    ]
    return _completion("tool_calls", content=None, tool_calls=tool_calls)


def call(name, /, **arguments):
    return calls((name, arguments))


def raw(status, body, content_type="application/json", headers=None):
    return Raw(status, body, content_type, headers or {})


def error(status, message, code=None, headers=None):
    return raw(status, json.dumps({"error": {"message": message, "code": code}}).encode(), headers=headers)


def drip():
    """A space every 50 ms, for ever."""
    return Raw(manner="drip")


def hang():
    return Raw(manner="hang")


def drop():
    """Reads the request and closes the connection."""
    return Raw(manner="drop")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(OSError):
            if not self.server.stopped.is_set():
                super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.partition("?")[0] == "/v1/chat/completions":
            reply = self.server.model.answer(body, self.headers)
        else:
            reply = error(404, f"no such path: {self.path}")
        if not isinstance(reply, Raw):
            reply = raw(200, json.dumps(reply).encode())
        self.close_connection = reply.manner != "whole"
        if reply.manner == "hang":
            self.server.stopped.wait()
        elif reply.manner == "drip":
            self._head(reply, 1_000_000)
            while not self.server.stopped.wait(0.05):
                self.wfile.write(b" ")
        elif reply.manner == "whole":
            self._head(reply, len(reply.body))
            self.wfile.write(reply.body)

    def _head(self, reply, length):
        self.send_response_only(reply.status)
        for name, value in {
            "Content-Type": reply.content_type,
            "Content-Length": length,
            **reply.headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()


class ModelServer:
    """`script` is `callable(body) -> reply`, or a list of replies whose last one repeats.

    It listens from the start. `headers` has one case-insensitive mapping for each of `requests`.
    """

    def __init__(self, script=None):
        self.script = script or [say("ok")]
        self.requests = []
        self.headers = []
        self.port = free_port()
        self._lock = threading.Lock()
        self._server = None
        self.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def script(self):
        return self._script

    @script.setter
    def script(self, script):
        self._script, self._turns = script, itertools.count()

    def answer(self, body, headers):
        with self._lock:
            self.headers.append(headers)
            self.requests.append(body)
            script, turn = self._script, next(self._turns)
        return script(body) if callable(script) else script[min(turn, len(script) - 1)]

    def start(self):
        if self._server:
            return
        server = self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        server.socket.listen(128)
        server.model, server.connections, server.stopped = self, set(), threading.Event()
        threading.Thread(target=server.serve_forever, args=(60,), daemon=True).start()

    def stop(self):
        server, self._server = self._server, None
        if server:
            server.stopped.set()
            for connection in [server.socket, *server.connections]:  # this also wakes serve_forever
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
            server.shutdown()
            server.server_close()


@pytest.fixture
def model():
    server = ModelServer()
    yield server
    server.stop()
