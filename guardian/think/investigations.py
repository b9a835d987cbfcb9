"""Has code look for the cause of each incident that is about a part of the host."""

import math
from collections.abc import Callable
from functools import partial

from guardian.act.undoing import lapse
from guardian.core.book import Book
from guardian.core.jobs import Jobs
from guardian.core.machines import Step
from guardian.sense.senses import Senses
from machine.causes.base import Cause, Scene
from state.records import Case, CaseState

ENDING_TAKES = 5  # seconds, until it is known whether it was stopped or died
FIRST_SIGHT = 12  # seconds
PATIENCE = 90  # seconds for one investigation
CAUSE_LASTS = 120  # seconds; after a longer wait, as in a silence, it is sought again
RECOVERY = 15  # seconds for a symptom to clear after its cause has
MOST_GROUNDS = 8
MOST_CHARS = 1500  # of each
_HANDED_OVER = (CaseState.ALERTED, CaseState.ESCALATED)

# From a subject and the title of its fault. It blocks.
Investigate = Callable[[str, str, Scene], Cause]


class Investigations:
    def __init__(self, book: Book, jobs: Jobs, senses: Senses, investigate: Investigate) -> None:
        self._book, self._jobs, self._senses, self._investigate = book, jobs, senses, investigate
        self._found: dict[str, tuple[Cause, float]] = {}  # by case, until its next step: what, and when
        self._begun_at: dict[str, float] = {}  # by case, while it is looked into
        self._seen_as: dict[str, set[str]] = {}  # by case: the states in which its subject was looked into
        self._cause_down_at: dict[str, float] = {}  # by case: when the other subject that it blames last was
        self._started_at = book.now
        book.on_case(self._moved)

    def _moved(self, case: Case, step: Step) -> None:
        if step != Step.OPEN:
            self._found.pop(case.id, None)
        if case.state == CaseState.CLOSED:
            self._seen_as.pop(case.id, None)
        if case.state in (CaseState.CLOSED, CaseState.OPEN):
            self._cause_down_at.pop(case.id, None)

    def cause_of(self, case: Case) -> Cause | None:
        cause, found_at = self._found.get(case.id, (None, 0))
        return cause if self._book.now < found_at + CAUSE_LASTS else None

    def step(self) -> None:
        for case in filter(self._senses.incidents.is_investigated, self._book.incidents()):
            if case.state in _HANDED_OVER and self._has_broken_down(case):
                self._book.move(case, Step.RESUME)
            elif self._has_outlived_its_cause(case):
                self._look_anew(case)
            is_known = case.id in self._found if case.silenced else self.cause_of(case)
            if case.state != CaseState.OPEN or is_known:
                continue
            if self._book.now > self._begun_at.get(case.id, math.inf) + PATIENCE:
                self._take(case, _unexamined(case.title, "something does not answer, such as a dead mount"))
            elif (
                not self._jobs.is_busy_with(case.id) and self._sees_host(case) and self._is_still_wrong(case)
            ):
                self._start(case)

    def _sees_host(self, case: Case) -> bool:
        """A symptom may be in sight before its cause is: just after a start, or while a service ends."""
        if self._book.now < case.opened_at + ENDING_TAKES and self._senses.graph.is_in_flux():
            return False
        unread = any(
            feed.reported_at is None and feed.sensor.finds_faults for feed in self._senses.feeds.values()
        )
        return self._book.now > self._started_at + FIRST_SIGHT or not (
            unread or self._jobs.is_busy_with("graph")
        )

    def _has_broken_down(self, case: Case) -> bool:
        """A service that only logged errors, or hung, is another matter once it has failed."""
        standing = self._senses.graph.standings.get(case.subject)
        if not (standing and standing.fault and standing.is_down) or "certificate" in case.blames:
            return False
        return standing.state not in self._seen_as.get(case.id, {standing.state})

    def _has_outlived_its_cause(self, case: Case) -> bool:
        """As when the owner has started a stopped database, and its client stays down."""
        blamed = self._senses.graph.standings.get(case.blames) if case.blames != case.subject else None
        if blamed and blamed.is_down:
            self._cause_down_at[case.id] = self._book.now
        return self._book.now > self._cause_down_at.get(case.id, math.inf) + RECOVERY

    def _look_anew(self, case: Case) -> None:
        book = self._book
        if case.state == CaseState.PENDING and (change := book.current(case)):
            lapse(book, change, f"{case.blames} is no longer down")
        elif case.state in (CaseState.DRY_RUN, *_HANDED_OVER):
            book.move(case, Step.RETRY if case.state == CaseState.DRY_RUN else Step.RESUME)

    def _is_still_wrong(self, case: Case) -> bool:
        last = self._book.current(case)
        if last and any(each.follows == last.id for each in self._book.live.values()):  # it is being undone
            return False
        return self._senses.incidents.is_fresh(case)

    def _start(self, case: Case) -> None:
        scene = self._senses.graph.scene()
        if standing := scene.standings.get(case.subject):
            self._seen_as.setdefault(case.id, set()).add(standing.state)
        work = partial(self._investigate, case.subject, case.title, scene)

        def done(cause: Cause) -> None:
            del self._begun_at[case.id]
            self._take(case, cause)

        self._begun_at[case.id] = self._book.now
        self._jobs.run("investigate", work, done, partial(_unexamined, case.title), case.id)

    def _take(self, case: Case, cause: Cause) -> None:
        if case.state != CaseState.OPEN:
            return
        book, self._found[case.id] = self._book, (cause, self._book.now)
        grounds = list(dict.fromkeys(book.store.mask(list(cause.grounds))))[:MOST_GROUNDS]
        case.cause, case.advice = book.store.mask(cause.text), book.store.mask(cause.advice)
        case.grounds, case.blames = [each[:MOST_CHARS] for each in grounds], cause.blames or case.subject
        book.moves += 1
        book.save(case)


def _unexamined(title: str, why: str) -> Cause:
    return Cause(title, (f"Guardian could not look into it: {why}",), needs_person=True)
