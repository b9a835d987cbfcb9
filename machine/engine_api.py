"""Speaks Docker's HTTP API, which Podman serves too, on a Unix socket."""

import os
import pwd
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")
TIMEOUT = 10.0
LARGEST_ANSWER = 16 * 1024 * 1024


class Engine(msgspec.Struct, frozen=True):
    """Paths carry no API version: no one version is accepted by both old and new engines."""

    name: str  # "docker" or "podman"
    path: str  # of its socket
    prefix: str = ""  # before its containers' names: "lab/" for the engine of the account lab

    def connect(self, timeout: float = TIMEOUT) -> socket.socket:
        link = socket.socket(socket.AF_UNIX)
        link.settimeout(timeout)
        try:
            link.connect(self.path)
        except OSError:
            link.close()
            raise
        return link

    @contextmanager
    def answer(self, link: socket.socket, method: str, path: str) -> Iterator[HTTPResponse]:
        """Closes the link. Raises FileNotFoundError if there is no such container."""
        with closing(HTTPConnection("localhost")) as connection:
            connection.sock = link
            try:
                connection.request(method, path, headers={"User-Agent": "guardian"})
                with connection.getresponse() as response:
                    if response.status >= 400:
                        kind = FileNotFoundError if response.status == 404 else OSError
                        raise kind(f"{self.name} answered {response.status}: {_complaint(response)}")
                    yield response
            except (HTTPException, msgspec.MsgspecError) as error:
                raise OSError(f"{self.name} gave a broken answer: {error}") from None

    def get(self, path: str, shape: type[T]) -> T:
        with self.answer(self.connect(), "GET", path) as response:
            return msgspec.json.decode(response.read(LARGEST_ANSWER), type=shape)

    def post(self, path: str, timeout: float) -> None:
        with self.answer(self.connect(timeout), "POST", path):
            pass


def usual_engines() -> list[Engine]:
    """Where root's engines and this account's own would listen, whether they exist or not."""
    places = [(Path("/run"), "")]
    if uid := os.geteuid():
        try:
            account = pwd.getpwuid(uid).pw_name
        except KeyError:
            account = str(uid)
        places.append((Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{uid}"), f"{account}/"))
    return [
        Engine(name, str(folder / file), prefix)
        for folder, prefix in places
        for name, file in (("docker", "docker.sock"), ("podman", "podman/podman.sock"))
    ]


def _complaint(response: HTTPResponse) -> str:
    body = response.read(64 * 1024)
    try:
        return str(msgspec.json.decode(body)["message"])
    except (msgspec.DecodeError, KeyError, TypeError):
        return response.reason
