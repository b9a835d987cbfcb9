"""The first step of a pass: from the sensors' reports to incidents, and to what cannot be seen."""

from guardian.config.tables import Config, Rule
from guardian.core.book import Book
from guardian.core.jobs import Jobs
from guardian.sense.feeds import Feeds
from guardian.sense.graph import Graph
from guardian.sense.health import Health
from guardian.sense.incidents import Incidents
from guardian.sense.learning import Learning
from guardian.sense.lines import LineRules
from guardian.sense.readings import ReadingRules
from guardian.sense.rules import Board
from guardian.sense.sensors import Sensors
from guardian.sense.silences import Silences
from sensors.base import Subscriber
from state.records import Case, Evidence

LONG_ABSENCE = 900


class Senses:
    def __init__(
        self, config: Config, sensors: Sensors, broker: Subscriber | None, book: Book, jobs: Jobs
    ) -> None:
        self._book, self._rules = book, config.file.rule
        self.feeds, self.board = feeds, board = Feeds(config, sensors, book, jobs), Board(config.zone)
        self.silences = Silences(config, book, feeds, board)
        self.graph = Graph(book, jobs, is_discovering=config.file.discover is not None)
        self._learning = Learning(config.state_dir, config.own_files(), book, jobs, feeds, self.graph)
        self.incidents = Incidents(config, sensors, book, board, self.silences, self.graph)
        self.health = Health(config, book, feeds, board, broker)
        self._edited = book.edited(
            "conditions", {name: _condition(rule) for name, rule in self._rules.items()}
        )
        self._readings = ReadingRules(config, book, feeds, board, self.incidents, self._edited)
        self.history = self._readings.history
        self._lines = LineRules(config, book, feeds, board, self.incidents)
        self._was_away = book.now - book.store.get("ran_until", float, book.now) > LONG_ABSENCE
        self.distrust_before(book.now if self._was_away else book.store.get("floor", float, 0))

    def distrust_before(self, floor: float) -> None:
        """Evidence from before a sleep, a clock jump or a long absence does not count."""
        self.board.floor = floor
        self._book.batch.put("floor", floor)
        self.feeds.poll_all()

    def recover(self) -> None:
        for case in self._book.incidents():
            if case.closed and case.rule in self._edited:  # its owner dismissed something else
                self.incidents.close(case, "gone", "")

    def sense(self, is_tick: bool) -> None:
        reports = self.feeds.take_reports()
        for sensor, report in reports:
            self.graph.take(sensor, report)
            self._learning.take(report)
            self._readings.take(sensor, report)
        self._readings.evaluate(everything=is_tick)
        for _, report in reports:
            self._lines.take(report, self._was_away)
        self._lines.evaluate(everything=is_tick)
        if is_tick:
            self.health.tick()

    def learn(self, is_tick: bool) -> float:
        """How the host is wired, and how it looks while it works. Gives the time by which to call again."""
        return min(self.graph.step(), self._learning.step(is_tick))

    def is_over(self, case: Case) -> bool:
        """Whether its problem has cleared, or is no longer watched. A log can only go quiet."""
        if case.rests_on == Evidence.READING:
            return self._readings.is_over(case)
        rule = self._rules.get(case.rule)
        return rule is None or (case.rests_on == Evidence.LINES and not rule.is_for_lines)

    def is_watched(self, case: Case) -> bool:
        return self._readings.is_watched(case)

    def level(self, case: Case) -> float | None:
        return self.board.level(self._rules[case.rule], case.key, self._book.now)

    def save(self) -> None:
        """Part of every commit, so that a cursor and what came of its lines are stored together."""
        self.feeds.save()
        self._readings.save()
        self._lines.save()

    def checkpoint(self) -> None:
        self.history.flush(self._book.batch)
        self.feeds.forget_old()
        self._book.batch.put("ran_until", self._book.now)


def _condition(rule: Rule) -> list[object]:
    return [getattr(rule, key) for key in ("watch", *rule.tests, "when", "match", "fields", "rate")] + [
        rule.tests
    ]
