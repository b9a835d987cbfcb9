"""The web page, as a signed-in visitor gets it."""

import secrets
from http.client import HTTPConnection

from bench.report import expect
from guardian.lab.broker import free_port


class Page:
    def __init__(self) -> None:
        self._port, self._token = free_port(), secrets.token_hex(16)
        self.table = f'[web]\nlisten = "127.0.0.1:{self._port}"\ntoken = "{self._token}"'

    def get(self, path: str) -> bytes:
        connection = HTTPConnection("127.0.0.1", self._port, timeout=60)
        try:
            connection.request("GET", path, headers={"Authorization": f"Bearer {self._token}"})
            reply = connection.getresponse()
            expect(path, reply.status, 200)
            return reply.read()
        finally:
            connection.close()
