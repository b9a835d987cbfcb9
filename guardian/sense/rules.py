"""Whether a rule holds. No I/O: readings and the time are passed in."""

import math
import re
from collections.abc import Iterable
from datetime import datetime, tzinfo
from enum import Enum, auto
from fnmatch import fnmatchcase

from guardian.config.tables import Condition, Rule
from guardian.sense.deadlines import Deadlines
from guardian.sense.numbers import NotANumber, number_in
from guardian.sense.unusual import SPANS, Excess, Usual
from plumbing.states import is_same_state
from plumbing.words import label, show
from sensors.base import Reading, Value
from sensors.values import members

Place = tuple[str, str]  # a reading's name and key

_NO_VALUE = ("unavailable", "unknown")  # as Home Assistant and others say it


class Verdict(Enum):
    HOLDS = auto()
    BETWEEN = auto()  # back under the threshold, and not yet at the clear level
    CLEAR = auto()
    LIFTED = auto()  # `when` or `during` no longer applies
    UNKNOWN = auto()
    GONE = auto()  # the sensor says that there is no such reading any more


class Tally:
    """What a condition says of each key, so that one changed reading does not mean testing them all."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.unchecked = set(keys)
        self.keys: dict[bool | None, set[str]] = {True: set(), None: set(), False: set()}


class Board:
    """The latest readings."""

    def __init__(self, zone: tzinfo | None) -> None:
        self.readings: dict[str, dict[str, Reading]] = {}
        self.intervals: dict[Place, float] = {}  # between the last two reports
        self.tallies: dict[str, dict[Condition, Tally]] = {}  # by reading, for conditions asked of any key
        self.habits: dict[str, Usual] = {}  # by `habit_name`
        self._zone, self._floor = zone, -math.inf
        self._stale_at: Deadlines[Place] = Deadlines()
        self._followers: list[dict[Place, None]] = []

    @property
    def floor(self) -> float:
        """Evidence from before a sleep or a clock jump does not count."""
        return self._floor

    @floor.setter
    def floor(self, floor: float) -> None:
        self._floor = floor
        self.touch_all()

    def follow(self) -> dict[Place, None]:
        """Gains each reading that comes, changes, goes stale or goes, in order. Its taker empties it."""
        self._followers.append({})
        return self._followers[-1]

    def touch(self, name: str, key: str) -> None:
        for changed in self._followers:
            changed[name, key] = None
        for tally in self.tallies.get(name, {}).values():
            tally.unchecked.add(key)

    def touch_all(self) -> None:
        for name, by_key in self.readings.items():
            for key in by_key:
                self.touch(name, key)

    def age(self, now: float) -> None:
        for place in self._stale_at.take_due(now):
            self.touch(*place)

    def put(self, reading: Reading) -> None:
        by_key, place = self.readings.setdefault(reading.name, {}), (reading.name, reading.key)
        if (last := by_key.get(reading.key)) and last.value is not None and self.floor < last.at < reading.at:
            self.intervals[place] = min(reading.at - last.at, reading.fresh_for)
        by_key[reading.key] = reading
        self._stale_at.set(place, reading.at + reading.fresh_for)
        self.touch(*place)

    def remove(self, name: str, key: str) -> None:
        self.readings.get(name, {}).pop(key, None)
        self.intervals.pop((name, key), None)
        self._stale_at.set((name, key), math.inf)
        self.touch(name, key)

    def get(self, name: str, key: str) -> Reading | None:
        return self.readings.get(name, {}).get(key)

    def reading_for(self, condition: Condition, key: str) -> Reading | None:
        reading = self.get(condition.watch, key)
        return reading if reading and is_for(condition, reading) else None

    def matching(self, condition: Condition) -> list[Reading]:
        found = self.readings.get(condition.watch, {}).values()
        return [each for each in found if is_for(condition, each)]

    def value(self, reading: Reading, now: float) -> Value | None:
        if reading.fresh_for == math.inf or (
            self.floor <= reading.at and now < reading.at + reading.fresh_for
        ):
            return reading.value
        return None

    def meets(self, rule: Rule, reading: Reading, value: Value | None) -> bool | None:
        holds = test(rule, value, reading.unit)
        return bool(self.excess(rule, reading.key)) if holds and rule.unusual else holds

    def excess(self, rule: Rule, key: str) -> Excess | None:
        usual = self.habits.get(habit_name(rule, key)) if rule.unusual else None
        excess = usual.excess if usual and not usual.is_learning(rule.learn_for.total_seconds()) else None
        return excess if excess and rule.unusual in (True, "high" if excess.is_high else "low") else None

    def judge(self, rule: Rule, reading: Reading, now: float, wall: float) -> Verdict:
        value = self.value(reading, now)
        holds = self.meets(rule, reading, value)
        if holds is False and _is_clear(rule, number(value, reading.unit)):
            return Verdict.CLEAR
        applies = self.applies(rule, reading.key, now, wall)
        if applies is False:
            return Verdict.LIFTED
        if holds is None or applies is None:
            return Verdict.UNKNOWN
        return Verdict.HOLDS if holds else Verdict.BETWEEN

    def applies(self, rule: Rule, key: str, now: float, wall: float) -> bool | None:
        return self.is_in_hours(rule, wall) and self.allows(rule, key, now)

    def is_in_hours(self, rule: Rule, wall: float) -> bool:
        if not rule.during:
            return True
        local, (start, end) = datetime.fromtimestamp(wall, self._zone), rule.minutes
        return (local.hour * 60 + local.minute - start) % 1440 < ((end - start) % 1440 or 1440)

    def allows(self, rule: Rule, key: str, now: float) -> bool | None:
        """Whether all of `when` holds."""
        answers = [self._holds(condition, key, now) for condition in rule.when]
        return False if False in answers else None if None in answers else True

    def _holds(self, condition: Condition, key: str, now: float) -> bool | None:
        """On the same device if there is such a reading, or else on any."""
        if own := self.reading_for(condition, key):
            return test(condition, self.value(own, now), own.unit)
        return self.holds_of_any(condition, now)

    def holds_of_any(self, condition: Condition, now: float) -> bool | None:
        self.age(now)
        tallies = self.tallies.setdefault(condition.watch, {})
        if (tally := tallies.get(condition)) is None:
            tally = tallies[condition] = Tally(self.readings.get(condition.watch, ()))
        while tally.unchecked:
            key = tally.unchecked.pop()
            for keys in tally.keys.values():
                keys.discard(key)
            if reading := self.reading_for(condition, key):
                tally.keys[test(condition, self.value(reading, now), reading.unit)].add(key)
        return next((answer for answer, keys in tally.keys.items() if keys), None)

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


def is_for(condition: Condition, reading: Reading) -> bool:
    return is_about(condition, reading.key) if condition.key else not reading.needs_key


def habit_name(rule: Rule, key: str) -> str:
    """Rules on one reading share what it has done, so renaming or editing a rule loses no learning."""
    return f"{rule.watch} {key}"


def number(value: Value | None, unit: str = "") -> float | None:
    try:
        return number_in(value, unit) if isinstance(value, str) else value
    except NotANumber:
        return None


def test(condition: Condition, value: Value | None, unit: str = "") -> bool | None:
    """An `unusual` rule may hold for any number; only the board knows whether it does."""
    if value is None:
        return None
    if condition.above is not None:
        return None if (found := number(value, unit)) is None else found > condition.above
    if condition.below is not None:
        return None if (found := number(value, unit)) is None else found < condition.below
    if condition.contains is not None:
        return _contains(value, condition.contains)
    if condition.not_contains is not None:
        return None if (has := _contains(value, condition.not_contains)) is None else not has
    expected = condition.not_equals if condition.equals is None else condition.equals
    if expected is not None and members(value) is not None:
        return (
            None
            if (listed := members(expected)) is None
            else (members(value) == listed) == (condition.equals is not None)
        )
    if condition.equals is not None:
        is_equal = is_same_state(value, condition.equals)
        return None if not is_equal and str(value).strip().casefold() in _NO_VALUE else is_equal
    if condition.not_equals is not None:
        return not is_same_state(value, condition.not_equals)
    if isinstance(condition, Rule) and condition.unusual:
        return None if number(value, unit) is None else True
    return bool(value)


def _contains(value: Value, wanted: Value) -> bool | None:
    if (listed := members(value)) is not None:
        return any(is_same_state(member, wanted) for member in listed)
    if is_same_state(value, wanted):
        return True
    if not isinstance(value, str):
        return False
    return (
        None
        if value.strip().casefold() in _NO_VALUE
        else (wanted if isinstance(wanted, str) else show(wanted)).casefold() in value.casefold()
    )


def _is_clear(rule: Rule, value: float | None) -> bool:
    """For a value at which the rule does not hold."""
    if rule.clear is None or rule.clear in (rule.above, rule.below) or value is None:
        return True
    return value < rule.clear if rule.above is not None else value > rule.clear


def describe(rule: Rule, reading: Reading, excess: Excess | None = None) -> str:
    """What is wrong, as the sensor or the figures say it."""
    if reading.title:
        return reading.title
    if not rule.tests:
        return f"{reading.name}: {reading.key or 'it'} is broken"
    if reading.private:
        return f"{label(reading.name, reading.key)} meets the rule's condition"
    said = f"{label(reading.name, reading.key)} is {show(reading.shown, reading.unit)}"
    if excess:
        record = f"{'above' if excess.is_high else 'below'} {show(excess.record, reading.unit)}"
        if not excess.span:
            return f"{said}, and had never been {record}"
        average = f"its average over {SPANS[excess.span]} is {show(excess.level, reading.unit)}"
        return f"{said}; {average}, and had never been {record}"
    if rule.above is not None:
        return f"{said}, above {show(rule.above)}"
    return said if rule.below is None else f"{said}, below {show(rule.below)}"


def titled(rule: Rule, key: str, value: str) -> str:
    """The rule's own title, with its blanks filled. Empty if it has none."""
    return re.sub(r"\{(key|value)\}", lambda blank: key if blank[1] == "key" else value, rule.title)
