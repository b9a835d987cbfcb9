"""How the fleet's commands reach the broker, and read what the hosts have left on it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from guardian.cli.common import Failed
from guardian.config.locate import ConfigError
from guardian.config.mqtt import MqttSettings
from guardian.config.reader import nearest
from guardian.config.tables import Config
from guardian.fleet import listing
from guardian.fleet.listing import MOST_HOSTS
from guardian.io.broker import Broker
from guardian.outputs import topics
from guardian.outputs.views import View

if TYPE_CHECKING:
    from guardian.fleet.keys import Keys
    from guardian.fleet.roster import Roster

CONNECT_WITHIN = 8
QUIET, LONGEST_WAIT = 0.3, 5  # MQTT does not mark the last retained message, so a pause must do
LAST_PAUSE = 0.05  # once every report has come, as they are asked for last
LARGEST_STATUS = 16 * 1024


class ConnectionLost(Failed):
    """The connection dropped, so the list may be incomplete."""


def settings_of(config: Config) -> MqttSettings:
    if config.file.mqtt is None:
        raise ConfigError('fleet needs a broker; add [mqtt] with url = "mqtt://localhost:1883"')
    return config.file.mqtt


def enrolment(config: Config) -> "tuple[Roster, Keys] | None":
    settings_of(config)
    if config.is_enrolled:
        from guardian.fleet.roster import RosterFile

        if roster := (file := RosterFile(config.state_dir)).read():
            return roster, file.keys(roster.name)
    return None


def as_head(config: Config) -> "tuple[Roster, Keys]":
    if (found := enrolment(config)) is None:
        raise Failed("this Guardian is in no fleet; `guardian fleet invite` makes it the head of one")
    if not found[0].is_head:
        raise Failed(f"only the fleet's head can do that; run it on {found[0].head.name}")
    return found


def host_named(roster: "Roster", given: str) -> str:
    for name in roster.hosts:
        if topics.slug(name).lower() == topics.slug(given).lower():
            return name
    raise Failed(f'no host "{given}" is enrolled{nearest(given, list(roster.hosts))}')


@contextmanager
def connected(broker: Broker) -> Iterator[None]:
    broker.start()
    try:
        if not broker.wait_ready(CONNECT_WITHIN):
            raise Failed(broker.problem or "the MQTT broker does not answer the subscription")
        yield
    finally:
        broker.stop()


def hosts(config: Config, head: "tuple[Roster, Keys] | None", only: str = "") -> list[View]:
    """On the head, an enrolled host is shown by its signed report, whatever its plain status says."""
    enrolled = [only] if only else head[0].hosts if head else []
    heard = _listen(settings_of(config), topics.slug(only) or "+", set(map(topics.slug, enrolled)))
    offline = {id for id, said in heard.items() if said.get("availability") == topics.OFFLINE.encode()}
    found, now = {}, time.time()
    for id, said in heard.items():
        if said.keys() - {"report"}:
            found[id] = listing.unsigned(id, said.get("status", b""), id in offline, now)
            found[id]["remarks"][:0] = ["not enrolled"] * bool(head)
    if head:
        from guardian.fleet.roll import Roll

        roll = Roll(head[1], head[0].trusts, time.time)
        for name in head[0].hosts:
            roll.take(topics.report(name), heard.get(topics.slug(name), {}).get("report", b""), True)
        found |= {host["id"]: host for host in listing.enrolled(head[0], roll, offline, now)}
    return [found[topics.slug(only)]] if only else listing.worst_first(found.values())


@retry(retry=retry_if_exception_type(ConnectionLost), stop=stop_after_attempt(3), reraise=True)
def _listen(settings: MqttSettings, whose: str, enrolled: set[str]) -> dict[str, dict[str, bytes]]:
    """Each host's payloads, by the last level of their topic."""
    heard: dict[str, dict[str, bytes]] = {}
    has_grown, awaited = threading.Event(), set(enrolled)

    def receive(topic: str, payload: bytes, _retained: bool) -> None:
        _, id, leaf = topic.split("/")
        if payload and (id in heard or len(heard) <= MOST_HOSTS):
            if leaf == "report":
                awaited.discard(id)
            if leaf not in heard.setdefault(id, {}):
                has_grown.set()
            heard[id][leaf] = payload if leaf == "report" else payload[:LARGEST_STATUS]

    broker = Broker(settings)
    for leaf in "status", "availability", *["report"] * bool(enrolled):
        broker.subscribe(f"{topics.ROOT}/{whose}/{leaf}", receive)
    problems: list[str] = []  # one for each change of the connection; empty when it came up
    broker.on_change(lambda: problems.append(broker.problem))
    try:
        with connected(broker):
            deadline = time.monotonic() + LONGEST_WAIT
            while (
                has_grown.wait(QUIET if awaited or not enrolled else LAST_PAUSE)
                and time.monotonic() < deadline
            ):
                has_grown.clear()
            if problems[1:]:
                raise Failed(problems[1])
    except Failed:
        if problems[1:] and not problems[0]:
            raise ConnectionLost(problems[1]) from None
        raise
    if len(heard) > MOST_HOSTS:
        raise Failed(f"there are more than {MOST_HOSTS} names under {topics.ROOT}/ on this broker")
    return heard
