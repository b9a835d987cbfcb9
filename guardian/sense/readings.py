"""Puts each reading on the board and holds it against its rules, which may open an incident."""

import math
from functools import lru_cache

from msgspec.structs import replace

from guardian.config.tables import Condition, Config, Rule
from guardian.core.book import Book
from guardian.core.machines import Step
from guardian.sense import rules
from guardian.sense.feeds import Feeds
from guardian.sense.incidents import USUAL_PATIENCE, Incidents
from guardian.sense.rules import Board, Verdict
from sensors.base import Reading, Report, Sensor
from state.history import Recorder
from state.records import Case, CaseState, Evidence

Timer = tuple[str, str, float]  # a rule and key, and since when it holds


class ReadingRules:
    def __init__(
        self, config: Config, book: Book, feeds: Feeds, board: Board, incidents: Incidents, edited: set[str]
    ) -> None:
        """`edited` names the rules that look for something else than at the last start."""
        self._book, self._feeds, self._board, self._incidents = book, feeds, board, incidents
        self._tick, self._started_at = config.file.tick.total_seconds(), book.now
        self._rules = {name: rule for name, rule in config.file.rule.items() if not rule.is_for_lines}
        self._mask = lru_cache(2000)(book.store.mask)  # most texts are as at the last poll
        self._changed: dict[tuple[str, str], None] = {}  # names and keys that the rules have yet to see
        self.history = Recorder()
        book.on_case(self._moved)
        self._watching: dict[str, list[str]] = {}  # rules, by reading
        self._depending: dict[str, list[tuple[str, Condition]]] = {}  # the same, for `when`
        for name, rule in self._rules.items():
            self._watching.setdefault(rule.watch, []).append(name)
            for condition in rule.when:
                self._depending.setdefault(condition.watch, []).append((name, condition))
        self._since: dict[str, dict[str, tuple[Verdict, float]]] = {name: {} for name in self._rules}
        self._saved: list[Timer] = book.store.get("holding", list[Timer], [])
        for name, key, since in self._saved:
            if name in self._rules and name not in edited:
                self._since[name][key] = Verdict.HOLDS, since

    def take(self, sensor: Sensor, report: Report) -> None:
        for reading in map(self._masked, report.readings):
            if sensor.interval is None and not self._board.get(reading.name, reading.key):
                self._book.commit_at_tick = True  # a device that has been heard must outlive a crash
            self._note_change(reading.name, reading.key)
            self._board.put(reading)
            is_new = reading.at >= self._started_at and not (reading.private or sensor.finds_faults)
            if is_new and (value := rules.number(reading.value, reading.unit)) is not None:
                self.history.add(reading.name, reading.key, self._book.wall, float(value))
        for name, key in report.gone:
            self._note_change(name, key)
            self._board.remove(name, key)

    def _masked(self, reading: Reading) -> Reading:
        """Here, before anything cuts its text."""
        if reading.detail and (detail := self._mask(reading.detail)) != reading.detail:
            reading = replace(reading, detail=detail)
        if isinstance(reading.value, str) and (masked := self._mask(reading.value)) != reading.value:
            reading = replace(reading, masked=masked)
        return reading

    def _note_change(self, name: str, key: str) -> None:
        if (name, key) in self._changed:  # no reading is replaced before the rules have seen it
            self.evaluate()
        self._changed[name, key] = None

    def save(self) -> None:
        """So that `for` goes on counting after a restart."""
        timers = [
            (name, key, since)
            for name, rule in self._rules.items()
            if rule.hold
            for key, (verdict, since) in self._since[name].items()
            if verdict == Verdict.HOLDS
        ]
        if timers != self._saved:
            self._saved = timers
            self._book.batch.put("holding", timers)

    def evaluate(self, everything: bool = False) -> None:
        changed, self._changed = self._changed, {}
        whole = dict.fromkeys(self._rules if everything else ())
        if everything:
            self._board.asked_of_any.clear()
        for watch, key in changed:
            depending = self._depending.get(watch, ())
            is_gone = self._board.get(watch, key) is None
            whole |= {name: None for name, each in depending if is_gone or each in self._board.asked_of_any}
            for name in *self._watching.get(watch, ()), *(name for name, _ in depending):
                if not rules.is_about(rule := self._rules[name], key):
                    continue
                if is_gone and rule.watch == watch:
                    self._drop(name, key)
                elif name not in whole and (reading := self._board.get(rule.watch, key)):
                    self._judge(name, rule, reading)
        for name in whole:
            for reading in self._board.matching(self._rules[name]):
                self._judge(name, self._rules[name], reading)

    def _drop(self, name: str, key: str) -> None:
        self._since[name].pop(key, None)
        if (name, key) in self._book.problems:
            self._since[name][key] = Verdict.GONE, self._book.now

    def _moved(self, case: Case, _step: Step) -> None:
        timers = self._since.get(case.rule, {})
        if case.state == CaseState.CLOSED and timers.get(case.key, (None,))[0] == Verdict.GONE:
            del timers[case.key]

    def is_over(self, case: Case) -> bool:
        """Whether the problem has been clear for long enough, or is no longer watched."""
        if (rule := self._rules.get(case.rule)) is None or not rules.is_about(rule, case.key):
            return True
        verdict, since = self._since[case.rule].get(case.key, (Verdict.UNKNOWN, 0))
        if self._board.get(rule.watch, case.key) is None:
            return verdict == Verdict.GONE or self._has_full_view(rule)
        needed = max(rule.clear_for.total_seconds(), USUAL_PATIENCE * case.flapping)
        return verdict in (Verdict.CLEAR, Verdict.LIFTED) and self._book.now - since >= needed

    def _has_full_view(self, rule: Rule) -> bool:
        """Whether a reading that is not on the board does not exist."""
        feed = self._feeds.of(rule.watch)
        has_reported = feed.sensor.interval is not None and feed.reported_at is not None and not feed.problem
        known = self._board.readings.get(rule.watch, {}).values()
        return has_reported and all(reading.value is not None for reading in known)

    def _judge(self, name: str, rule: Rule, reading: Reading) -> None:
        book = self._book
        verdict = self._board.judge(rule, reading, book.now, book.wall)
        lasted = self._time(name, rule, reading.key, verdict)
        case = book.problems.get((name, reading.key))
        if case and verdict == Verdict.HOLDS and self._is_said_anew(case, rule, reading):
            if case.closed:
                self._incidents.close(case, "cleared", "")
                case = None
            else:
                book.record("recurring", f"it was reported again: {case.title}", case)
        is_due = verdict == Verdict.HOLDS and lasted >= rule.hold.total_seconds()
        if case is None and (is_due or (verdict == Verdict.UNKNOWN and self._was_missed(rule, reading))):
            case = Case(
                rule=name, key=reading.key, rests_on=Evidence.READING, title=self._title(rule, reading)
            )
            case.evidence = [reading.detail] if reading.detail and not reading.private else []
            case.subject = reading.subject
            case = self._incidents.open(case)
        if case:
            self._update(case, rule, reading, verdict)
            if case.closed and case.rests_on == Evidence.READING and self.is_over(case):
                self._incidents.close(case, "cleared", "")  # now, as the next reading may be an alarm again

    def _is_said_anew(self, case: Case, rule: Rule, reading: Reading) -> bool:
        """A button never takes its word back, so after a silence the same word is a new alarm."""
        is_event = rule.equals is not None and self._feeds.of(rule.watch).sensor.interval is None
        return is_event and reading.at > case.seen_at + reading.fresh_for

    def _was_missed(self, rule: Rule, reading: Reading) -> bool:
        """A device's last word from a long absence is too old to act on, but a person must hear of it."""
        book, is_device = self._book, self._feeds.of(rule.watch).sensor.interval is None
        if not is_device or reading.at >= min(self._board.floor, book.now - rule.hold.total_seconds()):
            return False
        holds = rules.test(rule, reading.value, reading.unit)
        return bool(holds and self._board.applies(rule, reading.key, book.now, book.wall))

    def _time(self, name: str, rule: Rule, key: str, verdict: Verdict) -> float:
        """For how long the verdict has stood."""
        now = self._book.now
        last, since = self._since[name].get(key, (None, now))
        if last == verdict and since >= self._board.floor:
            return now - since
        if verdict != Verdict.UNKNOWN or since >= self._started_at:  # a stored timer awaits a real reading
            self._since[name][key] = verdict, now
        if verdict == Verdict.HOLDS and rule.hold and self._feeds.of(rule.watch).sensor.interval is None:
            self._book.commit_at_tick = True  # a device may say it only once
        if verdict in (Verdict.CLEAR, Verdict.LIFTED):
            self._incidents.forget_named(name, key)
        return 0

    def _title(self, rule: Rule, reading: Reading) -> str:
        return str(self._mask(rules.describe(rule, reading)))

    def _update(self, case: Case, rule: Rule, reading: Reading, verdict: Verdict) -> None:
        book = self._book
        if case.rests_on == Evidence.REST:
            case.seen_at = book.now
        elif verdict in (Verdict.HOLDS, Verdict.BETWEEN):
            vouched = reading.fresh_for == math.inf
            case.seen_at = book.now if vouched else reading.at
            lasts = 60 + 2 * self._tick if vouched else reading.fresh_for
            case.stale_at = case.seen_at + lasts
            if verdict == Verdict.HOLDS:
                case.title = self._title(rule, reading)
            if reading.detail and not reading.private:
                case.evidence = [reading.detail]
            book.save(case, urgent=False)
        elif verdict != Verdict.UNKNOWN or case.seen_at >= self._started_at:
            case.stale_at = 0  # after a restart, stored evidence stands until a reading replaces it
