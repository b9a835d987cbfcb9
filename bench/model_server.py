"""An instant, scripted chat server on loopback, in a thread of the benchmark. It takes notifications too."""

import json
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

# The model "steady" reads each of these and then answers. The model "stuck" reads the first for ever.
READINGS = "cpu", "memory", "disk", "load", "swap", "temperature", "network_in"
CALLS_A_RUN = len(READINGS) + 1
ANSWER = "The host is in order."


class Server(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/v1"
        self.calls: Counter[str] = Counter()  # by model
        self.delay = 0.0  # seconds before each answer

    def table(self, model: str) -> str:
        settings = 'tool_mode = "native"\ncontext = 32000\nprice = { input = 0.01, output = 0.01 }'
        return f'[[model]]\nname = "{model}"\nbase_url = "{self.url}"\n{settings}\n'

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A contestant that is stopped resets its connection."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # one packet for each reply
    server: Server

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls[asked.get("model", "notification")] += 1
        time.sleep(self.server.delay)
        body = json.dumps(_completion(asked) if "model" in asked else {}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


def _completion(asked: dict[str, Any]) -> dict[str, Any]:
    done = sum(message["role"] == "tool" for message in asked["messages"])
    step = 0 if asked["model"] == "stuck" else done
    message: dict[str, Any] = {"role": "assistant", "content": ANSWER}
    if step < len(READINGS):
        function = {"name": "read_sensor", "arguments": json.dumps({"name": f"host.{READINGS[step]}"})}
        call = {"id": f"call_{done}", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
    reason = "stop" if message["content"] else "tool_calls"
    return {
        "id": "chatcmpl-bench",
        "object": "chat.completion",
        "created": 1,
        "model": asked["model"],
        "choices": [{"index": 0, "finish_reason": reason, "message": message}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }


@contextmanager
def model_server() -> Iterator[Server]:
    with Server() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
