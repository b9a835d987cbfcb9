"""Finds the few rules that a reading trips, without testing it against them all."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from contextlib import suppress

from guardian.config.tables import Condition, Rule
from guardian.sense.rules import is_about, test
from sensors.base import Reading, Value

MOST_REMEMBERED = 2000  # bands and texts for one set of conditions


class Bands:
    """The numbers between two neighbouring thresholds all meet the same conditions, so one is tested."""

    def __init__(self, conditions: Iterable[Condition]) -> None:
        self._conditions = list(conditions)
        levels = {0.0, 1.0}  # which stand for off and on
        for condition in self._conditions:
            for name in condition.tests:
                with suppress(ValueError):
                    levels.add(float(getattr(condition, name)))
        self._levels = sorted(filter(math.isfinite, levels))
        self._met: dict[object, tuple[bool | None, ...]] = {}

    def met(self, value: Value | None, unit: str) -> tuple[bool | None, ...]:
        """An answer for each condition. Safe from any thread."""
        if value is None or isinstance(value, str):
            band: object = value, unit
        else:
            band = bisect_left(self._levels, value) + bisect_right(self._levels, value)
        if (met := self._met.get(band)) is None:
            if len(self._met) >= MOST_REMEMBERED:
                self._met.clear()
            met = self._met[band] = tuple(test(each, value, unit) for each in self._conditions)
        return met


class Sieve:
    """For the rules that watch one reading name."""

    def __init__(self, rules: dict[str, Rule]) -> None:
        self._rules = rules
        self._of_key: dict[str, tuple[tuple[str, ...], Bands]] = {}
        self._of_names: dict[tuple[str, ...], tuple[tuple[str, ...], Bands]] = {}  # which many keys share

    def sift(self, key: str, reading: Reading | None) -> Iterable[tuple[str, bool | None]]:
        """Each rule that is about the key, and whether the value meets its test."""
        if key not in self._of_key:
            names = tuple(name for name, rule in self._rules.items() if is_about(rule, key))
            if names not in self._of_names:
                self._of_names[names] = names, Bands(self._rules[name] for name in names)
            self._of_key[key] = self._of_names[names]
        names, bands = self._of_key[key] if reading else self._of_key.pop(key)
        met = bands.met(reading.value, reading.unit) if reading else bands.met(None, "")
        return zip(names, met, strict=True)
