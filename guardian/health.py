"""Says once that a sensor or the broker cannot see, and once more when it can."""

import math
from datetime import timedelta
from functools import lru_cache
from typing import Any

from guardian import views
from guardian.book import Book
from guardian.parts import Parts
from guardian.sensing import HUNG_AFTER, Feed, Sensing

FIRST_READING_WITHIN = timedelta(minutes=2)
MOST_SHOWN = 2000  # readings in the live view
BROKER = "the broker"


class Health:
    def __init__(self, parts: Parts, book: Book, sensing: Sensing) -> None:
        self._parts, self._book, self._sensing = parts, book, sensing
        rules = parts.config.file.rule.values()
        self._conditions = [each for rule in rules if not rule.is_for_lines for each in (rule, *rule.when)]
        self._conditions += [each for rule in rules if rule.is_for_lines for each in rule.when]
        self._watched = {each.watch for each in self._conditions}
        self._grace = min(2 * parts.config.file.tick.total_seconds(), 60)
        self._mask = lru_cache(MOST_SHOWN)(parts.redactor.text)  # most details are as at the last tick
        self._blind: dict[str, float] = {}  # since when
        self._has_seen: set[str] = set()
        self._reported: set[str] = book.store.get("blind", set[str], set())

    def tick(self) -> None:
        book, trouble = self._book, self._trouble()
        self._sensing.is_news |= trouble.keys() != self._blind.keys()
        self._blind = {subject: self._blind.get(subject, book.now) for subject in trouble}
        before = set(self._reported)
        for subject, (why, patience) in trouble.items():
            if subject not in before and book.now - self._blind[subject] >= patience:
                self._reported.add(subject)
                if subject == BROKER:
                    book.record("broker_down", f"the broker cannot be reached: {why}")
                else:
                    book.record("sensor_down", f"{subject} is unknown: {why}", sensor=subject)
        for subject in before - trouble.keys():
            if not self._is_hidden(subject, trouble):
                self._reported.remove(subject)
                if subject == BROKER:
                    book.record("broker_up", "the broker can be reached again")
                else:
                    book.record("sensor_up", f"{subject} can be read again", sensor=subject)
        if self._reported != before:
            book.batch.put("blind", self._reported)

    def _is_hidden(self, subject: str, trouble: dict[str, Any]) -> bool:
        """Whether its state is out of sight behind a wider failure."""
        feed = self._sensing.feeds.get(subject.partition("[")[0].partition(".")[0])
        if feed is None:
            return False
        return (
            feed.reported_at is None
            or feed.name in trouble
            or (BROKER in trouble and feed.sensor.needs_broker)
        )

    def _trouble(self) -> dict[str, tuple[str, float]]:
        """What cannot see just now: why, and for how long that is no news."""
        broker, board, now = self._parts.broker, self._sensing.board, self._book.now
        trouble = {BROKER: (broker.problem, self._grace)} if broker and broker.problem else {}
        for feed in self._sensing.feeds.values():
            if (problem := self._problem(feed)) and not (BROKER in trouble and feed.sensor.needs_broker):
                trouble[feed.name] = problem, self._grace
        for condition in self._conditions:
            feed = self._sensing.feed_of(condition.watch)
            if self._is_hidden(feed.name, trouble) or feed.sensor.finds_faults:
                continue
            settings = self._parts.config.sensors[feed.name].settings
            at_first = getattr(settings, "stale_after", FIRST_READING_WITHIN).total_seconds()
            if not (readings := board.matching(condition)):
                trouble[views.label(condition.watch, condition.key)] = "there is no such reading", at_first
            for reading in readings:
                subject, value = views.label(reading.name, reading.key), board.value(reading, now)
                if isinstance(value, str) and (condition.above is not None or condition.below is not None):
                    trouble[subject] = "its value is not a number", self._grace
                elif value is not None:
                    self._has_seen.add(subject)
                elif reading.value is not None:
                    is_old = reading.at < board.floor
                    trouble[subject] = "it has stopped reporting", reading.fresh_for if is_old else 0
                else:
                    trouble[subject] = reading.detail, self._grace if subject in self._has_seen else at_first
        return trouble

    def _problem(self, feed: Feed) -> str:
        if feed.busy and self._book.now - max(feed.polled_at, self._sensing.board.floor) > HUNG_AFTER:
            return "it does not answer"
        return feed.problem

    def snapshot(self) -> dict[str, Any]:
        """For the live view."""
        board, mask = self._sensing.board, self._mask
        readings = [
            {
                "sensor": self._parts.sensor_of.get(reading.name, reading.name),
                "name": reading.name,
                "key": reading.key,
                "value": "[masked]"
                if reading.private
                else mask(v)
                if isinstance(v := reading.value, str)
                else v,
                "unit": reading.unit,
                "detail": "" if reading.private else mask(reading.detail),
                "watched": reading.name in self._watched,
                "stale_at": _stale_at(reading.at, reading.fresh_for, board.floor),
            }
            for by_key in board.readings.values()
            for reading in by_key.values()
        ]
        sensors = {
            feed.name: {
                "type": feed.lane,
                "problem": mask(self._problem(feed)) if feed.reported_at else "it has not been read yet",
                "needs_readings": not (feed.sensor.reads_lines or feed.sensor.finds_faults),
                "counters": feed.counters,
            }
            for feed in self._sensing.feeds.values()
        }
        broker = self._parts.broker
        return {
            "sensors": sensors,
            "readings": readings[:MOST_SHOWN],
            "broker": broker.problem if broker else "",
        }


def _stale_at(at: float, fresh_for: float, floor: float) -> float | None:
    if fresh_for == math.inf:
        return None
    return at + fresh_for if at >= floor else 0
