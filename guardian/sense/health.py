"""Knows what the rules cannot see. It says so once, and once more when they can again."""

import math
from typing import NamedTuple

from guardian.config.tables import Condition, Config
from guardian.core.book import Book
from guardian.sense.feeds import HUNG_AFTER, Feed, Feeds
from guardian.sense.needs import Need, Needs
from guardian.sense.numbers import NotANumber, number_in
from guardian.sense.rules import Board, Place, habit_name, test
from guardian.sense.scope import Scope
from plumbing.words import label, show, span
from sensors.base import Reading, Subscriber
from sensors.values import members
from state.live import SensorState, Shown, Snapshot, Unknown

BROKER = "the broker"


class Trouble(NamedTuple):
    why: str
    patience: float  # for how long it is no reason for a message
    sensor: str = ""
    can_forget: bool = False  # it is a device that nothing but its own messages makes known


class Health:
    def __init__(
        self, config: Config, book: Book, feeds: Feeds, board: Board, broker: Subscriber | None
    ) -> None:
        self._book, self._feeds, self._board, self._broker = book, feeds, board, broker
        self._needs = Needs(config, Scope(config, feeds, board), board)
        self._unchecked, self._unshown = board.follow(), board.follow()
        self._shown: dict[Place, Shown] = {}
        self._built_in = config.built_in
        self._learning = {rule.watch: rule for rule in config.file.rule.values() if rule.unusual}
        self._listening_since = book.now
        self._grace = min(2 * config.file.tick.total_seconds(), 60)
        self._trouble: dict[str, Trouble] = {}
        self._looked_at = math.nan
        self._blind: dict[str, float] = {}  # since when
        self._has_seen: set[str] = set()
        self._reported: set[str] = book.store.get("blind", set[str], set())

    def tick(self) -> None:
        book, trouble = self._book, self._look()
        self._feeds.is_news |= trouble.keys() != self._blind.keys()
        self._blind = {subject: self._blind.get(subject, book.now) for subject in trouble}
        before = set(self._reported)
        for subject, (why, patience, *_) in trouble.items():
            if subject not in before and book.now - self._blind[subject] >= patience:
                self._reported.add(subject)
                if subject == BROKER:
                    book.record("broker_down", f"the broker cannot be reached: {why}")
                else:
                    book.record("sensor_down", f"{subject} is unknown: {why}", sensor=subject)
        for subject in before - trouble.keys():
            feed = self._feeds.get(subject.partition("[")[0].partition(".")[0])
            if feed and self._is_hidden(feed):
                continue
            self._reported.remove(subject)
            if subject == BROKER:
                book.record("broker_up", "the broker can be reached again")
            elif subject in self._feeds or self._is_visible(subject):
                book.record("sensor_up", f"{subject} can be read again", sensor=subject)
            else:
                book.record("sensor_gone", f"{subject} is no longer watched", sensor=subject)
        if self._reported != before:
            book.batch.put("blind", self._reported)

    def _is_visible(self, subject: str) -> bool:
        name, _, key = subject.removesuffix("]").partition("[")
        exact = self._board.get(name, key)
        return any(
            map(self._needs.of, [exact] if exact else self._board.matching(Condition(watch=name, key=key)))
        )

    def _is_hidden(self, feed: Feed) -> bool:
        """Whether its readings are out of sight behind a wider failure."""
        is_cut_off = (BROKER if feed.sensor.needs_broker else feed.name) in self._trouble
        return feed.reported_at is None or is_cut_off

    def _look(self) -> dict[str, Trouble]:
        """What cannot see just now."""
        broker, self._looked_at = self._broker, self._book.now
        trouble = self._trouble = (
            {BROKER: Trouble(broker.problem, self._grace)} if broker and broker.problem else {}
        )
        if trouble:
            self._listening_since = self._book.now
        for feed in map(self._feeds.__getitem__, sorted(self._feeds.doubtful)):
            if (problem := self._problem(feed)) and not (BROKER in trouble and feed.sensor.needs_broker):
                trouble[feed.name] = Trouble(problem, self._grace, feed.name)
        for need in self._needs.unmet():
            if not self._is_hidden(feed := self._feeds.of(need.watch)) and not feed.sensor.finds_faults:
                missing = Trouble("there is no such reading", feed.sensor.first_within, feed.name)
                trouble.setdefault(label(need.watch, need.key), missing)
        self._board.age(self._book.now)
        for place in list(self._unchecked):  # a reading stays among these until it is fine
            if not (reading := self._board.get(*place)) or self._is_fine(reading):
                del self._unchecked[place]
        return trouble

    def _is_fine(self, reading: Reading) -> bool:
        """If not, it notes the trouble."""
        feed, subject = self._feeds.of(reading.name), label(reading.name, reading.key)
        if feed.sensor.finds_faults and not reading.subject:
            return True
        if self._is_hidden(feed):
            return False
        has_seen = subject in self._has_seen
        # A host without a thermometer has lost nothing.
        is_lacking = not (has_seen or reading.key or feed.sensor.finds_faults or subject in self._reported)
        needs = self._needs.of(reading)
        for need in needs if isinstance(reading.value, str) else needs[:1]:  # they differ only over text
            if found := self._fault(need, reading, self._grace if has_seen else feed.sensor.first_within):
                if need.is_built_in and is_lacking:
                    return True
                can_forget = bool(reading.key) and feed.sensor.interval is None and not reading.subject
                self._trouble.setdefault(subject, Trouble(found.why, found.patience, feed.name, can_forget))
                return False
        if reading.value is not None:
            self._has_seen.add(subject)
        return True

    def _fault(self, need: Need, reading: Reading, patience: float) -> Trouble | None:
        board = self._board
        if reading.value is None:
            return None if reading.warming else Trouble(reading.detail, patience)
        if board.value(reading, self._book.now) is None:
            # A device is missed only once it has had its time while Guardian listened.
            is_overdue = self._book.now >= max(self._listening_since, board.floor) + reading.fresh_for
            return Trouble("it has stopped reporting", 0 if is_overdue else math.inf)
        if (
            not isinstance(reading.value, str)
            or test(need.condition, reading.value, reading.unit) is not None
        ):
            return None
        if need.condition.above is not None:
            try:
                number_in(reading.value, reading.unit)
            except NotANumber as why:
                return Trouble("its value is not a number" if reading.private else str(why), self._grace)
        advice = "; test a list with contains" * (members(reading.value) is not None)
        return Trouble(f"it says {show(reading.shown)}{advice}", self._grace)

    def _problem(self, feed: Feed) -> str:
        if feed.busy and self._book.now - max(feed.polled_at, self._board.floor) > HUNG_AFTER:
            return "it does not answer"
        return feed.problem

    def snapshot(self) -> Snapshot:
        trouble = self._trouble if self._looked_at == self._book.now else self._look()
        sensors = {name: self._state(feed) for name, feed in self._feeds.items()}
        unknown = [
            Unknown(subject, each.sensor, each.why, each.can_forget)
            for subject, each in trouble.items()
            if subject != BROKER and not (subject in sensors and sensors[subject].problem)
        ]
        for place in self._unshown:
            if reading := self._board.get(*place):
                self._shown[place] = self._show(reading)
            else:
                self._shown.pop(place, None)
        self._unshown.clear()
        readings = list(self._shown.values())
        broker = self._broker.problem if self._broker else ""
        return Snapshot(at=self._book.now, sensors=sensors, readings=readings, unknown=unknown, broker=broker)

    def _state(self, feed: Feed) -> SensorState:
        problem = self._problem(feed) if feed.reported_at else "it has not been read yet"
        needs_readings = not (
            feed.sensor.reads_lines or feed.sensor.finds_faults or f"sensor.{feed.name}" in self._built_in
        )
        return SensorState(
            feed.lane, problem and self._book.store.mask(problem), needs_readings, feed.counters, feed.unseen
        )

    def _detail(self, reading: Reading) -> str:
        said = "" if reading.private and reading.value is not None else reading.detail
        rule = self._learning.get(reading.name)
        usual = rule and self._board.habits.get(habit_name(rule, reading.key))
        if rule and usual and usual.is_learning(needed := rule.learn_for.total_seconds()):
            left = f" for {span(needed - usual.age)} more" * (usual.age < needed)
            return "; ".join(filter(None, (said, f"learning what is usual{left}")))
        return said

    def _show(self, reading: Reading) -> Shown:
        is_vouched_for = reading.fresh_for == math.inf
        stale_at = reading.at + reading.fresh_for if reading.at >= self._board.floor else 0
        return Shown(
            sensor=self._feeds.of(reading.name).name,
            name=reading.name,
            key=reading.key,
            value=reading.shown,
            unit=reading.unit,
            detail=self._detail(reading),
            watched=bool(self._needs.of(reading)),
            subject=reading.subject,
            state=reading.state,
            at=None if is_vouched_for else reading.at,
            stale_at=None if is_vouched_for else stale_at,
        )
