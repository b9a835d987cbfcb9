"""The containers of Docker and Podman: how they are, what they wrote, and starting them."""

import os
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from machine.container import Container, date, from_inspection
from machine.engine_api import Engine, usual_engines
from machine.units import unit

MOST_CONTAINERS = 2000  # for each engine, the newest first
MOST_LOG_BYTES = 2 * 1024 * 1024
CHANGE_TIMEOUT = 120.0


class Summary(Struct, rename="pascal"):
    id: str
    state: str = ""


class LogLine(NamedTuple):
    at: float  # seconds since 1970
    is_error: bool  # it went to standard error
    text: str  # not masked


def engines() -> list[Engine]:
    """Those that this account may ask."""
    there = filter(is_there, usual_engines())
    return [each for each in there if os.access(each.path, os.W_OK) and not is_asleep(each)]


def is_asleep(engine: Engine) -> bool:
    """Whether only systemd holds Docker's socket. A connection would start what its owner has stopped."""
    if engine.name != "docker" or engine.path != "/run/docker.sock":
        return False
    try:
        service, socket = unit("unit:docker.service"), unit("unit:docker.socket")
    except OSError:
        return False
    return socket.active_state == "active" and service.active_state not in ("active", "reloading")


def is_there(engine: Engine) -> bool:
    """Podman's socket is often linked to Docker's place, and then counts only as Podman's."""
    try:
        real = Path(engine.path).resolve(strict=True)
    except OSError:
        return False
    return engine.name != "docker" or real.name != "podman.sock"


def containers() -> list[Container]:
    """All of them, running or not. It is empty on a host without an engine."""
    found = []
    for engine in engines():
        with suppress(ConnectionRefusedError):  # the socket of an engine that has ended
            for each in summaries(engine):
                with suppress(FileNotFoundError):
                    found.append(inspect(engine, each.id))
    return with_own_keys(found)


def container(subject: str) -> Container:
    """Raises FileNotFoundError if there is none."""
    place, slash, name = subject.removeprefix("container:").rpartition("/")
    for engine in engines():
        if place + slash in (engine.prefix, f"{engine.prefix}{engine.name}/"):
            with suppress(FileNotFoundError, ConnectionRefusedError):
                if (found := inspect(engine, name)).name == name:  # an engine also takes the start of an id
                    return replace(found, key=place + slash + name)
    raise FileNotFoundError(f"there is no {subject}")


def with_own_keys(found: Iterable[Container]) -> list[Container]:
    """Where Docker and Podman have the same name, the later one becomes "podman/NAME"."""
    by_key: dict[str, Container] = {}
    for each in found:
        if each.key in by_key and by_key[each.key].engine != each.engine:
            each = replace(each, key=f"{each.engine.prefix}{each.engine.name}/{each.name}")
        by_key[each.key] = each
    return list(by_key.values())


def summaries(engine: Engine) -> list[Summary]:
    return engine.get("/containers/json?all=1", list[Summary])[:MOST_CONTAINERS]


def inspect(engine: Engine, name_or_id: str) -> Container:
    found = engine.get(f"/containers/{quote(name_or_id, safe='')}/json", dict[str, Any])
    try:
        return from_inspection(engine, found)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise OSError(f"{engine.name} described a container in an unknown way: {error!r}") from None


def log_lines(subject: str, most: int = 200, since: float = 0) -> list[LogLine]:
    """Its last lines, oldest first. Fewer come if together they pass 2 MiB."""
    found = container(subject)
    while True:
        query = f"stdout=1&stderr=1&timestamps=1&tail={most}" + (f"&since={since:.0f}" if since else "")
        with found.engine.answer(
            found.engine.connect(), "GET", f"/containers/{found.id}/logs?{query}"
        ) as log:
            data = log.read(MOST_LOG_BYTES)
        if len(data) < MOST_LOG_BYTES:
            return _lines(data)[-most:]
        if not (most := most // 4):
            return []


def start(subject: str) -> None:
    """One that runs already is left alone, and one that is paused goes on."""
    found = container(subject)
    verb = "unpause" if found.state == "paused" else "start"
    found.engine.post(f"/containers/{found.id}/{verb}", CHANGE_TIMEOUT)


def restart(subject: str) -> None:
    """It gets the time to stop that it was created with."""
    found = container(subject)
    found.engine.post(f"/containers/{found.id}/restart", CHANGE_TIMEOUT)


def _lines(data: bytes) -> list[LogLine]:
    """Without a terminal, each piece has a head that gives its stream and its length."""
    pieces, at = [], 0
    while data[at + 1 : at + 4] == bytes(3) and at + 8 <= len(data):
        stream, size = struct.unpack_from("!BxxxI", data, at)
        pieces.append((stream == 2, data[at + 8 : at + 8 + size]))
        at += 8 + size
    lines = []
    for is_error, piece in pieces or [(False, data)]:
        for line in filter(None, piece.decode(errors="replace").split("\n")):
            stamp, _, text = line.partition(" ")
            with suppress(ValueError):
                lines.append(LogLine(date(stamp), is_error, text.rstrip("\r")))
    return lines
