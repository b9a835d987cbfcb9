"""A value that a device publishes over MQTT; with wildcards, one for each device."""

import math
import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import msgspec

from sensors.base import Context, Reading, Report, Value
from sensors.keyed import is_keyed, read_values
from sensors.mqtt.listening import ListeningSensor, Receiver
from sensors.mqtt.memory import Heard, KnownDevices
from sensors.mqtt.settings import MqttSensorSettings
from sensors.mqtt.topics import key_of, topic_of, wildcards
from sensors.values import MissingField, Unreadable, holds_position, names_position, read_value

MOST_DEVICES = 10_000
MOST_ALARMED = 1000  # devices past that limit, which are followed because they meet a rule
LARGEST_PAYLOAD = 256 * 1024
SHORTEST_WAIT, LONGEST_WAIT = 0.25, 5  # seconds, for a value that changes nothing to be shown
ALIVE_WORDS = (True, "online", "on", "alive", "connected", "ready")
# What a wildcard catches that is no device's state: commands, and Zigbee2MQTT's and Guardian's own topics.
NOT_A_DEVICE = re.compile(
    r"/(set|get)(/|$)|^zigbee2mqtt[^/]*/(bridge(/|$)|.*/availability$)"
    r"|^guardian/[^/]+/(status|availability|report|inbox)$|/sensor/guardian_[^/]+/[^/]+/config$"
)


class MqttSensor(ListeningSensor):
    Settings = MqttSensorSettings
    settings: MqttSensorSettings

    def __init__(self, settings: MqttSensorSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._has_wildcards = wildcards(settings.topic) > 0
        self._is_keyed = is_keyed(settings.field, settings.key_field)
        self._several = self._has_wildcards or self._is_keyed
        self._source = settings.topic, settings.field and " by ".join([settings.field, *settings.key_field])
        self._mask = lru_cache(1000)(context.mask)  # the same keys come again and again
        self._alive_each = wildcards(settings.alive or "") > 0
        self._stale_after = settings.stale_after.total_seconds()
        self._heard: dict[str, Heard] = {}  # by place: the topic, and a NUL and the member if there is one
        self._deaf_since = 0.0  # when it last stopped listening
        self._is_connected = False
        self._forgotten: list[str] = []  # topics that only a live message brings back
        self._gone: list[str] = []  # keys
        memory = msgspec.convert(context.cursor, KnownDevices | None)
        if memory and memory.source == self._source:
            self._heard, self._deaf_since, self._forgotten = memory.heard, memory.until, memory.forgotten
        elif memory:
            self._gone = [heard.key for heard in memory.heard.values()]
        self._places: dict[str, set[str]] = {}  # by topic
        for place in self._heard:
            self._places.setdefault(place.partition("\0")[0], set()).add(place)
        self._changed: set[str] = set()
        self._turned_away = ""  # a device, for as long as there is no room
        for place in [place for place, heard in self._heard.items() if not self._is_wanted(heard.key)]:
            self._forget(place)
        self._changed = set(self._heard)
        self._alive: dict[str, bool] = {}  # by key
        self._unmatched: Unreadable | None = None
        self._said_nothing_heard = False
        self._gathers_for = 0.0  # seconds; while it is not 0, a poll is coming anyway
        self._last_poll = -math.inf, 0  # its time, and how many messages had come
        self._messages = self._superseded = self._dropped = 0

    def receivers(self) -> list[tuple[str, Receiver]]:
        alive = [(self.settings.alive, self._receive_alive)] if self.settings.alive else []
        return [*alive, (self.settings.topic, self._receive)]

    def connection_changed(self) -> None:
        if self._is_connected:
            self._deaf_since, self._is_connected = self.context.now(), False
        for place, heard in self._heard.items():
            heard.is_live = False
            if self.settings.alive and not heard.is_remembered:  # a missed change would never be sent again
                self._replace(place, heard, None, "no message since the connection to the broker dropped")
        self._alive.clear()

    def report(self) -> Report:
        readings = [self._reading(self._heard[place]) for place in self._changed]
        cursor = self._memory if self._heard or self._gone else None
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
        problem = self._turned_away and (
            f"it follows at most {MOST_DEVICES:,} devices, and there are more, such as {self._turned_away}; "
            "split `topic` among several sensors"
        )
        return Report(
            readings, gone, cursor=cursor, counters=counters, problem=problem, again_in=self._pace()
        )

    def _pace(self) -> float | None:
        """While messages come thick and fast, those that change nothing are gathered for one later poll."""
        now, wait = self.context.now(), min(SHORTEST_WAIT + len(self._heard) / 2000, LONGEST_WAIT)
        polled_at, messages = self._last_poll
        is_busy = 0 < now - polled_at < wait * (self._messages - messages)
        self._gathers_for, self._last_poll = wait * is_busy, (now, self._messages)
        return self._gathers_for or None

    def forget(self, key: str) -> bool:
        with self.lock:
            place = next((place for place, heard in self._heard.items() if heard.key == key), None)
            if place is None or not self._several:
                return False
            self._forget(place)
            self._forgotten = [*self._forgotten, place][-MOST_DEVICES:]
            self.wake()
            return True

    def _memory(self) -> Any:
        with self.lock:
            now = self.context.now()
            heard = {place: self._to_keep(each, now) for place, each in self._heard.items()}
            until = now if self._is_connected else self._deaf_since
            return KnownDevices(self._source, until, heard, self._forgotten)

    def _to_keep(self, heard: Heard, now: float) -> Heard:
        reading = self._reading(heard)
        if reading.private or any(self._holds_secret(each) for each in (heard.value, heard.replayed)):
            cause = "no message since Guardian started"
            return Heard(
                heard.key, heard.private, None, cause, heard.at, is_remembered=True, member=heard.member
            )
        kept = msgspec.structs.replace(heard, is_live=False, is_remembered=True)
        if reading.fresh_for == math.inf:  # vouched for until now
            kept.at, kept.is_ageless = now, False
        return kept

    def _holds_secret(self, value: Value | None) -> bool:
        return isinstance(value, str) and self.context.mask(value) != value

    def _receive(self, topic: str, payload: bytes, retained: bool) -> None:
        with self.lock:
            self._messages += 1
            self._is_connected = True
            if not self._gathers_for:
                self.wake()
            is_known = topic in self._places
            if not is_known and self._has_wildcards and self._is_no_device(topic):
                return
            if self._has_wildcards and not payload:  # how MQTT says that a topic is no more
                for place in list(self._places.get(topic, ())):
                    self._forget(place)
                    self.wake()
                return
            try:
                found = self._read(payload)
            except Unreadable as error:
                # On a shared topic, nothing says whose message it was.
                is_nobodys = self._is_keyed and not (is_known and "*" in str(self.settings.field))
                if (
                    isinstance(error, MissingField)
                    or is_nobodys
                    or (not is_known and self._is_other_matter(payload))
                ):
                    self._unmatched = None if self._heard else error
                    return
                found = (
                    {self._heard[place].member: error for place in self._places[topic]}
                    if is_known
                    else {"": error}
                )
            for member, value in found.items():
                self._take(topic, member, value, retained)

    def _read(self, payload: bytes) -> dict[str, Value | Unreadable]:
        """By member. Raises Unreadable."""
        if len(payload) > LARGEST_PAYLOAD:
            raise Unreadable(f"it is larger than {LARGEST_PAYLOAD // 1024} KiB")
        if self._is_keyed:
            return read_values(payload, self.settings.field or "", self.settings.key_field, self._mask)
        return {"": read_value(payload, self.settings.field, self.context.mask)}

    def _take(self, topic: str, member: str, found: Value | Unreadable, retained: bool) -> None:
        place = f"{topic}\0{member}" if member else topic
        value = None if isinstance(found, Unreadable) else found
        cause = f"the message on {topic} cannot be read: {found}" if value is None else ""
        heard = self._heard.get(place)
        if heard is None and retained and place in self._forgotten:
            return
        if (heard := heard or self._admit(place, value)) is None:
            return
        if self._gathers_for and (retained or not self._can_wait(place, heard, value)):
            self.wake()
        if retained:
            self._take_retained(place, heard, value, cause)
        else:
            self._replace(place, heard, value, cause)
            heard.at, heard.is_ageless, heard.is_live = self.context.now(), False, True

    def _can_wait(self, place: str, heard: Heard, value: Value | None) -> bool:
        """Whether no rule could tell the new value from the last, which stays fresh until the next poll."""
        meets, name, unit = self.context.meets, self.context.name, self.settings.unit
        is_fresh = heard.is_live and self.context.now() + 2 * self._gathers_for < heard.at + self._stale_after
        is_alike = None not in (value, heard.value) and meets(name, value, unit) == meets(
            name, heard.value, unit
        )
        return is_fresh and is_alike and place not in self._changed

    def _take_retained(self, place: str, heard: Heard, value: Value | None, cause: str) -> None:
        """Any new subscription replays these. Only one that was sent while nobody listened is news."""
        # One that was replayed before may be older than the last live message, or may have been sent anew.
        is_ageless, heard.replayed = heard.value is None or value == heard.replayed, value
        if heard.value is None or not (heard.is_live or value == heard.value):
            self._replace(place, heard, value, cause)
            heard.at, heard.is_ageless = self.context.now() if is_ageless else self._deaf_since, is_ageless
        elif heard.is_remembered and value == heard.value:
            heard.is_remembered = False
            self._changed.add(place)

    def _replace(self, place: str, heard: Heard, value: Value | None, cause: str) -> None:
        if place in self._changed:
            self._superseded += 1
            if value != heard.value:
                self.keep_if_it_matters(self._reading(heard), value)
        heard.value, heard.cause, heard.is_remembered = value, cause, False
        self._changed.add(place)

    def _receive_alive(self, topic: str, payload: bytes, _retained: bool) -> None:
        try:
            word = read_value(payload[:LARGEST_PAYLOAD], "state" if payload.startswith(b"{") else None)
        except Unreadable:
            word = False
        alive = (word.lower() if isinstance(word, str) else word) in ALIVE_WORDS
        key = key_of(self.settings.alive or "", topic)
        with self.lock:
            if key not in self._alive and len(self._alive) >= 2 * MOST_DEVICES:
                self._dropped += 1
            elif self._alive.get(key) != alive:
                topics = [topic_of(self.settings.topic, key)] if key else list(self._places)
                for each in (place for topic in topics for place in self._places.get(topic, ())):
                    if each in self._changed and not alive:  # its last word before it went offline
                        self.keep_if_it_matters(self._reading(self._heard[each]), None)
                    self._changed.add(each)
                self._alive[key] = alive
            self.wake()

    def _is_no_device(self, topic: str) -> bool:
        return bool(NOT_A_DEVICE.search(topic)) and not NOT_A_DEVICE.search(self.settings.topic)

    def _is_other_matter(self, payload: bytes) -> bool:
        """A wildcard also catches a device's other topics, such as the bare `single` of a button."""
        return (
            self._has_wildcards
            and bool(self.settings.field)
            and not payload.lstrip().startswith((b"{", b"["))
        )

    def _is_wanted(self, key: str) -> bool:
        return not self.settings.only or any(fnmatchcase(key, glob) for glob in self.settings.only)

    def _admit(self, place: str, value: Value | None) -> Heard | None:
        topic, _, member = place.partition("\0")
        device = key_of(self.settings.topic, topic)
        if not self._is_wanted(key := f"{device}/{member}" if device and member else device or member):
            return None
        if len(self._heard) >= MOST_DEVICES:
            is_alarmed = any(self.context.meets(self.context.name, value, self.settings.unit))
            if not is_alarmed or len(self._heard) >= MOST_DEVICES + MOST_ALARMED:
                self._turned_away, self._dropped = member or topic, self._dropped + 1
                return None
        names = [self.settings.field or topic, *[member] * bool(member)]
        private = names_position(self.context.name, *names) or any(map(self.context.is_secret, names))
        self._heard[place] = Heard(key, private, member=member)
        self._places.setdefault(topic, set()).add(place)
        return self._heard[place]

    def _forget(self, place: str) -> None:
        heard, topic = self._heard.pop(place), place.partition("\0")[0]
        if place in self._changed:
            self.keep_if_it_matters(self._reading(heard), None)
        self._changed.discard(place)
        self._places[topic].remove(place)
        if not self._places[topic]:
            del self._places[topic]
        self._gone.append(heard.key)
        self._turned_away = ""

    def _reading(self, heard: Heard) -> Reading:
        is_alive, cause = self._alive.get(heard.device if self._alive_each else ""), heard.cause
        is_vouched_for = is_alive and not heard.is_remembered
        if is_alive is False:
            cause = f"{self.settings.alive} says that the device is offline"
        elif heard.is_ageless and not is_vouched_for and not cause:
            cause = "only a retained message has come, and its age is not known; `alive` can vouch for it"
        return Reading(
            self.context.name,
            None if cause else heard.value,
            heard.at,
            math.inf if is_vouched_for else self._stale_after,
            key=heard.key,
            unit=self.settings.unit,
            detail=cause,
            private=heard.private or holds_position(heard.value),
        )
