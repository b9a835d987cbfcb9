"""Publishes one declared payload to one declared topic. Never retained, never queued."""

import json
import math
import re
import threading
import time
from datetime import timedelta
from typing import Annotated, Any

from msgspec import Meta

from actuators import keys
from actuators.base import ActionSettings, Arguments, Context, Outcome, Refused, Status
from actuators.declared import MAX_OPTIONS, fill, spell
from plumbing.fields import pick
from plumbing.states import is_same_state
from plumbing.tools import Schema, schema
from state.records import Preview

Payload = str | bool | int | float

PLACEHOLDER = re.compile(r'"\{payload\}"|\{payload\}')
NO_BROKER = "there is no [mqtt] table"


class MqttActionSettings(ActionSettings, kw_only=True, frozen=True):
    topic: str
    payloads: tuple[Payload, ...] = ()
    range: tuple[int | float, int | float] | None = None
    template: str | None = None
    state_topic: str | None = None
    state_field: str | None = None
    undo: Payload | None = None
    max_per_hour: Annotated[int, Meta(ge=1)] | None = None
    timeout: timedelta = timedelta(seconds=10)

    def __post_init__(self) -> None:
        for key, topic in (("topic", self.topic), ("state_topic", self.state_topic)):
            if topic is not None and not re.fullmatch(r"[^+#\0]{1,16000}", topic):
                raise ValueError(f"{key}: must be one exact topic, without + or #")
        if bool(self.payloads) == bool(self.range):
            raise ValueError("payloads: give either `payloads` or `range`")
        if self.range and not -math.inf < self.range[0] <= self.range[1] < math.inf:
            raise ValueError("range: must be [lowest, highest]")
        if self.state_field and not self.state_topic:
            raise ValueError("state_field: needs a `state_topic`")
        if keys.is_in([self.state_topic or ""]) and not keys.is_in([self.topic, self.template or ""]):
            raise ValueError("state_topic: has {key}, so `topic` or `template` needs it too")
        if self.state_topic == self.topic:
            raise ValueError("state_topic: must differ from `topic`, or the command would confirm itself")
        if self.template is not None:
            try:
                json.loads(self.message("x"))
            except ValueError:
                raise ValueError("template: must be JSON, with {payload} as a whole value") from None
            if not PLACEHOLDER.search(self.template):
                raise ValueError("template: must contain {payload}")

    def message(self, payload: Payload, key: str | None = None) -> str:
        if self.template is None:
            return spell(payload)
        template = fill(self.template, {}, lambda text: json.dumps(text)[1:-1], key)
        return PLACEHOLDER.sub(lambda _: json.dumps(payload), template)


class MqttActuator(keys.KeyedActuator):
    Settings = MqttActionSettings
    settings: MqttActionSettings
    does = "Send a command to a device."
    needs_broker = True
    previews_at_once = True

    def __init__(self, settings: MqttActionSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.can_undo = self.undo_if_useless = settings.undo is not None
        self.takes_key = keys.is_in([settings.topic, settings.template or ""])
        self._listed = {spell(payload): payload for payload in settings.payloads}
        self._whole = all(isinstance(end, int) for end in settings.range or ())

    def parameters(self) -> Schema:
        if not self.settings.range:
            return schema({"payload": list(self._listed)})
        lowest, highest = self.settings.range
        kind = "integer" if self._whole else "number"
        return schema({"payload": {"type": kind, "minimum": lowest, "maximum": highest}})

    def options(self) -> list[Arguments] | None:
        allowed: list[Payload] = list(self._listed)
        if self.settings.range and self._whole:
            lowest, highest = map(int, self.settings.range)
            allowed = list(range(lowest, highest + 1)[: MAX_OPTIONS + 1])
        if not 0 < len(allowed) <= MAX_OPTIONS:
            return None
        undo = None if self.settings.undo is None else spell(self.settings.undo)
        return [{"payload": payload} for payload in allowed if spell(payload) != undo]

    def reach(self) -> set[str]:
        settings = self.settings
        allowed = [*settings.payloads, *([] if settings.undo is None else [settings.undo])]
        if settings.range:
            lowest, highest = settings.range
            # Listed one by one where that is practical, so that a narrower range adds no member.
            countable = self._whole and highest - lowest <= 1000
            allowed += range(int(lowest), int(highest) + 1) if countable else [f"{lowest} to {highest}"]
        return {f"publish {settings.message(payload)} to {settings.topic}" for payload in allowed}

    def unavailable(self) -> str:
        return self.context.broker.problem if self.context.broker else NO_BROKER

    def preview_with(self, arguments: Arguments, key: str | None) -> Preview:
        if set(arguments) != {"payload"}:
            raise Refused("give exactly one argument, `payload`")
        payload = self._allowed(arguments["payload"])
        if key:
            keys.checked(key, r"[^+#${}][^+#{}]*", "a topic")
        topic, message = fill(self.settings.topic, {}, key=key), self.settings.message(payload, key)
        is_shared = key and topic == self.settings.topic  # one topic serves many devices
        return Preview(
            arguments={"payload": payload if self.settings.range else spell(payload)},
            targets=(f"topic:{topic} for {key}" if is_shared else f"topic:{topic}",),
            summary=f"publish {message} to {topic}",
            result=message,
        )

    def apply(self, preview: Preview, why: str) -> Outcome:
        return self._publish(self._allowed(preview.arguments["payload"]), preview.plan.get("key"))

    def undo(self, preview: Preview, receipt: dict[str, Any], why: str) -> Outcome:
        if self.settings.undo is None:
            return super().undo(preview, receipt, why)
        return self._publish(self.settings.undo, preview.plan.get("key"))

    def _allowed(self, given: object) -> Payload:
        text = spell(given) if isinstance(given, Payload) else None
        if not self.settings.range:
            if text is None or text not in self._listed:
                raise Refused(f"payload must be one of: {', '.join(self._listed)}")
            return self._listed[text]
        lowest, highest = self.settings.range
        number = _number(text or "")
        if number is None or not lowest <= number <= highest or (self._whole and not number.is_integer()):
            raise Refused(f"payload must be a {'whole ' * self._whole}number from {lowest} to {highest}")
        return int(number) if number.is_integer() else number

    def _publish(self, payload: Payload, key: str | None) -> Outcome:
        settings, broker = self.settings, self.context.broker
        if broker is None:
            return Outcome(Status.LASTING, NO_BROKER)
        topic, state_topic = (
            fill(each or "", {}, key=key) for each in (settings.topic, settings.state_topic)
        )
        message, timeout = settings.message(payload, key), self.timeout
        deadline, confirmed = time.monotonic() + timeout, threading.Event()

        def hear(_topic: str, state: bytes, retained: bool) -> None:
            if not retained and self._confirms(state, payload):
                confirmed.set()

        cancel = broker.subscribe(state_topic, hear) if state_topic else None
        try:
            broker.publish(topic, message, timeout)
            done = f"published {message} to {topic}"
            if not cancel:
                return Outcome(Status.SUCCESS, done)
            if confirmed.wait(deadline - time.monotonic()):
                return Outcome(Status.SUCCESS, f"{done}, and {state_topic} confirmed it")
            return Outcome(Status.UNKNOWN, f"{done}, but {state_topic} did not confirm it in time")
        except ConnectionError as error:
            return Outcome(Status.PASSING, f"nothing was sent: {error}")
        except PermissionError as error:
            return Outcome(Status.LASTING, str(error))
        except TimeoutError as error:
            return Outcome(Status.UNKNOWN, f"{error}, so it may or may not have arrived")
        finally:
            if cancel:
                cancel()

    def _confirms(self, message: bytes, payload: Payload) -> bool:
        state = message.decode("utf-8-sig", errors="replace").strip(" \t\r\n\0")
        if field := self.settings.state_field:
            try:
                state = pick(json.loads(state), field)
            except (ValueError, KeyError, RecursionError):
                return False
        return is_same_state(state, payload)


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
