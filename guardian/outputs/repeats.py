"""Says again what stays wrong: less and less often, and at once when it gets worse."""

import math

from msgspec import Struct

from guardian.config.tables import Config, Rule
from guardian.core.pulse import Pulse
from guardian.outputs import severity
from guardian.sense.rules import number
from plumbing.words import show, span
from state.history import DAY, HOUR
from state.live import Shown, Snapshot
from state.records import NEEDS_PERSON, Case, Evidence

FACT = "repeats"
# The first wait and the longest. Each is twice the one before.
WAITS = {"critical": (HOUR, DAY), "warning": (4 * HOUR, 7 * DAY), "info": (DAY, 7 * DAY)}
STILL_LOGGED = 600  # seconds since a log's last such line, within which its fault is taken to go on


class Told(Struct, frozen=True):
    at: float
    times: int = 0
    value: float | None = None  # the worst that the owner has heard of


class Repeats:
    def __init__(self, config: Config, pulse: Pulse) -> None:
        self._config, self._pulse, self._book = config, pulse, pulse.book
        self._told: dict[str, Told] = self._book.store.get(FACT, dict[str, Told], {})
        self._snapshot: Snapshot | None = None

    def attend(self) -> float:
        """It looks whenever the readings have been shown anew, which is at least once a minute."""
        book, rules, snapshot = self._book, self._config.file.rule, self._pulse.snapshot
        if snapshot is self._snapshot or book.stall:
            return math.inf
        self._snapshot = snapshot
        cases = [case for case in book.incidents() if case.rule in rules and not case.closed]
        wanted = {(rules[case.rule].watch, case.key) for case in cases}
        readings = (
            {at: each for each in snapshot.readings if (at := (each.name, each.key)) in wanted}
            if cases
            else {}
        )
        told = {case.id: self._look(case, readings.get((rules[case.rule].watch, case.key))) for case in cases}
        if told != self._told:
            is_news = any(self._told.get(id, each) != each for id, each in told.items())
            self._told = told
            if is_news or any(each.value is not None for each in told.values()):  # the rest needs no write
                book.batch.put(FACT, told)
        return math.inf

    def _look(self, case: Case, reading: Shown | None) -> Told:
        book, rule = self._book, self._config.file.rule[case.rule]
        has_level = rule.above is not None or rule.below is not None
        value = number(reading.value, reading.unit) if has_level and reading else None
        told = self._told.get(case.id) or Told(case.opened_at)
        if told.value is None and value is not None:
            told = Told(told.at, told.times, value)
        if case.joined_to or case.untold or case.silenced or not self._is_still_true(case, rule, value):
            return told
        if (
            reading
            and value is not None
            and told.value is not None
            and _is_worse(rule, told.value, value, reading.unit)
        ):
            text = f"it has got worse, from {show(told.value, reading.unit)} to {show(value, reading.unit)}"
            book.record("worsened", text, case, book.current(case))
            return Told(book.now, told.times, value)
        first, longest = WAITS[severity.of_rule(self._config, case.rule)]
        # A symptom that outlives its cause opens anew.
        is_due = book.now >= max(told.at, case.opened_at) + min(first * 2 ** min(told.times, 20), longest)
        if is_due and case.state not in NEEDS_PERSON:  # those have their reminders
            book.record("repeated", f"it is still so after {span(book.now - case.opened_at)}", case)
            return Told(book.now, told.times + 1, told.value)
        return told

    def _is_still_true(self, case: Case, rule: Rule, value: float | None) -> bool:
        if case.rests_on != Evidence.READING:
            return self._book.now < case.seen_at + STILL_LOGGED
        return self._book.now < (case.stale_at or 0) and (value is None or _excess(rule, value) > 0)


def _excess(rule: Rule, value: float) -> float:
    return value - rule.above if rule.above is not None else (rule.below or 0) - value


def _is_worse(rule: Rule, before: float, now: float, unit: str) -> bool:
    """By steps that make for a few messages however far it goes, and for none while it only wavers."""
    threshold = rule.above if rule.above is not None else rule.below or 0
    has_an_end = threshold > 0 if rule.above is None else unit == "%" and threshold < 100
    was, step = _excess(rule, before), _excess(rule, now) - _excess(rule, before)
    if not has_an_end:  # such as a temperature: twice as far past the threshold
        return step >= max(was, abs(threshold) / 10 or 1)
    # Such as days left, or a disk: half as much is left.
    room = _excess(rule, 0 if rule.above is None else 100)
    left = room - was
    return left > 0 and step >= min(max(left / 2, room / 10), left)
