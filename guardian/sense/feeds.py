"""Polls the sensors, each when it is due or asks to be, and gathers their reports."""

import math
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from guardian.config.tables import Config
from guardian.core.book import Book
from guardian.core.jobs import Jobs
from guardian.sense.deadlines import Deadlines
from guardian.sense.sensors import Sensors
from sensors.base import Report, Sensor
from state.history import DAY

HUNG_AFTER = 120
QUICK_POLL = 0.005
LEAST_GAP = 0.025  # between two polls of a sensor that keeps asking


@dataclass
class Feed:
    name: str
    sensor: Sensor
    lane: str
    busy: bool = False
    woken: bool = False
    polled_at: float = -math.inf
    reported_at: float | None = None  # when the last finished poll began
    problem: str = ""
    unseen: list[str] = field(default_factory=list)
    counters: dict[str, int] = field(default_factory=dict)
    lines_at: dict[str, float] = field(default_factory=dict)  # when each file or unit last wrote


class Feeds(dict[str, Feed]):
    def __init__(self, config: Config, sensors: Sensors, book: Book, jobs: Jobs) -> None:
        self.update({name: Feed(name, sensor, config.sensors[name].type) for name, sensor in sensors.items()})
        self._sensors, self._book, self._jobs = sensors, book, jobs
        self._tick = config.file.tick.total_seconds()
        self.is_news = True  # for the live view
        self._soon: dict[str, float] = dict.fromkeys(self, 0)
        self._turns: Deadlines[str] = Deadlines()  # of those that are polled
        self._resting: dict[str, Callable[[], bool]] = {}  # these need no poll while nothing changes
        self._glance: futures.Future[None] | None = None
        self.doubtful: set[str] = set()  # those that have a problem, or have not answered yet
        self.rules_due_at = math.inf  # a `for` or a `clear_for` runs out
        self.is_drained = False  # no more will be read
        self._cursors: dict[str, Any] = {}
        self._reports: list[tuple[Sensor, Report]] = []
        sensors.subscribe(self._wake)

    def take_reports(self) -> list[tuple[Sensor, Report]]:
        reports, self._reports = self._reports, []
        return reports

    def _wake(self, name: str) -> None:
        """From any thread."""
        if not (feed := self[name]).woken:
            feed.woken = True
            self._jobs.inbox.put(lambda: self.poll_by(feed, feed.polled_at + LEAST_GAP))

    def poll_by(self, feed: Feed, at: float) -> None:
        self._soon[feed.name] = min(at, self._soon.get(feed.name, at))

    def poll_all(self) -> None:
        for feed in self.values():
            if feed.sensor.interval is not None:
                self.recheck(feed.sensor.names()[0])

    def recheck(self, watch: str) -> None:
        """After a change: looks again at once."""
        feed = self.of(watch)
        feed.sensor.recheck()
        self.poll_by(feed, 0)

    def has_looked_since(self, watch: str, since: float) -> bool:
        """If not, it looks now. A sensor that only listens, or that hangs, is not waited for."""
        feed = self.of(watch)
        if (
            feed.sensor.interval is None
            or (feed.reported_at or 0) >= since
            or self._book.now > since + HUNG_AFTER
        ):
            return True
        if not feed.busy:
            self.recheck(watch)
        return False

    def of(self, watch: str) -> Feed:
        return self[self._sensors.name_of[watch]]

    def tick(self) -> None:
        """Gives quick polls a moment to finish, so that an idle tick is one pass."""
        due = [self[name] for name in self._turns.take_due(self._book.now + self._tick / 2)]
        if polls := [*(self._poll(feed) for feed in due if not feed.busy), *self._glance_at_resting()]:
            futures.wait(polls, QUICK_POLL)

    def _glance_at_resting(self) -> list[futures.Future[None]]:
        """One job asks them all, since a poll of each would cost ten times as much."""
        resting, began = dict(self._resting), self._book.now
        last, self._glance = self._glance, None

        def changed() -> list[str]:
            return [name for name, is_unchanged in resting.items() if not is_unchanged()]

        def poll(names: list[str]) -> None:
            for name in names:
                self.poll_by(self[name], 0)
                del resting[name]
            for name, is_unchanged in resting.items():
                if self._resting.get(name) is is_unchanged:  # the glance was as good as a poll
                    self[name].polled_at = self[name].reported_at = began

        if last and not last.done():  # one hangs, as on a dead mount, and its own poll will show which
            poll(list(resting))
        elif resting:
            self._glance = self._jobs.run("glance", changed, poll, lambda _: list(resting))
        return [self._glance] if self._glance else []

    def poll_due(self) -> float:
        """Gives the time of the next poll or deadline that cannot wait for a tick."""
        later = self.rules_due_at
        for name, at in list(self._soon.items()):
            if self[name].busy:
                continue
            if at > self._book.now:
                later = min(later, at)
            else:
                self._poll(self[name])
        return later

    def _poll(self, feed: Feed) -> futures.Future[None]:
        self._soon.pop(feed.name, None)
        self._resting.pop(feed.name, None)
        feed.busy, feed.woken, feed.polled_at = True, False, self._book.now
        self.doubtful.add(feed.name)
        take = partial(self._take, feed)
        return self._jobs.run(feed.lane, feed.sensor.poll, take, lambda why: Report(problem=why))

    def _take(self, feed: Feed, report: Report) -> None:
        book = self._book
        is_first = feed.reported_at is None
        feed.lines_at |= dict.fromkeys(report.active, book.now)
        self.is_news |= bool(report.readings or report.gone or is_first or report.problem != feed.problem)
        self.is_news |= not report.counters.items() <= feed.counters.items()
        feed.busy, feed.reported_at, feed.problem = False, feed.polled_at, report.problem
        if not feed.problem:
            self.doubtful.discard(feed.name)
        if report.is_unchanged:
            self._resting[feed.name] = report.is_unchanged
            self._turns.set(feed.name, math.inf)
        elif feed.sensor.interval is not None:
            self._turns.set(feed.name, feed.polled_at + feed.sensor.interval)
        feed.counters |= report.counters
        self.is_news |= report.unseen != feed.unseen
        feed.unseen = report.unseen
        self._reports.append((feed.sensor, report))
        if report.cursor is not None:
            self._cursors[f"cursor:{feed.name}:{feed.lane}"] = report.cursor
            if is_first:  # where a new log starts must outlive a crash
                self.save()
        if report.again_in is not None:
            self.poll_by(feed, book.now + report.again_in)
        if feed.sensor.interval is not None and feed.sensor.interval < self._tick:
            self.poll_by(feed, feed.polled_at + feed.sensor.interval)

    def has_gone_on(self, watch: str, sources: list[str], since: float) -> bool:
        """Whether those files or units have all written since. Lines from others prove nothing."""
        lines_at = self.of(watch).lines_at
        times = [lines_at.get(each, 0) for each in sources] or [max(lines_at.values(), default=0)]
        return min(times) > since

    def drain(self) -> None:
        """At the end: takes the messages that have come, since nobody will send them again."""
        self.is_drained = True
        listening = [feed for feed in self.values() if feed.sensor.needs_broker]
        while any(feed.busy for feed in listening):
            for message in self._jobs.take(1):
                message()
        for feed in listening:
            self._take(feed, feed.sensor.poll())

    def save(self) -> None:
        for name, cursor in self._cursors.items():
            self._book.batch.put(name, cursor() if callable(cursor) else cursor)
        self._cursors.clear()

    def forget_old(self) -> None:
        for feed in self.values():
            feed.lines_at = {each: at for each, at in feed.lines_at.items() if at > self._book.now - 7 * DAY}
