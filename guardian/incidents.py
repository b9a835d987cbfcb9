"""Opens an incident when a rule holds, keeps its evidence current, and closes it when the problem is over."""

import math
from collections import deque
from contextlib import suppress

from guardian import rules
from guardian.act.changes import Changes
from guardian.book import Book
from guardian.cases import Step
from guardian.config import Rule
from guardian.parts import Parts, call_of
from guardian.rules import Verdict
from guardian.sensing import Sensing
from sensors.base import Finding, Reading
from state.history import DAY
from state.records import Case, CaseState, ChangeState
from state.store import StorageError

OVERFLOW = "(more)"  # the key of the one incident that stands for all past a rule's cap
MOST_SAMPLES = 3
RECURS = (3, 10, 30, 100)  # times within a week that are worth a word
USUAL_PATIENCE = 600
FIRST_WORDS = 5  # seconds after a start in which devices may say that a problem is over


class Incidents:
    def __init__(self, parts: Parts, book: Book, sensing: Sensing, changes: Changes) -> None:
        self._parts, self._book, self._sensing, self._changes = parts, book, sensing, changes
        self._board, self._rules = sensing.board, parts.config.file.rule
        self._by_reading: dict[str, list[str]] = {}
        for name, rule in self._rules.items():
            for condition in () if rule.is_for_lines else (rule, *rule.when):
                self._by_reading.setdefault(condition.watch, []).append(name)
        self._since: dict[str, dict[str, tuple[Verdict, float]]] = {name: {} for name in self._rules}
        self._rates: dict[str, deque[tuple[float, int]]] = {}
        self._started_at = book.now
        self.was_away = False  # for so long that what the logs gathered meanwhile is old
        self.over: dict[str, Reading | None] = {}  # by case: the reading that shows it, if one does
        sensing.on_findings = self._take_findings
        changes.lacks_evidence = lambda change: (
            change.purpose == "fix"
            and not any(self.is_fresh(case, change.approved_at) for case in book.sharing(change))
        )

    def all(self) -> list[Case]:
        return [case for case in self._book.cases.values() if case.kind == "incident"]

    def is_fresh(self, case: Case, approved_at: float | None = None) -> bool:
        """Whether the evidence is good enough to act on."""
        if case.stale_at is None and (approved_at or -math.inf) >= self._board.floor:
            return True  # a dead program logs nothing more, so a person's word is all that can come
        if case.stale_at is not None and case.seen_at < self._started_at and not self._may_trust_stored(case):
            return False
        is_current = case.stale_at is None or self._book.now < case.stale_at
        return is_current and not case.backlog and case.seen_at >= self._board.floor

    def _may_trust_stored(self, case: Case) -> bool:
        """Evidence from before a restart stands only if the sensor cannot be asked, and has not spoken."""
        rule = self._rules.get(case.rule)
        only_listens = rule is not None and self._parts.watched_by(rule).interval is None
        return only_listens and self._book.now > self._started_at + FIRST_WORDS

    def patience(self, case: Case) -> float:
        """`verify_within`, which is also how long a log must be quiet."""
        rule = self._rules[case.rule]
        if rule.verify_within is not None:
            return rule.verify_within.total_seconds()
        interval = self._board.intervals.get((rule.watch, case.key), self._parts.watched_by(rule).interval)
        return max(USUAL_PATIENCE, 2 * (interval or 0))

    def drop_orphans(self) -> None:
        for case in self.all():
            rule = self._rules.get(case.rule)
            if rule is None or (rule.is_for_lines != (case.stale_at is None) and case.key != OVERFLOW):
                self.over[case.id] = None

    def evaluate(self, everything: bool) -> None:
        changed, self._sensing.changed = self._by_reading if everything else self._sensing.changed, set()
        for name in dict.fromkeys(rule for watch in changed for rule in self._by_reading.get(watch, ())):
            self._evaluate(name, self._rules[name])
        for case in self.all() if everything else ():
            if case.stale_at is None and case.rule in self._rules and self._is_quiet(case):
                self.close(case, "quiet", "it has gone quiet")

    def _evaluate(self, name: str, rule: Rule) -> None:
        book = self._book
        before, self._since[name] = self._since[name], {}
        for reading in self._board.matching(rule):
            verdict = self._board.judge(rule, reading, book.now, book.wall)
            last, since = before.pop(reading.key, (None, 0))
            since = since if last == verdict and since >= self._board.floor else book.now
            self._since[name][reading.key] = verdict, since
            case = book.problems.get((name, reading.key))
            if case is None and verdict == Verdict.HOLDS and book.now - since >= rule.hold.total_seconds():
                case = self._open(name, reading.key, rules.describe(rule, reading), [reading.detail])
            if case:
                self._update(case, rule, reading, verdict, book.now - since)
        for case in self.all():
            is_unread = case.rule == name and case.stale_at is not None and case.key not in self._since[name]
            if is_unread and (case.key in before or self._has_full_view(rule)):
                self.over[case.id] = None

    def _has_full_view(self, rule: Rule) -> bool:
        """Whether a reading that is not on the board does not exist."""
        feed = self._sensing.feed_of(rule.watch)
        has_reported = feed.sensor.interval is not None and feed.reported_at is not None and not feed.problem
        known = self._board.readings.get(rule.watch, {}).values()
        return has_reported and all(reading.value is not None for reading in known)

    def _update(self, case: Case, rule: Rule, reading: Reading, verdict: Verdict, lasted: float) -> None:
        book = self._book
        self.over.pop(case.id, None)
        if case.key == OVERFLOW != reading.key:
            case.seen_at = book.now
        elif verdict in (Verdict.HOLDS, Verdict.BETWEEN):
            vouched = reading.fresh_for == math.inf
            case.seen_at = book.now if vouched else reading.at
            lasts = 60 + 2 * self._parts.config.file.tick.total_seconds() if vouched else reading.fresh_for
            case.stale_at = case.seen_at + lasts
            if verdict == Verdict.HOLDS:
                case.title = self._parts.redactor.text(rules.describe(rule, reading))
            if reading.detail and not reading.private:
                case.evidence = [self._parts.redactor.text(reading.detail)]
            book.save(case, urgent=False)
        elif verdict != Verdict.UNKNOWN or case.seen_at >= self._started_at:
            case.stale_at = 0  # after a restart, stored evidence stands until a reading replaces it
            if verdict != Verdict.UNKNOWN and lasted >= rule.clear_for.total_seconds():
                self.over[case.id] = reading

    def _take_findings(self, findings: list[Finding], backlog: bool) -> None:
        book, mask = self._book, self._parts.redactor.text
        is_old = backlog and self.was_away
        for finding in findings:
            rule = self._rules[finding.rule]
            if not self._board.applies(rule, "", book.now, book.wall):
                continue
            key, count = "" if rule.rate else mask(finding.template), finding.count
            samples = [mask(sample) for sample in finding.samples]
            if (case := book.problems.get((finding.rule, key))) is None:
                if rule.rate and (count := self._rate(finding, is_old)) < rule.rate.count:
                    continue
                title = next(iter(samples), key).strip().partition("\n")[0][:200]
                case = self._open(finding.rule, key, f"{rule.watch}: {title}", samples)
                case.backlog = is_old
            case.count += count
            case.seen_at, case.backlog = book.now, case.backlog and is_old
            case.evidence = list(dict.fromkeys([*case.evidence, *samples]))[:MOST_SAMPLES]
            book.save(case, urgent=False)
            book.commit_at_tick = True

    def _rate(self, finding: Finding, is_old: bool) -> int:
        """How many lines the rule has matched within its window. Old lines are of no known time."""
        rate, now = self._rules[finding.rule].rate, self._book.now
        assert rate
        window = self._rates.setdefault(finding.rule, deque())
        if window and now - window[-1][0] < rate.within.total_seconds() / 100:
            window[-1] = window[-1][0], window[-1][1] + finding.count * (not is_old)
        elif not is_old:
            window.append((now, finding.count))
        while window and window[0][0] <= now - rate.within.total_seconds():
            window.popleft()
        if (total := sum(count for _, count in window)) >= rate.count:
            window.clear()
        return total

    def _open(self, rule: str, key: str, title: str, evidence: list[str]) -> Case:
        book, cap = self._book, self._parts.config.file.limits.open_incidents
        if sum(case.rule == rule and case.key != OVERFLOW for case in book.cases.values()) >= cap:
            if (rule, OVERFLOW) in book.problems:
                return book.problems[rule, OVERFLOW]
            key, title = OVERFLOW, f"{rule} has more than {cap} problems at once; the rest are counted here"
        mask = self._parts.redactor.text
        case = Case(
            rule=rule, key=key, title=mask(title), opened=book.wall, opened_at=book.now, seen_at=book.now
        )
        case.evidence = [mask(line) for line in evidence if line][:MOST_SAMPLES]
        book.add(case)
        book.record("opened", case.title, case, key=key, evidence=case.evidence)
        earlier = "SELECT count(*) FROM cases WHERE rule = ? AND key = ? AND at > ?"
        with suppress(StorageError):  # sensing goes on without the disk
            case.occurrence = 1 + book.store.query(earlier, rule, key, book.now - 7 * DAY)[0][0]
        if case.occurrence in RECURS:
            text = f"this keeps coming back: {case.occurrence} times within a week"
            book.record("recurring", text, case, times=case.occurrence)
        return case

    def _is_quiet(self, case: Case) -> bool:
        book, rule = self._book, self._rules[case.rule]
        quiet_for, patience = book.now - case.seen_at, self.patience(case)
        change = book.current(case) if case.state == CaseState.CHANGING else None
        if case.state in (CaseState.ALERTED, CaseState.DRY_RUN):
            longest = patience
        elif case.state in (CaseState.OPEN, CaseState.WAITING):  # a dead program is silent too, so not soon
            longest = max(patience, USUAL_PATIENCE) if self.is_fresh(case) else patience
        elif change and change.state == ChangeState.QUEUED and change.action in self._parts.actuators:
            cooldown = self._parts.config.actions[change.action].settings.cooldown.total_seconds()
            longest = max(patience, USUAL_PATIENCE) + cooldown
            quiet_for = book.now - max(case.seen_at, change.last_try_at)
        else:
            return False
        if quiet_for < longest:
            return False
        verify = self._rules.get(rule.verify)
        return not verify or self._board.is_clear_since(verify, -math.inf, book.now, book.wall) is not False

    def close(self, case: Case, how: str, text: str) -> None:
        book, rule = self._book, self._rules.get(case.rule)
        self.over.pop(case.id, None)
        book.move(case, Step.CLOSE, text)
        book.record("closed", text, case, how=how, count=case.count or None)
        made = book.changes_of(case)
        still_needed = {id for other in book.cases.values() for id in other.changes}
        for change in made:
            if change.id in still_needed:
                continue
            if change.state in (ChangeState.PENDING, ChangeState.QUEUED):
                self._changes.lapse(change, "the problem went away" if how != "dismissed" else text)
            elif change.state == ChangeState.APPLIED:
                book.move(change, Step.SETTLE, change.note)
            actuator = self._parts.actuators.get(change.action)
            if actuator and actuator.temporary and change.stands:
                self._changes.undo(change, "the problem is over")
        if rule and rule.on_clear and (fixes := [change for change in made if change.stands]):
            self._changes.clear_up(fixes[-1], *call_of(rule.on_clear))
