"""Whether a rule holds. No I/O: readings and the time are passed in."""

import math
from datetime import datetime, tzinfo
from enum import Enum, auto
from fnmatch import fnmatchcase

from guardian.config import Condition, Rule
from guardian.views import label, show
from sensors.base import Reading, Value

_TRUTH = {
    **dict.fromkeys(("true", "on", "yes", "up"), True),
    **dict.fromkeys(("false", "off", "no", "down"), False),
}


class Verdict(Enum):
    HOLDS = auto()
    BETWEEN = auto()  # back under the threshold, and not yet at the clear level
    CLEAR = auto()
    LIFTED = auto()  # `when` or `during` no longer applies
    UNKNOWN = auto()


class Board:
    """The latest readings."""

    def __init__(self, zone: tzinfo | None) -> None:
        self.readings: dict[str, dict[str, Reading]] = {}
        self.intervals: dict[tuple[str, str], float] = {}  # between the last two reports
        self.floor = -math.inf  # evidence from before a sleep or a clock jump does not count
        self._zone = zone

    def put(self, reading: Reading) -> None:
        by_key = self.readings.setdefault(reading.name, {})
        if (last := by_key.get(reading.key)) and last.value is not None and self.floor < last.at < reading.at:
            self.intervals[reading.name, reading.key] = min(reading.at - last.at, reading.fresh_for)
        by_key[reading.key] = reading

    def remove(self, name: str, key: str) -> None:
        self.readings.get(name, {}).pop(key, None)
        self.intervals.pop((name, key), None)

    def get(self, name: str, key: str) -> Reading | None:
        return self.readings.get(name, {}).get(key)

    def matching(self, condition: Condition) -> list[Reading]:
        found = self.readings.get(condition.watch, {}).values()
        return [each for each in found if not condition.key or fnmatchcase(each.key, condition.key)]

    def value(self, reading: Reading, now: float) -> Value | None:
        if reading.fresh_for == math.inf or self.floor <= reading.at > now - reading.fresh_for:
            return reading.value
        return None

    def judge(self, rule: Rule, reading: Reading, now: float, wall: float) -> Verdict:
        value = self.value(reading, now)
        holds = test(rule, value)
        if holds is False and is_clear(rule, value):
            return Verdict.CLEAR
        applies = self.applies(rule, reading.key, now, wall)
        if applies is False:
            return Verdict.LIFTED
        if holds is None or applies is None:
            return Verdict.UNKNOWN
        return Verdict.HOLDS if holds else Verdict.BETWEEN

    def applies(self, rule: Rule, key: str, now: float, wall: float) -> bool | None:
        if rule.during:
            local, (start, end) = datetime.fromtimestamp(wall, self._zone), rule.minutes
            if (local.hour * 60 + local.minute - start) % 1440 >= ((end - start) % 1440 or 1440):
                return False
        answers = [self._holds(condition, key, now) for condition in rule.when]
        return False if False in answers else None if None in answers else True

    def _holds(self, condition: Condition, key: str, now: float) -> bool | None:
        """On the same device if there is such a reading, or else on any."""
        readings = self.matching(condition)
        readings = [each for each in readings if each.key == key] or readings
        answers = [test(condition, self.value(each, now)) for each in readings]
        return True if True in answers else None if None in answers or not answers else False

    def is_clear_since(self, rule: Rule, since: float, now: float, wall: float) -> bool | None:
        """Whether a rule is clear everywhere, on readings taken after `since`; None if that is not known."""
        verdicts = {
            self.judge(rule, each, now, wall) if each.at >= since or each.fresh_for == math.inf else None
            for each in self.matching(rule)
        }
        if verdicts & {Verdict.HOLDS, Verdict.BETWEEN}:
            return False
        return True if verdicts and verdicts <= {Verdict.CLEAR, Verdict.LIFTED} else None


def test(condition: Condition, value: Value | None) -> bool | None:
    if value is None:
        return None
    if condition.above is not None:
        return None if isinstance(value, str) else value > condition.above
    if condition.below is not None:
        return None if isinstance(value, str) else value < condition.below
    if condition.equals is not None:
        return _spelled_alike(value) == _spelled_alike(condition.equals)
    if condition.not_equals is not None:
        return _spelled_alike(value) != _spelled_alike(condition.not_equals)
    return bool(value)


def is_clear(rule: Rule, value: Value | None) -> bool:
    """For a value at which the rule does not hold."""
    if rule.clear in (None, rule.above, rule.below) or not isinstance(value, float | int):
        return True
    assert rule.clear is not None
    return value < rule.clear if rule.above is not None else value > rule.clear


def _spelled_alike(value: Value) -> Value:
    """Devices say ON, on, true and 1 for the same thing."""
    if not isinstance(value, str):
        return value
    word = value.strip().casefold()
    try:
        return _TRUTH[word] if word in _TRUTH else float(word)
    except ValueError:
        return word


def describe(rule: Rule, reading: Reading) -> str:
    """An incident's title."""
    if not rule.tests:
        return f"{reading.name}: {reading.key or 'it'} is broken"
    if reading.private:
        return f"{label(reading.name, reading.key)} meets the rule's condition"
    said = f"{label(reading.name, reading.key)} is {show(reading.value, reading.unit)}"
    if rule.above is not None:
        return f"{said}, above {show(rule.above)}"
    return said if rule.below is None else f"{said}, below {show(rule.below)}"
