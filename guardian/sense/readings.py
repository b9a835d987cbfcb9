"""Puts each reading on the board and holds it against its rules, which may open an incident."""

import math
from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from guardian.config.tables import Condition, Config, Rule
from guardian.core.book import Book
from guardian.core.machines import Step
from guardian.sense import rules
from guardian.sense.absences import Absences
from guardian.sense.deadlines import Deadlines
from guardian.sense.feeds import Feeds
from guardian.sense.habits import Habits
from guardian.sense.incidents import USUAL_PATIENCE, Incidents
from guardian.sense.rules import Board, Place, Verdict
from guardian.sense.scope import Scope
from guardian.sense.sieve import Sieve
from plumbing.words import show
from sensors.base import Reading, Report, Sensor
from state.history import Recorder
from state.records import Case, CaseState, Evidence

Problem = tuple[str, str]  # a rule and key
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
        self._scope, self._changed = Scope(config, feeds, board), board.follow()
        self._unjudged: set[Place] = set()
        self._absences, self._habits = (
            Absences(config, book, feeds, board, edited),
            Habits(config, book, board),
        )
        self.history = Recorder()
        book.on_case(self._moved)
        watching: dict[str, dict[str, Rule]] = {}
        self._depending: dict[str, dict[Condition, list[str]]] = {}  # rules, by what their `when` reads
        for name, rule in self._rules.items():
            watching.setdefault(rule.watch, {})[name] = rule
            for condition in rule.when:
                self._depending.setdefault(condition.watch, {}).setdefault(condition, []).append(name)
        self._sieves = {watch: Sieve(its_rules) for watch, its_rules in watching.items()}
        self._of_any: dict[Condition, bool | None] = {}  # the last answers
        self._in_hours = {name: False for name, rule in self._rules.items() if rule.during}
        self._minute = math.nan
        # By rule and key. Most are clear and have no incident: those are left out, and cost nothing.
        self._since: dict[str, dict[str, tuple[Verdict, float]]] = {name: {} for name in self._rules}
        self._pressing: dict[Problem, None] = {}  # those that hold or have an incident, for each tick
        self._deadlines: Deadlines[Problem] = Deadlines()
        self._recall(edited)

    def _recall(self, edited: set[str]) -> None:
        for case in self._book.incidents():
            for key in (case.key, *case.named) if case.rule in self._rules else ():
                self._since[case.rule][key] = Verdict.UNKNOWN, self._book.now
        self._saved: list[Timer] = self._book.store.get("holding", list[Timer], [])
        for name, key, since in self._saved:
            if name in self._rules and name not in edited:
                self._since[name][key] = Verdict.HOLDS, since

    def take(self, sensor: Sensor, report: Report) -> None:
        self._scope.heard_from(sensor.context.name)
        lateness = self._absences.readings(sensor.context.name, report)
        for reading in map(self._masked, (*report.readings, *lateness)):
            self._see_last(reading.name, reading.key)
            if not self._board.get(reading.name, reading.key):
                self._scope.came_or_went(reading.name, reading.key)
                self._book.commit_at_tick |= sensor.interval is None  # a device must outlive a crash
            self._board.put(reading)
            self._habits.learn(reading)
            is_new = reading.at >= self._started_at and not (reading.private or sensor.finds_faults)
            if is_new and (value := rules.number(reading.value, reading.unit)) is not None:
                self.history.add(reading.name, reading.key, self._book.wall, float(value))
        for name, key in report.gone:
            self._see_last(name, key)
            self._scope.came_or_went(name, key)
            self._board.remove(name, key)

    def _masked(self, reading: Reading) -> Reading:
        """Here, before anything cuts its text."""
        if reading.detail and (detail := self._mask(reading.detail)) != reading.detail:
            reading = replace(reading, detail=detail)
        if reading.title and (title := self._mask(reading.title)) != reading.title:
            reading = replace(reading, title=title)
        if isinstance(reading.value, str) and (masked := self._mask(reading.value)) != reading.value:
            reading = replace(reading, masked=masked)
        return reading

    def _see_last(self, name: str, key: str) -> None:
        """No reading is replaced before the rules have seen it."""
        if (name, key) in self._unjudged:
            self.evaluate()
        self._unjudged.add((name, key))

    def save(self) -> None:
        """So that `for` goes on counting after a restart, and nothing is learned twice."""
        self._absences.save()
        self._habits.save(self._feeds.is_drained)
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
        """`everything` is for a tick, which also looks at what only time has changed."""
        now = self._book.now
        self._board.age(now)
        problems = dict.fromkeys([*self._stirred(), *self._deadlines.take_due(now)])
        if everything:
            problems |= self._pressing | dict.fromkeys(self._at_turn_of_hours())
        for problem in problems:
            self._pressing.pop(problem, None)
            self._look_at(*problem)
        self._feeds.rules_due_at = self._deadlines.earliest

    def _stirred(self) -> Iterator[Problem]:
        """The problems on which the changed readings may bear."""
        board, since, changed = self._board, self._since, list(self._changed)
        self._changed.clear()
        self._unjudged.clear()
        for watch, key in changed:
            reading = board.get(watch, key)
            for name, is_met in self._sieves[watch].sift(key, reading) if watch in self._sieves else ():
                if is_met or key in since[name]:
                    if reading is None:
                        self._drop(name, key)
                    yield name, key
            for names in self._depending.get(watch, {}).values():
                yield from ((name, key) for name in names if key in since[name])
        for watch in self._depending.keys() & {watch for watch, _ in changed}:
            for condition in board.tallies.get(watch, ()):
                answer = board.holds_of_any(condition, self._book.now)
                if self._of_any.get(condition, "never asked") != answer:
                    self._of_any[condition] = answer
                    names = self._depending[watch].get(condition, [])
                    yield from ((name, key) for name in names for key in since[name])

    def _at_turn_of_hours(self) -> Iterator[Problem]:
        """Those whose `during` has just begun or ended."""
        if self._minute != (minute := self._book.wall // 60):
            self._minute = minute
            for name, was in self._in_hours.items():
                if self._board.is_in_hours(self._rules[name], self._book.wall) != was:
                    self._in_hours[name] = not was
                    yield from ((name, key) for key in self._since[name])

    def _look_at(self, name: str, key: str) -> None:
        rule = self._rules[name]
        if reading := self._board.reading_for(rule, key):
            is_left_alone = name in self._scope.built_in and self._scope.is_left_alone(reading)
            if is_left_alone:
                self._drop(name, key)
            elif is_left_alone is False:
                self._judge(name, rule, reading)
                self._plan_next_look(name, rule, reading)

    def _plan_next_look(self, name: str, rule: Rule, reading: Reading) -> None:
        problem = name, reading.key
        verdict, since = self._since[name][reading.key]
        has_case = problem in self._book.problems
        may_be_missed = verdict == Verdict.UNKNOWN and reading.at < self._board.floor
        if has_case or verdict == Verdict.HOLDS or (may_be_missed and reading.value is not None):
            self._pressing[problem] = None
        elif verdict == Verdict.CLEAR:
            del self._since[name][reading.key]
        # What is polled is judged at its next poll, and not a moment before it.
        if reading.fresh_for == math.inf or self._feeds.of(rule.watch).sensor.interval is None:
            waits = {Verdict.CLEAR: rule.clear_for} if has_case else {Verdict.HOLDS: rule.hold}
            due = since + waits[verdict].total_seconds() if verdict in waits else math.inf
            self._deadlines.set(problem, due if due > self._book.now else math.inf)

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
        if verdict == Verdict.GONE:
            return True
        if self._board.reading_for(rule, case.key) is None:
            return self._has_full_view(rule)
        needed = max(rule.clear_for.total_seconds(), USUAL_PATIENCE * case.flapping)
        return verdict in (Verdict.CLEAR, Verdict.LIFTED) and self._book.now >= since + needed

    def is_watched(self, case: Case) -> bool:
        """False once its reading has gone, is ignored, or has been taken over by a hand-written rule."""
        return self._since.get(case.rule, {}).get(case.key, (None,))[0] != Verdict.GONE

    def _has_full_view(self, rule: Rule) -> bool:
        """Whether a reading that is not on the board does not exist."""
        feed = self._feeds.of(rule.watch)
        has_reported = feed.sensor.interval is not None and feed.reported_at is not None and not feed.problem
        known = self._board.readings.get(rule.watch, {}).values()
        return has_reported and all(reading.value is not None for reading in known)

    def _judge(self, name: str, rule: Rule, reading: Reading) -> None:
        book = self._book
        verdict = self._board.judge(rule, reading, book.now, book.wall)
        since = self._time(name, rule, reading.key, verdict)
        case = book.problems.get((name, reading.key))
        if case and verdict == Verdict.HOLDS and self._is_said_anew(case, rule, reading):
            if case.closed:
                self._incidents.close(case, "cleared", "")
                case = None
            else:
                book.record("recurring", f"it was reported again: {case.title}", case)
        is_due = verdict == Verdict.HOLDS and book.now >= since + rule.hold.total_seconds()
        if case is None and (is_due or (verdict == Verdict.UNKNOWN and self._was_missed(rule, reading))):
            case = Case(
                rule=name, key=reading.key, rests_on=Evidence.READING, title=self._title(rule, reading)
            )
            case.evidence = self._evidence(rule, reading)
            case.subject = reading.subject
            case = (
                None if self._incidents.is_too_early(case, book.now - since) else self._incidents.open(case)
            )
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
        holds = self._board.meets(rule, reading, reading.value)
        return bool(holds and self._board.applies(rule, reading.key, book.now, book.wall))

    def _time(self, name: str, rule: Rule, key: str, verdict: Verdict) -> float:
        """Since when the verdict has stood."""
        now = self._book.now
        last, since = self._since[name].get(key, (None, now))
        if last == verdict and since >= self._board.floor:
            return since
        if verdict != Verdict.UNKNOWN or since >= self._started_at:  # a stored timer awaits a real reading
            self._since[name][key] = verdict, now
        if verdict == Verdict.HOLDS and rule.hold and self._feeds.of(rule.watch).sensor.interval is None:
            self._book.commit_at_tick = True  # a device may say it only once
        if verdict in (Verdict.CLEAR, Verdict.LIFTED):
            self._incidents.forget_named(name, key)
        return now

    def _title(self, rule: Rule, reading: Reading) -> str:
        own = rules.titled(rule, reading.key, show(reading.shown, reading.unit))
        return str(self._mask(own) or self._describe(rule, reading))

    def _describe(self, rule: Rule, reading: Reading) -> str:
        return str(self._mask(rules.describe(rule, reading, self._board.excess(rule, reading.key))))

    def _evidence(self, rule: Rule, reading: Reading) -> list[str]:
        """A title of the owner's does not hide what was read."""
        said = [self._describe(rule, reading)] if rule.title else []
        return said + [reading.detail] * bool(reading.detail and not reading.private)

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
            if verdict == Verdict.HOLDS or not rule.title:
                case.evidence = self._evidence(rule, reading) or case.evidence
            book.save(case, urgent=False)
        elif verdict != Verdict.UNKNOWN or case.seen_at >= self._started_at:
            case.stale_at = 0  # after a restart, stored evidence stands until a reading replaces it
