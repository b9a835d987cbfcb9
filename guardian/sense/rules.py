"""Whether a rule holds. No I/O: readings and the time are passed in."""

import math
from datetime import datetime, tzinfo
from enum import Enum, auto
from fnmatch import fnmatchcase

from guardian.config.tables import Condition, Rule
from guardian.sense.numbers import NotANumber, number_in
from plumbing.states import is_same_state
from plumbing.words import label, show
from sensors.base import Reading, Value

_NO_VALUE = ("unavailable", "unknown")  # as Home Assistant and others say it


class Verdict(Enum):
    HOLDS = auto()
    BETWEEN = auto()  # back under the threshold, and not yet at the clear level
    CLEAR = auto()
    LIFTED = auto()  # `when` or `during` no longer applies
    UNKNOWN = auto()
    GONE = auto()  # the sensor says that there is no such reading any more


class Board:
    """The latest readings."""

    def __init__(self, zone: tzinfo | None) -> None:
        self.readings: dict[str, dict[str, Reading]] = {}
        self.intervals: dict[tuple[str, str], float] = {}  # between the last two reports
        self.floor = -math.inf  # evidence from before a sleep or a clock jump does not count
        self._zone = zone
        self._any: dict[str, dict[Condition, tuple[float, bool | None]]] = {}  # by reading: when, and what
        self.asked_of_any: set[Condition] = set()  # those for which some device had no reading of its own

    def put(self, reading: Reading) -> None:
        by_key = self.readings.setdefault(reading.name, {})
        if (last := by_key.get(reading.key)) and last.value is not None and self.floor < last.at < reading.at:
            self.intervals[reading.name, reading.key] = min(reading.at - last.at, reading.fresh_for)
        by_key[reading.key] = reading
        self._any.pop(reading.name, None)

    def remove(self, name: str, key: str) -> None:
        self.readings.get(name, {}).pop(key, None)
        self.intervals.pop((name, key), None)
        self._any.pop(name, None)

    def get(self, name: str, key: str) -> Reading | None:
        return self.readings.get(name, {}).get(key)

    def matching(self, condition: Condition) -> list[Reading]:
        found = self.readings.get(condition.watch, {}).values()
        return [each for each in found if is_about(condition, each.key)]

    def value(self, reading: Reading, now: float) -> Value | None:
        if reading.fresh_for == math.inf or self.floor <= reading.at > now - reading.fresh_for:
            return reading.value
        return None

    def judge(self, rule: Rule, reading: Reading, now: float, wall: float) -> Verdict:
        value = self.value(reading, now)
        holds = test(rule, value, reading.unit)
        if holds is False and _is_clear(rule, number(value, reading.unit)):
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
        return self.allows(rule, key, now)

    def allows(self, rule: Rule, key: str, now: float) -> bool | None:
        """Whether all of `when` holds."""
        answers = [self._holds(condition, key, now) for condition in rule.when]
        return False if False in answers else None if None in answers else True

    def _holds(self, condition: Condition, key: str, now: float) -> bool | None:
        """On the same device if there is such a reading, or else on any."""
        if is_about(condition, key) and (own := self.get(condition.watch, key)):
            return test(condition, self.value(own, now), own.unit)
        self.asked_of_any.add(condition)
        known = self._any.setdefault(condition.watch, {})
        if condition not in known or known[condition][0] != now:
            answers = {test(condition, self.value(each, now), each.unit) for each in self.matching(condition)}
            known[condition] = now, True if True in answers else False if answers == {False} else None
        return known[condition][1]

    def worst_since(self, rule: Rule, since: float, now: float, wall: float) -> Verdict:
        """Of all that a rule watches, on readings taken after `since`."""
        verdicts = {
            self.judge(rule, each, now, wall)
            if each.at >= since or each.fresh_for == math.inf
            else Verdict.UNKNOWN
            for each in self.matching(rule)
        }
        worse = (Verdict.HOLDS, Verdict.BETWEEN, Verdict.UNKNOWN)
        return next(
            (each for each in worse if each in verdicts), Verdict.CLEAR if verdicts else Verdict.UNKNOWN
        )

    def is_clear_since(self, rule: Rule, since: float, now: float, wall: float) -> bool | None:
        """None if that is not known."""
        worst = self.worst_since(rule, since, now, wall)
        return None if worst == Verdict.UNKNOWN else worst == Verdict.CLEAR

    def level(self, rule: Rule, key: str, now: float) -> float | None:
        """How far a problem has gone: the higher, the worse."""
        reading = self.get(rule.watch, key)
        found = number(self.value(reading, now), reading.unit) if reading and not reading.private else None
        if found is None or (rule.above is None and rule.below is None):
            return None
        return found if rule.above is not None else -found


def is_about(condition: Condition, key: str) -> bool:
    return not condition.key or fnmatchcase(key, condition.key)


def number(value: Value | None, unit: str = "") -> float | None:
    try:
        return number_in(value, unit) if isinstance(value, str) else value
    except NotANumber:
        return None


def test(condition: Condition, value: Value | None, unit: str = "") -> bool | None:
    if value is None:
        return None
    if condition.above is not None:
        return None if (found := number(value, unit)) is None else found > condition.above
    if condition.below is not None:
        return None if (found := number(value, unit)) is None else found < condition.below
    if condition.equals is not None:
        is_equal = is_same_state(value, condition.equals)
        return None if not is_equal and str(value).strip().casefold() in _NO_VALUE else is_equal
    if condition.not_equals is not None:
        return not is_same_state(value, condition.not_equals)
    return bool(value)


def _is_clear(rule: Rule, value: float | None) -> bool:
    """For a value at which the rule does not hold."""
    if rule.clear is None or rule.clear in (rule.above, rule.below) or value is None:
        return True
    return value < rule.clear if rule.above is not None else value > rule.clear


def describe(rule: Rule, reading: Reading) -> str:
    """An incident's title."""
    if reading.title:
        return reading.title
    if not rule.tests:
        return f"{reading.name}: {reading.key or 'it'} is broken"
    if reading.private:
        return f"{label(reading.name, reading.key)} meets the rule's condition"
    said = f"{label(reading.name, reading.key)} is {show(reading.shown, reading.unit)}"
    if rule.above is not None:
        return f"{said}, above {show(rule.above)}"
    return said if rule.below is None else f"{said}, below {show(rule.below)}"
