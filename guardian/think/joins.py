"""One incident for each cause. The others join it, and get no change, model call or message of their own."""

import math
from contextlib import suppress
from fnmatch import fnmatchcase

from guardian.act.undoing import lapse
from guardian.config.notify import SEVERITIES
from guardian.config.tables import Config, Rule
from guardian.core.book import Book
from guardian.core.machines import CASES, Step
from guardian.sense.graph import is_secondhand
from guardian.sense.incidents import LAST_WORDS
from guardian.sense.rules import Verdict
from guardian.sense.senses import Senses
from guardian.think.investigations import RECOVERY
from state.records import Case, CaseState, ChangeState, Evidence
from state.store import StorageError

LATE_CAUSE = 15  # seconds beyond its `for`, by which a cause that is in sight has an incident
EASED_BY = 2  # per cent of a disk, with which a service may be able to run again
OLD_NEWS = 600  # seconds after the last word of an incident, from which a new outage by it is news
_STORAGE = "mount:", "disk:", "pool:"  # each of their rules is for a fault of its own kind


class Joins:
    def __init__(self, config: Config, book: Book, senses: Senses) -> None:
        self._rules, self._book, self._senses = config.file.rule, book, senses
        self._hold = config.file.discover.hold.total_seconds() if config.file.discover else 0
        self._built_in = config.built_in
        self._orphaned_at: dict[str, float] = {}  # by symptom: when its cause was over
        self._worsened_at: dict[str, float] = {}  # by cause
        self._fullest: dict[str, float] = {}  # by symptom: how full the disk that it blames has been

    def step(self) -> None:
        book = self._book
        for notes in self._orphaned_at, self._worsened_at, self._fullest:
            for id in [id for id in notes if id not in book.cases]:
                del notes[id]
        for case in book.incidents():
            if (rule := self._rules.get(case.rule)) is None or Step.JOIN not in CASES[case.state]:
                continue
            leader = book.cases.get(case.joined_to)
            if leader and not (_was_a_guess(case, rule, leader) or self._has_eased(case, rule, leader)):
                continue
            if case.state == CaseState.JOINED and not rule.depends_on:  # what it blamed has been mended
                self._see_off(case, rule)
            elif leader := self._just_mended(case):
                case.blames = ""
                self._join(case, leader)
            elif leader := self._leader(case, rule):
                self._tell_if_worse(case, leader)
                self._join(case, leader)
            elif case.joined_to:
                self._see_off(case, rule)
            elif case.untold and not self._awaits_cause(case, rule):
                self._senses.incidents.announce(case)

    def _has_eased(self, case: Case, rule: Rule, leader: Case) -> bool:
        """A disk's incident lasts until much is free, and what died of it need not wait for that."""
        is_for_space = case.blames.startswith("mount:") and leader.rule in self._rules and not rule.depends_on
        if (
            not is_for_space
            or self._rules[leader.rule].above is None
            or (level := self._senses.level(leader)) is None
        ):
            return False
        self._fullest[case.id] = max(level, self._fullest.get(case.id, level))
        return level <= self._fullest[case.id] - EASED_BY

    def _just_mended(self, case: Case) -> Case | None:
        """Errors and bad replies from before a fix took hold may be noticed only after it."""
        book, standing = self._book, self._senses.graph.standings.get(case.subject)
        if not (case.untold and standing and standing.since and is_secondhand(case.subject, standing)):
            return None
        began = book.now - (book.wall - standing.since)
        for change in book.recent.values():
            ended = book.now if change.state == ChangeState.ACTING else change.ended_at or -math.inf
            is_in_its_wake = began < ended + LAST_WORDS and book.now < ended + self._hold + RECOVERY
            if (
                is_in_its_wake
                and change.purpose == "fix"
                and (change.rule, change.key) != (case.rule, case.key)
            ):
                with suppress(StorageError):
                    mended = book.cases.get(change.case) or book.store.case(change.case)
                    if mended and mended.cause:
                        return mended
        return None

    def _leader(self, case: Case, rule: Rule) -> Case | None:
        if not (rule.depends_on or case.blames):
            return None
        others = [each for each in self._book.incidents() if each is not case and each.joined_to != case.id]
        for other in others:
            if any(self._is_named(name, case, other) for name in rule.depends_on):
                leader = self._head(other)
                if not leader.closed:
                    return leader if not leader.joined_to else None
        alike = [each for each in others if case.blames and each.blames == case.blames]
        alike = [each for each in alike if self._may_stand_for(self._head(each), case)]
        first = self._head(min([case, *alike], key=_precedence))
        return None if first is case or first.joined_to else first

    def _head(self, case: Case) -> Case:
        return self._book.cases.get(case.joined_to, case)

    def _may_stand_for(self, leader: Case, case: Case) -> bool:
        """Whether the owner learns of the one all that they need to know of the other."""
        is_graver = self._gravity(case) > self._gravity(leader)
        if leader.closed or (leader.silenced and is_graver and not self._senses.silences.covers(case)):
            return False
        if leader.subject != case.subject:
            return True
        are_built_in = {f"rule.{case.rule}", f"rule.{leader.rule}"} <= self._built_in
        return are_built_in and not (is_graver or case.subject.startswith(_STORAGE))

    def _gravity(self, case: Case) -> int:
        return SEVERITIES.index(rule.severity) if (rule := self._rules.get(case.rule)) else 0

    def _tell_if_worse(self, case: Case, leader: Case) -> None:
        """A disk that was told as nearly full last week has only now taken a database down."""
        book, severity, is_first = (
            self._book,
            self._rules[case.rule].severity,
            leader.id not in self._worsened_at,
        )
        if not (case.untold and case.blames and severity == "critical") or leader.untold:
            return
        is_graver = self._gravity(case) > self._gravity(leader)
        if (is_graver and is_first) or book.now > self._worsened_at.get(
            leader.id, leader.opened_at
        ) + OLD_NEWS:
            self._worsened_at[leader.id] = book.now
            text = f"it has got worse: {case.title}"
            book.record("worsened", text, leader, book.current(leader), loudness=severity)

    def _is_named(self, name: str, case: Case, other: Case) -> bool:
        """Where both rules watch the same devices, only the same device is a cause."""
        if name != other.rule:
            return bool(other.subject) and fnmatchcase(other.subject, name)
        cause = self._rules.get(name)
        return other.key == case.key or not (
            cause and case.key and self._senses.board.get(cause.watch, case.key)
        )

    def _join(self, case: Case, leader: Case) -> None:
        book, case.joined_to, case.untold = self._book, leader.id, False
        self._orphaned_at.pop(case.id, None)
        self._fullest.pop(case.id, None)
        text = f"{case.title}; it is a symptom of incident {leader.id}: {leader.title}"
        book.move(case, Step.JOIN, f"a symptom of {leader.id}", text, joined_to=leader.id, key=case.key)
        if (change := book.current(case)) and change.state == ChangeState.PENDING:
            lapse(book, change, f"its incident is a symptom of {leader.id}")
        for symptom in [each for each in book.incidents() if each.joined_to == case.id and not each.closed]:
            self._join(symptom, leader)

    def _awaits_cause(self, case: Case, rule: Rule) -> bool:
        """Whether what it depends on is failing, or has not been looked at, and may yet get an incident."""
        book, senses, waited = self._book, self._senses, self._book.now - case.opened_at
        if senses.incidents.is_investigated(case) and not case.blames:
            return waited < LATE_CAUSE
        blamed = senses.graph.standings.get(case.blames) if case.blames != case.subject else None
        if blamed and (blamed.fault or case.blames.startswith("mount:")) and waited < self._hold + LATE_CAUSE:
            return True
        for name in rule.depends_on:
            cause = self._rules.get(name)
            if waited >= (cause.hold.total_seconds() if cause else self._hold) + LATE_CAUSE:
                continue
            if cause is None:
                if any(
                    each.fault and fnmatchcase(subject, name)
                    for subject, each in senses.graph.standings.items()
                ):
                    return True
            elif not senses.feeds.has_looked_since(cause.watch, case.opened_at) or (
                senses.board.worst_since(cause, -math.inf, book.now, book.wall) == Verdict.HOLDS
            ):
                return True
        return False

    def _see_off(self, case: Case, rule: Rule) -> None:
        """A symptom that outlives its cause becomes an incident."""
        book, feeds = self._book, self._senses.feeds
        since = self._orphaned_at.setdefault(case.id, book.now)
        if case.rests_on == Evidence.LINES:
            has_outlived = case.seen_at > since + LAST_WORDS
            if not has_outlived and book.now > since + self._senses.incidents.patience(case):
                self._senses.incidents.close(case, "quiet", "it has gone quiet")
        else:
            has_outlived = book.now >= since + RECOVERY and feeds.has_looked_since(
                rule.watch, since + RECOVERY
            )
            has_outlived = has_outlived and self._senses.incidents.is_fresh(case)
        if has_outlived and case.state == CaseState.JOINED:
            case.joined_to, case.blames, case.cause, case.grounds, case.advice = "", "", "", [], ""
            case.untold, case.opened_at = True, book.now
            book.move(case, Step.RETRY, "it has outlived its cause")


def _was_a_guess(case: Case, rule: Rule, leader: Case) -> bool:
    """It joined only as it came in the wake of a fix, and that fix is over without having mended it."""
    return not (case.blames or rule.depends_on) and (bool(leader.closed) or Step.JOIN in CASES[leader.state])


def _precedence(case: Case) -> tuple[bool, bool, bool, float]:
    """One that is being mended leads; then one that was told; that of what is at fault; the oldest."""
    is_busy = Step.JOIN not in CASES[case.state]
    return not is_busy, case.untold or bool(case.joined_to), case.subject != case.blames, case.opened_at
