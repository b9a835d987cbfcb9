"""Where news goes: to an Apprise URL, or to a phone with buttons (see `phone/`)."""

import hashlib
from typing import Any, Protocol

from guardian.config.notify import Severity
from guardian.config.tables import Config
from guardian.outputs.backlog import Backlog
from guardian.outputs.messages import Message
from plumbing.tools import Offload
from state.store import Store

TIMEOUT = 45


class Recipient(Protocol):
    """Its calls block, and raise OSError."""

    hash: str  # an address is a secret, so only its hash is stored and only its label is shown
    label: str
    least: Severity  # the lowest that it gets

    def warm_up(self) -> None: ...

    def deliver(self, waiting: Backlog) -> bool:
        """Whether the service took a message."""


def hash_of(address: str) -> str:
    return hashlib.sha256(address.encode()).hexdigest()[:16]


def explain(store: Store, label: str, problem: str) -> str:
    return str(store.mask(f"{label}: {problem.removeprefix('ValueError: ')}"))[:400]


class Address:
    """One Apprise URL."""

    def __init__(
        self, config: Config, children: Offload, store: Store, url: str, where: str, least: Severity
    ) -> None:
        self._config, self._children, self._store, self._url = config, children, store, url
        self.hash, self.least = hash_of(url), least
        self.label = f"notify.{where} ({url.partition(':')[0]}://[masked])"

    def _call(self, function: str, **arguments: str) -> Any:
        return self._children.call(
            f"guardian.io.child.notify:{function}", {"url": self._url, **arguments}, TIMEOUT
        )

    def warm_up(self) -> None:
        self._call("room")

    def deliver(self, waiting: Backlog) -> bool:
        self.send(waiting.message(self._config, self._store, int(self._call("room"))))
        return True

    def send(self, message: Message) -> None:
        if problem := self._call("send", **message._asdict()):
            raise ConnectionError(problem)


def addresses(config: Config, children: Offload, store: Store) -> list[Address]:
    """A URL that is listed twice counts where it gets the most."""
    found: dict[str, Address] = {}
    for key, (least, urls) in config.file.notify.url_lists.items():
        for n, url in enumerate(map(str.strip, urls)):
            found.setdefault(url, Address(config, children, store, url, f"{key}[{n}]", least))
    return list(found.values())
