"""A value that a device publishes over MQTT; with wildcards, one for each device."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta

from sensors.base import Context, Reading, Report, SensorSettings, Value
from sensors.listening import ListeningSensor, Receiver, check_filter
from sensors.values import MissingField, Unreadable, holds_position, names_position, read_value

MOST_DEVICES = 1000
LARGEST_PAYLOAD = 256 * 1024
ALIVE_WORDS = (True, "online", "on", "alive", "connected", "ready")
# What a wildcard catches that is no device's state: commands, and Zigbee2MQTT's and Guardian's own topics.
NOT_A_DEVICE = re.compile(
    r"/(set|get)(/|$)|^zigbee2mqtt[^/]*/(bridge(/|$)|.*/availability$)"
    r"|^guardian/[^/]+/(status|availability)$|/sensor/guardian_[^/]+/[^/]+/config$"
)


class MqttSensorSettings(SensorSettings, kw_only=True, frozen=True):
    topic: str
    field: str | None = None
    stale_after: timedelta = timedelta(minutes=15)
    alive: str | None = None
    unit: str = ""

    def __post_init__(self) -> None:
        check_filter("topic", self.topic)
        if self.stale_after <= timedelta(0):
            raise ValueError("stale_after: must be longer than 0s")
        if self.alive is not None:
            check_filter("alive", self.alive)
            if _wildcards(self.alive) not in (0, _wildcards(self.topic)):
                raise ValueError("alive: needs as many wildcards as `topic`, or none")


@dataclass(slots=True)
class Heard:
    """The last word of one device."""

    key: str
    private: bool
    value: Value | None = None
    cause: str = ""
    at: float = 0.0
    retained: bool = False
    current: bool = False  # heard live, on this connection


class MqttSensor(ListeningSensor):
    Settings = MqttSensorSettings

    def __init__(self, settings: MqttSensorSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.settings = settings
        self._several = _wildcards(settings.topic) > 0
        self._alive_each = _wildcards(settings.alive or "") > 0
        self._heard: dict[str, Heard] = {}  # by topic
        self._changed: set[str] = set()
        self._alive: dict[str, bool] = {}  # by key
        self._gone: list[str] = []
        self._unmatched: MissingField | None = None
        self._said_nothing_heard = False
        self._next_sweep = 0.0
        self._messages = self._superseded = self._dropped = 0

    def receivers(self) -> list[tuple[str, Receiver]]:
        alive = [(self.settings.alive, self._receive_alive)] if self.settings.alive else []
        return [*alive, (self.settings.topic, self._receive)]

    def connection_changed(self) -> None:
        for heard in self._heard.values():
            heard.current = False
        if self.settings.alive:  # a change may have been missed, and would never be sent again
            self._alive.clear()
            for heard in self._heard.values():
                heard.value, heard.cause = None, "no message since the connection to the broker dropped"
            self._changed.update(self._heard)

    def report(self) -> Report:
        readings = [self._reading(self._heard[topic]) for topic in self._changed]
        if not self._heard:
            cause = f"no message on {self.settings.topic} yet"
            if self._unmatched:
                cause = f"in the messages on {self.settings.topic} {self._unmatched}"
            readings.append(Reading(self.context.name, None, self.context.now(), math.inf, detail=cause))
        elif self._said_nothing_heard and self._several:
            self._gone.append("")
        self._said_nothing_heard = not self._heard
        present = {reading.key for reading in readings}
        gone = [(self.context.name, key) for key in self._gone if key not in present]
        self._changed, self._gone = set(), []
        counters = {"messages": self._messages, "superseded": self._superseded, "dropped": self._dropped}
        return Report(readings, gone, counters=counters)

    def _receive(self, topic: str, payload: bytes, retained: bool) -> None:
        with self.lock:
            self._messages += 1
            self.wake()
            heard = self._heard.get(topic)
            if heard is None and self._several and self._is_no_device(topic):
                return
            if self._several and not payload:  # how MQTT says that a topic is no more
                self._forget(topic)
                return
            value, cause = None, ""
            try:
                if len(payload) > LARGEST_PAYLOAD:
                    raise Unreadable(f"it is larger than {LARGEST_PAYLOAD // 1024} KiB")
                value = read_value(payload, self.settings.field)
            except MissingField as missing:
                self._unmatched = None if self._heard else missing
                return
            except Unreadable as error:
                cause = f"the message on {topic} cannot be read: {error}"
            if heard is None:
                if (heard := self._admit(topic)) is None:
                    self._dropped += 1
                    return
            elif retained and heard.value is not None and (value == heard.value or heard.current):
                return  # any new subscription replays retained messages, which are no news
            heard.value, heard.cause, heard.at, heard.retained = value, cause, self.context.now(), retained
            heard.current = not retained
            self._superseded += topic in self._changed
            self._changed.add(topic)

    def _receive_alive(self, topic: str, payload: bytes, _retained: bool) -> None:
        try:
            word = read_value(payload[:LARGEST_PAYLOAD], "state" if payload.startswith(b"{") else None)
        except Unreadable:
            word = False
        alive = (word.lower() if isinstance(word, str) else word) in ALIVE_WORDS
        key = _key(self.settings.alive or "", topic)
        with self.lock:
            if key not in self._alive and len(self._alive) >= 2 * MOST_DEVICES:
                self._dropped += 1
            elif self._alive.get(key) != alive:
                self._alive[key] = alive
                self._changed.update(t for t, heard in self._heard.items() if not key or heard.key == key)
            self.wake()

    def _is_no_device(self, topic: str) -> bool:
        return bool(NOT_A_DEVICE.search(topic)) and not NOT_A_DEVICE.search(self.settings.topic)

    def _admit(self, topic: str) -> Heard | None:
        now = self.context.now()
        if len(self._heard) >= MOST_DEVICES and now >= self._next_sweep:
            self._next_sweep = now + 60
            oldest = now - self.settings.stale_after.total_seconds()
            for silent in [
                t for t, heard in self._heard.items() if heard.at < oldest and not self._vouched(heard)
            ]:
                self._forget(silent)
        if len(self._heard) >= MOST_DEVICES:
            return None
        private = names_position(self.context.name, self.settings.field or topic)
        self._heard[topic] = Heard(_key(self.settings.topic, topic), private)
        return self._heard[topic]

    def _forget(self, topic: str) -> None:
        if heard := self._heard.pop(topic, None):
            self._changed.discard(topic)
            self._gone.append(heard.key)

    def _vouched(self, heard: Heard) -> bool | None:
        return self._alive.get(heard.key if self._alive_each else "")

    def _reading(self, heard: Heard) -> Reading:
        vouched, cause = self._vouched(heard), heard.cause
        if vouched is False:
            cause = f"{self.settings.alive} says that the device is offline"
        elif heard.retained and not vouched and not cause:
            cause = "only a retained message has come, and its age is not known; `alive` can vouch for it"
        return Reading(
            self.context.name,
            None if cause else heard.value,
            heard.at,
            math.inf if vouched else self.settings.stale_after.total_seconds(),
            key=heard.key,
            unit=self.settings.unit,
            detail=cause,
            private=heard.private or holds_position(heard.value),
        )


def _wildcards(pattern: str) -> int:
    return pattern.count("+") + pattern.count("#")


def _key(pattern: str, topic: str) -> str:
    """The levels of the topic that the wildcards stand for."""
    wanted, levels = pattern.split("/"), topic.split("/")
    key = [level for want, level in zip(wanted, levels, strict=False) if want == "+"]
    return "/".join(key + (levels[len(wanted) - 1 :] if wanted[-1] == "#" else []))
