"""Teaches each `unusual` rule its readings, and keeps what was learned across restarts."""

import math

from guardian.config.tables import Config, Rule
from guardian.core.book import Book
from guardian.sense.rules import Board, habit_name, is_for, number
from guardian.sense.unusual import Usual
from sensors.base import Reading
from state.history import DAY

FORGOTTEN_AFTER = 90 * DAY  # without a reading
LARGEST = 1e100  # past which sums could overflow


class Habits:
    def __init__(self, config: Config, book: Book, board: Board) -> None:
        self._book, self._all = book, board.habits
        self._rules: dict[str, list[Rule]] = {}  # by reading
        for rule in config.file.rule.values():
            if rule.unusual:
                self._rules.setdefault(rule.watch, []).append(rule)
        self._all |= book.store.get("usual", dict[str, Usual], {}) if self._rules else {}
        self._private: set[str] = set()  # whose numbers are never stored
        self._is_unsaved, self._saved_at = False, -math.inf

    def learn(self, reading: Reading) -> None:
        rules = [rule for rule in self._rules.get(reading.name, ()) if is_for(rule, reading)]
        if not rules or (value := number(reading.value, reading.unit)) is None or abs(value) > LARGEST:
            return
        if (name := habit_name(rules[0], reading.key)) not in self._all:
            self._all[name] = Usual.new()
        if reading.private:
            self._private.add(name)
        if reading.at > (usual := self._all[name]).at:
            learn_for, hold = min(rule.learn_for for rule in rules), max(rule.hold for rule in rules)
            usual.add(value, reading.at, learn_for.total_seconds(), hold.total_seconds())
            self._is_unsaved = True

    def save(self, is_last: bool) -> None:
        """The more there is, the more seldom: a crash loses only a little learning."""
        now = self._book.now
        if self._is_unsaved and (is_last or now >= self._saved_at + max(60, len(self._all))):
            self._is_unsaved, self._saved_at = False, now
            for name in [name for name, usual in self._all.items() if usual.at < now - FORGOTTEN_AFTER]:
                del self._all[name]
            kept = {name: usual for name, usual in self._all.items() if name not in self._private}
            self._book.batch.put("usual", kept)
