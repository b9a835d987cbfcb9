"""An engine's events: those that were missed, and a thread that hears the new ones."""

import json
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.client import HTTPResponse
from urllib.parse import urlencode

import msgspec

from machine.engine_api import TIMEOUT, Engine

MOST_EVENTS = 20_000  # that wait; past this the oldest go, and the next full look makes up for them
LONGEST_EVENT = 1024 * 1024
# Podman filters by its own names for them, which are on the second line.
ACTIONS = (
    *("create", "attach", "start", "restart", "kill", "oom", "die", "stop", "destroy"),
    *("died", "remove", "cleanup", "exec_died"),
    *("pause", "unpause", "rename", "update", "health_status"),
)
FILTERS = json.dumps({"type": ["container"], "event": ACTIONS})


class Actor(msgspec.Struct):
    id: str = msgspec.field(name="ID")
    attributes: dict[str, str] | None = msgspec.field(name="Attributes", default=None)


class Event(msgspec.Struct):
    action: str = msgspec.field(name="Action")
    actor: Actor = msgspec.field(name="Actor")
    nanoseconds: int = msgspec.field(name="timeNano")

    @property
    def date(self) -> float:
        return self.nanoseconds / 1e9

    def said(self, attribute: str) -> str:
        return (self.actor.attributes or {}).get(attribute, "")


def past_events(engine: Engine, since: float, until: float) -> list[Event]:
    """Docker keeps only its last few hundred, and none across its own restart."""
    query = {"filters": FILTERS, "since": f"{since:.6f}", "until": f"{until:.6f}", "stream": "false"}
    with engine.answer(engine.connect(), "GET", f"/events?{urlencode(query)}") as response:
        return [each for each in deque(_events(response), MOST_EVENTS) if since < each.date <= until]


class Stream:
    def __init__(self, engine: Engine, wake: Callable[[], None]) -> None:
        """Returns once the engine has agreed to send. Raises OSError."""
        self.events: deque[Event] = deque(maxlen=MOST_EVENTS)
        self.ended = ""  # why
        self._engine, self._wake = engine, wake
        self._passing: set[str] = set()  # containers whose last health check passed
        self._checked: set[str] = set()  # those whose last event was of a health check
        self._link = engine.connect()
        self._answered = threading.Event()
        threading.Thread(target=self._listen, name=f"events-{engine.name}", daemon=True).start()
        if not self._answered.wait(TIMEOUT) or self.ended:
            why = self.ended or "it does not answer"
            self.close()
            raise OSError(why)

    def close(self) -> None:
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)

    def _listen(self) -> None:
        try:
            with self._engine.answer(self._link, "GET", f"/events?{urlencode({'filters': FILTERS})}") as sent:
                self._link.settimeout(None)
                self._answered.set()
                for event in filter(self._is_news, _events(sent)):
                    self.events.append(event)
                    self._wake()
            self.ended = "it has closed the connection"
        except OSError as error:
            self.ended = str(error)
        if self._answered.is_set():
            self._wake()
        self._answered.set()

    def _is_news(self, event: Event) -> bool:
        """Podman tells of every health check, twice, and only the check's exit status is up to date."""
        id, was_checked = event.actor.id, event.actor.id in self._checked
        self._checked.discard(id)
        if event.action == "health_status":  # Docker's has the new status after a colon
            self._checked.add(id)
            return id not in self._passing
        if event.action == "exec_died" and not was_checked:  # of someone's `podman exec`
            return False
        if event.action == "exec_died" and event.said("containerExitCode") == "0":
            is_first = id not in self._passing
            self._passing.add(id)
            return is_first
        self._passing.discard(id)
        return True


def _events(response: HTTPResponse) -> Iterator[Event]:
    decoder = msgspec.json.Decoder(Event)
    while line := response.readline(LONGEST_EVENT):
        with suppress(msgspec.DecodeError):
            yield decoder.decode(line)
