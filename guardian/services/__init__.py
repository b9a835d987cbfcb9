"""What runs beside the loop and tells the outside about it. Each is imported only if the config asks."""

from collections.abc import Iterator
from typing import Protocol

from guardian.config import Config
from guardian.loop import Loop


class Service(Protocol):
    def close(self) -> None: ...


def will(config: Config) -> tuple[str, str] | None:
    """The topic and payload that the broker publishes when Guardian is gone."""
    return None


def start(loop: Loop) -> Iterator[Service]:
    if loop.parts.config.file.web:
        from guardian.web.server import Server

        yield Server(loop)
