"""What people, and runs in other processes, ask of the daemon."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from guardian.act.changes import Changes
from guardian.act.runbooks import Runbooks
from guardian.config.reader import nearest
from guardian.core.book import Book
from guardian.core.machines import CASES, Step
from guardian.core.pulse import LOOK_EVERY
from guardian.sense.senses import Senses
from plumbing.words import span
from state import inbox
from state.history import HOUR
from state.records import Answer, Case, CaseState, Change, ChangeState, Evidence, Request, Silence
from state.store import StorageError

SECOND_TAP = 60  # seconds after the end of a pause in which a bare `resume` is taken for a repeat


class Declined(Exception):
    pass


@contextmanager
def _declining() -> Iterator[None]:
    try:
        yield
    except ValueError as why:
        raise Declined(str(why)) from None


class Orders:
    def __init__(
        self, book: Book, senses: Senses, changes: Changes, runbooks: Runbooks, admit: Callable[[Change], str]
    ) -> None:
        """`admit` says why a change that a goal or a question proposes is not taken, if it is not."""
        self._book, self._senses, self._changes, self._runbooks = book, senses, changes, runbooks
        self._admit = admit
        self.is_reload_due = False
        self._asked_at = 0.0  # of the request being answered
        self._asked_by = ""
        book.markers.append(lambda *_: {"by": self._asked_by} if self._asked_by else {})
        self._paused_until: float | None = book.store.get("paused_until", float | None, None)
        self._unpaused_at = self._looked_at = -math.inf

    def expect(self) -> None:
        self._looked_at = -math.inf

    def carry_out(self) -> None:
        if self._book.wall >= (self._paused_until or math.inf):
            self._set_paused(False, "the pause has run out")
        if self._book.now < self._looked_at + LOOK_EVERY or self._book.stall:
            return
        with suppress(StorageError):
            for id, at, request in inbox.unanswered(self._book.store):
                self._asked_at, self._asked_by = at, request.by
                try:
                    answer: Answer = getattr(self, f"_{request.verb}")(request)
                except Declined as why:
                    answer = Answer(False, str(why))
                finally:
                    self._asked_by = ""
                inbox.answer(self._book.batch, id, answer)
            self._looked_at = self._book.now

    def _reload(self, _request: Request) -> Answer:
        self.is_reload_due = True
        return Answer(True, "the config is being loaded again")

    def _change(self, request: Request) -> Change:
        if (change := self._book.change(request.subject)) is None:
            raise Declined(f"there is no change {request.subject}")
        return change

    def _pending(self, request: Request) -> Change:
        if (change := self._change(request)).state != ChangeState.PENDING:
            raise Declined(
                f"it is not waiting for approval; it is {change.state}: {change.note or change.summary}"
            )
        if request.sight not in ("", change.sight):
            raise Declined("the change is no longer the one that was shown; look at it again")
        return change

    def _approve(self, request: Request) -> Answer:
        self._changes.approve(change := self._pending(request), self._asked_at)
        return Answer(True, f"approved: {change.summary}", change.id)

    def _deny(self, request: Request) -> Answer:
        book, change = self._book, self._pending(request)
        book.strike(change, change.rule, change.key, days=1 if change.purpose == "fix" else 30)
        for case in book.sharing(change):
            book.strike(change, case.rule, case.key)
        book.move(change, Step.DENY, request.reason, f"denied: {change.summary}", reason=request.reason)
        return Answer(True, f"denied: {change.summary}")

    def _undo(self, request: Request) -> Answer:
        book, change = self._book, self._change(request)
        actuator = self._changes.actions.get(change.action)
        if not change.stands or change.purpose == "undo":
            raise Declined(
                f"there is nothing to undo: it is {'already undone' if change.undone else change.state}"
            )
        if actuator is None or not actuator.can_undo:
            raise Declined(f"the action {change.action} has no undo")
        book.record("undo_asked", f"asked to undo: {change.summary}", change=change)
        why = book.store.mask(request.reason) or "the owner asked for it"
        undo = self._changes.undoing.undo(change, why, "person")
        book.strike(change, change.rule, change.key, days=30 if change.diff else 1)
        if change.state == ChangeState.APPLIED:
            book.move(change, Step.SETTLE, change.note)
        for case in book.sharing(change):
            if case.kind == "incident" and case.state == CaseState.VERIFYING:
                book.escalate(case, "the owner asked to undo the fix")
        return Answer(True, f"undoing: {change.summary}", undo.id)

    def _dismiss(self, request: Request) -> Answer:
        if (case := self._book.cases.get(request.subject)) is None or case.closed:
            raise Declined(f"there is no open incident {request.subject}")
        if any(change.state == ChangeState.ACTING for change in self._book.changes_of(case)):
            raise Declined("its change is being made just now; try again in a moment")
        if case.kind == "incident":
            self._senses.incidents.close(case, "dismissed", "the owner dismissed it")
        else:
            self._book.move(
                case, Step.CLOSE, "the owner dismissed it", "the owner dismissed it", "turn_ended"
            )
        return Answer(True, f"dismissed: {case.title}")

    def _drop(self, request: Request) -> Answer:
        watch, _, key = request.subject.removesuffix("]").partition("[")
        if not (feed := self._senses.feeds.get(watch)) or not feed.sensor.forget(key):
            raise Declined(f"there is no device {request.subject}")
        self._book.record(
            "forgotten", f"the owner said that {request.subject} is gone", sensor=request.subject
        )
        return Answer(True, f"forgot {request.subject}; it is watched again if it reports")

    def _action(self, request: Request) -> str:
        name, actions = request.subject, self._changes.actions
        if name not in actions:
            raise Declined(f"there is no action {name}{nearest(name, actions)}")
        if actions.settings(name).gate == "dry-run":
            raise Declined(f'{name} has gate = "dry-run", so it never acts; change that in the config')
        return name

    def _arm(self, request: Request) -> Answer:
        names = self._changes.probations.arm(request.subject and self._action(request))
        still = "; but Guardian was started with --dry-run" if self._changes.dry_run else ""
        return Answer(True, (f"armed: {', '.join(names)}" if names else "no action was on probation") + still)

    def _disarm(self, request: Request) -> Answer:
        with _declining():
            return Answer(True, self._changes.probations.disarm(self._action(request)))

    def _pause(self, request: Request) -> Answer:
        lasting = f"for {span(request.seconds)}, or " if request.seconds else ""
        text = f"paused: nothing is changed {lasting}until `guardian resume`"
        self._set_paused(True, text, self._end_of(request))
        return Answer(True, text)

    def _end_of(self, request: Request) -> float | None:
        """A date. The time counts from the order, which may have waited for the daemon."""
        return request.seconds and self._book.wall - (self._book.now - self._asked_at) + request.seconds

    def _set_paused(self, paused: bool, text: str, until: float | None = None) -> None:
        if (self._changes.paused, self._paused_until) != (paused, until):
            self._changes.paused, self._paused_until = paused, until
            self._book.batch.put("paused", paused)
            self._book.batch.put("paused_until", until)
            self._book.record("paused" if paused else "resumed", text)

    def _silence(self, request: Request) -> Answer:
        silences = self._senses.silences
        with _declining():
            name, until = silences.name_for(request.subject), self._end_of(request)
            reason = self._book.store.mask(request.reason)
            silence = Silence(name=name, until=until, window=request.window, reason=reason)
            return Answer(True, silences.begin(silence))

    def _unsilence(self, request: Request) -> Answer:
        silences, reason = self._senses.silences, self._book.store.mask(request.reason)
        with _declining():
            return Answer(True, silences.end(silences.name_for(request.subject), reason))

    def _unpause(self, request: Request) -> Answer:
        if self._changes.paused:
            self._unpaused_at = self._asked_at
        self._set_paused(False, "no longer paused")
        return Answer(True, "no longer paused")

    def _resume(self, request: Request) -> Answer:
        if self._changes.paused and not request.subject:
            return self._unpause(request)
        if self._asked_at < self._unpaused_at + SECOND_TAP and not request.subject:
            return Answer(
                True, "the pause has just ended; to go on after a halt, name it: guardian resume ID"
            )
        able = [case for case in self._book.cases.values() if Step.RESUME in CASES[case.state]]
        # An alert or a dismissal is no halt, so only its own id has it planned anew.
        stopped = [case for case in able if case.state not in (CaseState.ALERTED, CaseState.DISMISSED)]
        chosen = [case for case in able if case.id == request.subject]
        chosen += [case for case in stopped if request.subject in ("", case.rule)]
        if request.subject and not chosen:
            raise Declined(f"{request.subject} is not halted")
        for case in chosen:
            self._go_on(case, is_named=case.id == request.subject)
        return Answer(
            True, "\n".join(f"resumed {case.id}: {case.title}" for case in chosen) or "nothing was halted"
        )

    def _go_on(self, case: Case, is_named: bool) -> None:
        """What was denied is offered again only to an owner who names the incident."""
        book = self._book
        for change in book.struck(case) if case.exhausted else ():
            if is_named or change.state != ChangeState.DENIED:
                change.struck_for = [each for each in change.struck_for if each != (case.rule, case.key)]
                book.save(change)
        case.attempts, case.runs, case.rung, case.run, case.waits_for = 0, 0, 0, "", None
        case.resumed, case.exhausted, case.flapping = True, False, False
        if case.rests_on == Evidence.LINES:
            case.seen_at, case.backlog = book.now, False
        book.move(case, Step.RESUME, tell="the owner said to go on")

    def _forget(self, request: Request) -> Answer:
        if not self._runbooks.forget(request.subject):
            raise Declined(f"there is no runbook {request.subject}")
        self._book.record("retired", f"the owner removed the runbook {request.subject}")
        return Answer(True, f"forgot {request.subject}")

    def _propose(self, request: Request) -> Answer:
        change = request.change
        assert change
        if self._asked_at < self._book.now - HOUR:
            self._book.record(
                "lapsed", f"{change.summary} will not run: it was queued too long ago", change=change
            )
            raise Declined("it was queued too long ago")
        if refusal := self._admit(change):
            raise Declined(refusal)
        self._changes.propose(change, is_fresh=self._asked_at > self._book.now - 1)
        return Answer(True, change.summary, change.id)
