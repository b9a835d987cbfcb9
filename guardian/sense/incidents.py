"""Opens incidents, within each rule's cap, and says how far their evidence can be trusted."""

import math
from contextlib import suppress
from typing import Any

from guardian.config.tables import Config
from guardian.core.book import Book
from guardian.core.machines import Step
from guardian.sense.graph import Graph, is_secondhand
from guardian.sense.rules import Board
from guardian.sense.sensors import Sensors
from guardian.sense.silences import Silences
from state.history import DAY, HOUR
from state.records import OVERFLOW, Case, CaseState, Evidence
from state.store import StorageError

MOST_SAMPLES = 3
MOST_NAMED = 10_000  # problems that one incident past the cap tells of one by one
SILENT_ROOM = 10  # times the cap, for symptoms, what is silenced, and log incidents that are silent by now
RECURS = (3, 10, 30, 100)  # times within a week that are worth a word
USUAL_PATIENCE = 600
SLOW_START = 4  # times `for`, that an app may take from its start to its first answer
FIRST_WORDS = 5  # seconds after a start in which devices may say that a problem is over
FIRST_LOOK = 20  # seconds beyond `for`, in which the first discovery finds what was broken already
_EXPLAINED = (
    "diagnosed",
    "pending",
    "dry_run",
    "escalated",
    "halted",
    "reminder",
)  # events that give the cause
LAST_WORDS = 5  # seconds for which a program that has failed, or has been stopped, may still write

# A problem's incidents of the last week, and those of the last hour that cost a model call or a change.
_EARLIER = """
    SELECT count(*), total(at > ? AND (json_array_length(body, '$.changes') OR json_extract(body, '$.runs')
                                       OR json_extract(body, '$.run') != ''))
    FROM (SELECT at, CAST(body AS TEXT) AS body FROM cases WHERE rule = ? AND key = ? AND at > ?)"""


class Incidents:
    def __init__(
        self, config: Config, sensors: Sensors, book: Book, board: Board, silences: Silences, graph: Graph
    ) -> None:
        self._silences, self._graph = silences, graph
        self._first_look_ends = -math.inf
        if (discover := config.file.discover) and not book.store.get("has_discovered", bool, False):
            self._first_look_ends = book.now + discover.hold.total_seconds() + FIRST_LOOK
            book.batch.put("has_discovered", True)
        book.markers.append(self._mark)
        self._config, self._sensors, self._book, self._board = config, sensors, book, board
        self._rules, self._limits, self._started_at = config.file.rule, config.file.limits, book.now

    def is_fresh(self, case: Case, approved_at: float | None = None) -> bool:
        """Whether the evidence is good enough to act on."""
        floor = self._board.floor
        if case.rests_on != Evidence.READING:
            # A dead program logs nothing more, so a person's word is all that can come.
            return (approved_at or -math.inf) >= floor or (not case.backlog and case.seen_at >= floor)
        if case.seen_at < self._started_at and not self._may_trust_stored(case):
            return False
        return self._book.now < (case.stale_at or 0) and case.seen_at >= floor

    def _may_trust_stored(self, case: Case) -> bool:
        """Evidence from before a restart stands only if the sensor cannot be asked, and has not spoken."""
        rule = self._rules.get(case.rule)
        only_listens = rule is not None and self._sensors.watched_by(rule).interval is None
        return only_listens and self._book.now > self._started_at + FIRST_WORDS

    def patience(self, case: Case) -> float:
        """`verify_within`, which is also how long a log must be quiet."""
        rule = self._rules[case.rule]
        if rule.verify_within is not None:
            return rule.verify_within.total_seconds()
        interval = self._board.intervals.get((rule.watch, case.key), self._sensors.watched_by(rule).interval)
        return max(USUAL_PATIENCE, 2 * (interval or 0))

    def open(self, case: Case) -> Case:
        """Past the cap, it gives the incident that stands for the rest, and tells of this one there."""
        if not self._is_full(case):
            return self._open(case)
        key, cap = f"{OVERFLOW} {case.pattern}".strip(), self._limits.open_incidents
        title = f"{case.rule} has more than {cap} problems at once; the rest are counted here"
        rest = self._book.problems.get((case.rule, key)) or self._open(
            Case(rule=case.rule, key=key, rests_on=Evidence.REST, title=title, pattern=case.pattern)
        )
        if case.key not in rest.named and len(rest.named) < MOST_NAMED:
            rest.named.add(case.key)
            self._book.save(rest)
            rest.evidence = [*rest.evidence, case.title][-MOST_SAMPLES:]
            self._book.record("overflowed", case.title, rest, key=case.key, pattern=case.pattern)
        return rest

    def forget_named(self, rule: str, key: str) -> None:
        """A problem past the cap is over, so its return is news."""
        if rest := self._book.problems.get((rule, OVERFLOW)):
            rest.named.discard(key)

    def is_too_early(self, case: Case, lasted: float) -> bool:
        """A site's app may still be starting, and places under the cap may be held by mere symptoms."""
        slow_start = SLOW_START * self._rules[case.rule].hold.total_seconds()
        if lasted < slow_start and self._graph.awaits_its_app(case.subject, slow_start):
            return True
        return self._is_full(case) and any(each.untold for each in self._alike(case))

    def _alike(self, case: Case) -> list[Case]:
        kind = case.rule, case.pattern, case.rests_on
        cases = self._book.incidents()
        return [
            each for each in cases if (each.rule, each.pattern, each.rests_on) == kind and not each.closed
        ]

    def _is_full(self, case: Case) -> bool:
        now, cap, own = self._book.now, self._limits.open_incidents, self._alike(case)
        is_log = case.rests_on == Evidence.LINES
        silent = sum(
            bool(each.joined_to or each.silenced) or (is_log and now >= each.seen_at + self.patience(each))
            for each in own
        )
        return len(own) - silent >= cap or len(own) >= SILENT_ROOM * cap

    def _open(self, case: Case) -> Case:
        book, actions = self._book, self._rules[case.rule].actions
        with suppress(StorageError):  # sensing goes on without the disk
            ((earlier, costly),) = book.store.query(
                _EARLIER, book.now - HOUR, case.rule, case.key, book.now - 7 * DAY
            )
            caps = (self._config.actions[name].settings.max_per_hour or 0 for name in actions)
            case.occurrence, case.flapping = earlier + 1, costly >= max([self._limits.flaps, *caps])
        case.silenced = self._silences.covers(case)
        book.move(case, Step.OPEN)
        case.untold = True
        if not self._may_be_symptom(case):
            self.announce(case)
        return case

    def is_investigated(self, case: Case) -> bool:
        """Whether code looks for its cause on the host."""
        return bool(self._config.file.discover and case.subject) and case.rule in self._rules

    def _may_be_symptom(self, case: Case) -> bool:
        if not self.is_investigated(case):
            return bool(self._rules[case.rule].depends_on)
        is_alone = len(self._book.incidents()) == 1 and not self._graph.is_troubled(apart_from=case.subject)
        return (
            bool(self._rules[case.rule].depends_on)
            or is_secondhand(case.subject, self._graph.standings.get(case.subject))
            or not is_alone
        )

    def announce(self, case: Case) -> None:
        book, case.untold = self._book, False
        book.save(case)
        book.moves += 1
        more: dict[str, Any] = {"evidence": case.evidence, "pattern": case.pattern, "subject": case.subject}
        book.record("opened", case.title, case, key=case.key, **more)
        if case.occurrence in RECURS:
            text = f"this keeps coming back: {case.occurrence} times within a week"
            book.record("recurring", text, case, times=case.occurrence)

    def _mark(self, kind: str, _text: str, case: Case | None, _fields: dict[str, Any]) -> dict[str, Any]:
        if case is None:
            return {}
        marks: dict[str, Any] = {"joined_to": case.joined_to}
        if case.subject and self._book.now < self._first_look_ends and self._was_found_broken(case):
            marks["at_start"] = True
        if case.cause and kind in _EXPLAINED:
            marks |= {"cause": case.cause, "grounds": case.grounds, "advice": case.advice}
        return marks

    def _was_found_broken(self, case: Case) -> bool:
        standing = self._graph.standings.get(case.subject)
        return standing is None or standing.since is None

    def close(self, case: Case, how: str, text: str) -> None:
        if case.untold:
            self.announce(case)
        if case.state == CaseState.DISMISSED:
            told = "the dismissed problem is over, so its return is news"
            self._book.move(case, Step.CLOSE, case.note, told, "undismissed")
        else:
            step = {"verified": Step.VERIFY, "dismissed": Step.DISMISS}.get(how, Step.CLOSE)
            self._book.move(case, step, text, text, "closed", how=how, count=case.count or None)
