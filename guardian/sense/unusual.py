"""Learns how far a number has ever gone, and says when it goes clearly further. No I/O.

Records are kept for the number itself and for its averages, since a level that would be ordinary for a
moment can be unheard of for an hour.
"""

import math

from msgspec import Struct

from state.history import HOUR, MINUTE

SPANS = {0: "", 15 * MINUTE: "a quarter of an hour", HOUR: "an hour", 4 * HOUR: "four hours"}
MARGIN = 0.5  # of the way from the mean to a record, which is how far past it a number must go
LEAST_MARGIN = 0.01  # of the mean, for a number that has hardly ever moved
LEAST_READINGS = 20
BACK_FOR = 5 * MINUTE
TURN = 6 * HOUR  # a record counts after one or two turns, or else a slow climb would raise its own bar

Range = tuple[float, float]
_EMPTY: Range = (1e308, -1e308)  # JSON has no infinity


class Excess(Struct, frozen=True, array_like=True):
    is_high: bool
    span: int  # of the average
    level: float
    record: float


class Track(Struct, array_like=True):
    """One average."""

    span: int
    level: float = 0
    known: Range = _EMPTY
    last_turn: Range = _EMPTY
    this_turn: Range = _EMPTY

    def turn(self) -> None:
        self.known = min(self.known[0], self.last_turn[0]), max(self.known[1], self.last_turn[1])
        self.last_turn, self.this_turn = self.this_turn, _EMPTY


class Usual(Struct, array_like=True):
    """All that is remembered of one reading. Its size does not grow."""

    tracks: list[Track]
    at: float = -1e308  # of the last reading
    count: int = 0
    age: float = 0  # for how long readings have come
    mean: float = 0
    turned_at: float = 0  # this and the times below are ages
    excess: Excess | None = None
    excess_since: float = 0
    beyond_at: float = 0

    @classmethod
    def new(cls) -> "Usual":
        return cls([Track(span) for span in SPANS])

    def is_learning(self, learn_for: float) -> bool:
        return self.age < learn_for or self.count <= LEAST_READINGS

    def add(self, value: float, at: float, learn_for: float, hold: float = 0) -> None:
        """An excess that has lasted for `hold` was an alarm, so it is no news a second time."""
        # A long silence teaches nothing, and the reading after it is not an average.
        passed = min(at - self.at, max(10 * MINUTE, 3 * self.age / self.count)) if self.count else 0
        self.at, self.count, self.age = at, self.count + 1, self.age + passed
        share = passed / self.age if self.age else 1
        self.mean += share * (value - self.mean)
        for track in self.tracks:
            weight = max(share, -math.expm1(-passed / track.span)) if track.span else 1
            track.level += weight * (value - track.level)
        is_learning = self.is_learning(learn_for)
        before, self.excess = self.excess, None if is_learning else self._find_excess(value)
        if self.excess and not before:
            self.excess_since = self.age
        for track in self.tracks:
            if self.age >= min(track.span, learn_for / 2):
                track.this_turn = min(track.this_turn[0], track.level), max(track.this_turn[1], track.level)
        was_alarm = before and not self.excess and self.age - passed - self.excess_since >= hold
        for _ in range(2 if is_learning or was_alarm else int(self.age >= self.turned_at + TURN)):
            self.turned_at = self.age
            for track in self.tracks:
                track.turn()

    def _find_excess(self, value: float) -> Excess | None:
        for track in self.tracks:
            for sign, record in zip((-1, 1), track.known, strict=True):
                margin = max(MARGIN * abs(record - self.mean), LEAST_MARGIN * abs(self.mean))
                goes_on = self.excess and (self.excess.span, self.excess.is_high) == (track.span, sign > 0)
                if sign * (track.level - record) <= (0 if goes_on else margin):
                    continue
                # An average lags, and must neither raise nor keep up an alarm once the number has come back.
                if sign * (value - record) > 0 and (goes_on or not self.excess):
                    self.beyond_at = self.age
                elif not goes_on or self.age > self.beyond_at + BACK_FOR:
                    continue
                return Excess(sign > 0, track.span, track.level, record)
        return None
