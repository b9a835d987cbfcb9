"""The random baseline: a model server on loopback that reads nothing, and picks an offered change."""

import itertools
import json
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from guardian.config.roles import HOST_TOOLS, RESERVED_TOOLS
from guardian.config.tables import Table

CANDIDATES = (1, 2, 3)  # that a sensor may number


class Chooser(HTTPServer):
    def __init__(self, seed: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tried: list[tuple[str, Table]] = []
        self._chance = random.Random(seed)
        self.model: Table = {
            "name": "random",
            "base_url": f"http://127.0.0.1:{self.server_port}/v1",
            "price": {"input": 0, "output": 0},
            "tool_mode": "native",
        }
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def pick(self, tools: list[Table]) -> tuple[str, Table]:
        calls = [call for tool in tools for call in _changes(tool["function"]) if call not in self.tried]
        if not calls:
            return "escalate", {"reason": "nothing is left to try"}
        self.tried.append(self._chance.choice(calls))
        return self.tried[-1]


def is_change(tool: str) -> bool:
    return tool == "choose" or tool not in {*RESERVED_TOOLS, *HOST_TOOLS}


def _changes(tool: Table) -> list[tuple[str, Table]]:
    """A tool that needs free text, as a patch does, offers none."""
    name, parameters = tool["name"], tool["parameters"]
    if not is_change(name):
        return []
    names = parameters["required"]
    values = [parameters["properties"][each].get("enum", CANDIDATES * (name == "choose")) for each in names]
    return [(name, dict(zip(names, row, strict=True))) for row in itertools.product(*values)]


class _Handler(BaseHTTPRequestHandler):
    server: Chooser

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        name, arguments = self.server.pick(request.get("tools", []))
        function = {"name": name, "arguments": json.dumps(arguments)}
        message = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]}
        reply = {"choices": [{"index": 0, "finish_reason": "tool_calls", "message": message}]}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_: Any) -> None:
        pass
