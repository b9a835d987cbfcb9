"""Gives each `absent_for` rule its reading: whether the line that it expects is on time, or late."""

import math
from collections.abc import Iterator

from guardian.config.shorthand import LATE, ON_TIME, sensor_of
from guardian.config.tables import Config, Rule
from guardian.core.book import Book
from guardian.sense.feeds import Feeds
from guardian.sense.incidents import FIRST_WORDS
from guardian.sense.rules import Board
from plumbing.words import span
from sensors.base import Reading, Report


class Absences:
    def __init__(self, config: Config, book: Book, feeds: Feeds, board: Board, edited: set[str]) -> None:
        self._book, self._feeds, self._board, self._started_at = book, feeds, board, book.now
        self._rules: dict[str, dict[str, Rule]] = {}  # by log
        self._saved: dict[str, float] = book.store.get("last_lines", dict[str, float], {})
        self._last: dict[str, float] = {}  # by rule: when its line last came, or else when it was written
        for name, rule in config.file.rule.items():
            if rule.absent_for:
                self._rules.setdefault(sensor_of(rule), {})[name] = rule
                self._last[name] = book.now if name in edited else self._saved.get(name, book.now)

    def readings(self, log: str, report: Report) -> Iterator[Reading]:
        """Only a report makes a line late, so one that is written but not yet read is never missed."""
        now = self._book.now
        for name, rule in self._rules.get(log, {}).items():
            assert rule.absent_for
            if any(finding.rule == name for finding in report.findings):
                self._last[name] = now
            due = self._last[name] + rule.absent_for.total_seconds()
            value = None if report.problem else ON_TIME if now < due else LATE
            is_catching_up = report.backlog or now < max(self._started_at, self._board.floor) + FIRST_WORDS
            if value == LATE and is_catching_up:
                value, due = None, now + 1
            if now < due:
                self._feeds.poll_by(self._feeds[log], due)
            last = self._board.get(rule.watch, "")
            if last is None or last.value != value or (name, "") in self._book.problems:
                expected = " or ".join(f'"{each}"' for each in rule.match) or "the expected fields"
                title = f"{log}: no line with {expected} has come for {span(now - self._last[name])}"
                yield Reading(rule.watch, value, now, math.inf, title=title, warming=value is None)

    def save(self) -> None:
        """With the logs' cursors, so that a crash loses neither or both."""
        if self._last != self._saved:
            self._saved = dict(self._last)
            self._book.batch.put("last_lines", self._saved)
