"""Takes each change through the gate, and starts it once its intent is stored."""

from collections.abc import Callable
from typing import Any

from actuators.base import Busy, Outcome, Refused, Status
from guardian.act import applying, gate
from guardian.act.actions import Actions
from guardian.act.doubts import Doubts
from guardian.act.probation import Probations
from guardian.act.undoing import Undoing, lapse
from guardian.config.tables import Config
from guardian.core.book import Book
from guardian.core.jobs import Jobs
from guardian.core.machines import Step
from guardian.sense.senses import Senses
from state.history import HOUR
from state.records import QUESTIONS, CaseState, Change, ChangeState

PREVIEW_LASTS = 5  # seconds; after a longer wait the preview is made again
_HALTABLE = (CaseState.OPEN, CaseState.THINKING, CaseState.PENDING, CaseState.CHANGING, CaseState.VERIFYING)


def _shown(change: Change) -> dict[str, Any]:
    """The journal fields that say exactly what a change is."""
    preview = {"summary": change.summary, "targets": sorted(change.targets)}
    preview |= {"diff": change.diff} if change.diff else {}
    return {
        "preview": preview,
        "arguments": change.preview.arguments,
        "why": change.reason,
        "source": change.source,
    }


class Changes:
    def __init__(
        self, config: Config, actions: Actions, book: Book, jobs: Jobs, senses: Senses, dry_run: bool
    ) -> None:
        self._file, self.actions, self._book, self._jobs = config.file, actions, book, jobs
        self.dry_run = dry_run
        self.paused: bool = book.store.get("paused", bool, False)
        self.probations = Probations(config, actions, book)
        self.doubts = Doubts(config, actions, book, senses)
        self.undoing = Undoing(config, actions, book)
        self.last_ended_at = 0.0
        self._previewed_at: dict[str, float] = {}

    def is_rehearsing(self, action: str) -> bool:
        if action not in self.actions:
            return False
        return (
            self.dry_run
            or self.actions.settings(action).gate == "dry-run"
            or self.probations.left(action) > 0
        )

    def propose(self, change: Change, is_fresh: bool = True) -> None:
        self._book.move(change, Step.OPEN)
        if is_fresh:
            self._previewed_at[change.id] = self._book.now

    def recover(self) -> None:
        """Looks at what was under way when the last daemon ended. Nothing is blindly repeated."""
        edited = self._book.edited("fixes", {name: rule.fix for name, rule in self._file.rule.items()})
        for change in list(self._book.live.values()):
            is_old_fix = (change.source, change.purpose) == ("rule", "fix") and change.rule in edited
            if change.state == ChangeState.ACTING:
                self._run(change, applying.inspect)
            elif (
                is_old_fix
                and change.state in (ChangeState.QUEUED, ChangeState.PENDING)
                and self._is_allowed(change)
            ):
                lapse(self._book, change, "the rule has another `fix` now")
            elif change.state == ChangeState.PENDING and change.action in self.actions:
                self._preview_again(change)
        self.end_temporary()

    def end_temporary(self) -> None:
        """Even when paused: no process may stay throttled with nobody there to restore it."""
        for change in list(self._book.recent.values()):
            self._end_if_temporary(change)

    def _end_if_temporary(self, change: Change) -> None:
        if self.undoing.is_temporary(change):
            self._start(self.undoing.undo(change, "it ends when Guardian stops"))

    def act(self) -> None:
        for change in list(self._book.live.values()):
            if change.state in (ChangeState.QUEUED, ChangeState.PENDING):
                if change.action not in self.actions:
                    lapse(self._book, change, f"the action {change.action} is no longer in the config")
                elif change.purpose in ("fix", "work") and not self._is_allowed(change):
                    lapse(self._book, change, f"{change.rule} no longer allows {change.action}")
                elif self._has_waited_too_long(change):
                    lapse(self._book, change, f"it waited for too long: {change.note}")
                elif change.state == ChangeState.QUEUED and not self._jobs.is_busy_with(change.id):
                    self._admit(change)
        if len(self._previewed_at) > len(self._book.live):
            self._previewed_at = {id: at for id, at in self._previewed_at.items() if id in self._book.live}

    def _is_allowed(self, change: Change) -> bool:
        file = self._file
        scopes = file.rule if change.purpose == "fix" else file.goal
        names = {change.rule, *(case.rule for case in self._book.sharing(change))}
        return QUESTIONS in names or any(
            change.action in scopes[name].actions for name in names & scopes.keys()
        )

    def _has_waited_too_long(self, change: Change) -> bool:
        """No sensor says whether the work of a goal or a question is still wanted."""
        longest = HOUR + self.actions.settings(change.action).cooldown.total_seconds()
        is_queued_work = (change.purpose, change.state) == ("work", ChangeState.QUEUED)
        return is_queued_work and self._book.now > change.last_try_at + longest

    def _admit(self, change: Change) -> None:
        book, settings = self._book, self.actions.settings(change.action)
        if change.purpose in ("fix", "work"):
            if objection := self.doubts.objection(change):
                change.approved_at = None
                change.object(f"the gate: {objection}")
            verdict = gate.admit(change, settings, self.is_rehearsing(change.action))
        else:  # approved along with the change that it follows
            followed = book.change(change.follows)
            is_other = followed is None or followed.action != change.action
            is_dry = is_other and not self.dry_run and self.is_rehearsing(change.action)
            verdict = gate.Pass.DRY_RUN if is_dry else gate.Pass.GO
        if verdict == gate.Pass.DRY_RUN:
            book.move(change, Step.REHEARSE, tell=f"dry run: would {change.summary}", **_shown(change))
        elif verdict == gate.Pass.CONFIRM:
            change.remind_at, case = book.now + HOUR, book.cases.get(change.case)
            text = f"waiting for approval to {change.summary}: guardian approve {change.id}"
            more: dict[str, Any] = {"objection": change.objection, "evidence": case and case.evidence}
            book.move(change, Step.ASK, change.objection, text, **_shown(change), **more)
        elif (why := self._must_wait(change)) is not None:
            self._defer(change, why)
        elif change.purpose == "undo":
            self._start(change)
        elif not self._is_blocked(change):
            if self._previewed_at.get(change.id, 0) > book.now - PREVIEW_LASTS:
                self._start(change)
            else:
                self._preview_again(change)

    def _must_wait(self, change: Change) -> str | None:
        """Why; an empty reason is a wait too short to mention."""
        book = self._book
        if self.paused or self.dry_run:
            return "Guardian is paused" if self.paused else "Guardian was started with --dry-run"
        if problem := self.actions[change.action].unavailable():
            return problem
        for other in book.live.values():
            if other.state == ChangeState.ACTING and other.targets & change.targets:
                return ""
        if book.now < change.due_at:
            return ""
        if change.purpose == "undo":
            return None
        if change.approved_at is None and any(case.silenced for case in book.sharing(change)):
            return "its incident is silenced"
        if change.purpose == "on_clear":
            fixes = (each for case in book.cases.values() for each in book.changes_of(case))
            followed = book.change(change.follows)
            targets = change.targets | (followed.targets if followed else frozenset())
            if any(each.targets & targets and (each.stands or each.id in book.live) for each in fixes):
                return "an open incident still needs it as it is"
            return None
        if self.doubts.lacks_evidence(change):
            return "there is no fresh evidence of the problem"
        settings = self.actions.settings(change.action)
        if book.now < gate.cooldown_ends(settings, self._earlier(change)):
            return f"the cooldown of {change.action}"
        return None

    def _earlier(self, change: Change) -> list[Change]:
        return gate.on_same_target(change, list(self._book.recent.values()))

    def _defer(self, change: Change, why: str) -> None:
        if why and why != change.note:
            change.note = why
            self._book.save(change)
            self._book.record("deferred", f"{change.summary} waits: {why}", change=change)

    def _is_blocked(self, change: Change) -> bool:
        book, settings = self._book, self.actions.settings(change.action)
        if change.purpose == "on_clear":
            return False
        block = gate.block(change, settings, list(book.recent.values()), book.now)
        if block is None or any(case.resumed for case in book.sharing(change) if case.kind == "incident"):
            return False
        book.move(
            change, Step.REFUSE, block.text, f"will not {change.summary}: {block.text}", reason=block.text
        )
        rivals = [each for each in book.cases.values() if each.rule == block.rival]
        for stopped in [*book.sharing(change), *rivals]:
            if stopped.kind == "incident" and stopped.state in _HALTABLE:
                current = book.current(stopped)
                if current and current.state in (ChangeState.QUEUED, ChangeState.PENDING):
                    lapse(self._book, current, block.text)
                book.halt(stopped, block.reason, block.text)
        return True

    def _preview_again(self, change: Change) -> None:
        def preview() -> Change | Refused:
            try:
                return self.actions.previewed(change)
            except Refused as refusal:
                return refusal

        def compare(fresh: Change | Refused) -> None:
            if change.state not in (ChangeState.QUEUED, ChangeState.PENDING) or self.last_ended_at > began:
                return
            was_shown = change.approved_at is not None or change.state == ChangeState.PENDING
            if isinstance(fresh, Busy):  # no reason to lose an approval
                change.due_at = self._book.now + PREVIEW_LASTS
                self._defer(change, "git is busy")
            elif isinstance(fresh, Refused):
                lapse(self._book, change, f"it no longer applies: {fresh}")
            elif fresh.preview != change.preview and was_shown:
                lapse(self._book, change, "its target has changed since the preview")
            else:
                change.preview, change.summary = fresh.preview, fresh.summary
                change.diff, change.objection = fresh.diff, fresh.objection
                self._previewed_at[change.id] = self._book.now

        began = self._book.now
        self._jobs.run("preview", preview, compare, Refused, change.id)

    def approve(self, change: Change, at: float) -> None:
        # An approval may itself wake the loop after a sleep, and must not count as one from before it.
        change.approved_at = self._book.now if at > self._book.now - PREVIEW_LASTS else at
        self._previewed_at.pop(change.id, None)
        self._book.move(change, Step.APPROVE, tell=f"approved: {change.summary}", **_shown(change))

    def _start(self, change: Change) -> None:
        book, stalls = self._book, self._book.stalls
        if change.state != ChangeState.QUEUED:
            return
        change.started_at, change.tries = book.now, change.tries + 1
        for case in book.sharing(change):
            case.resumed = False
        if change.purpose == "undo":
            book.move(change, Step.START, tell=f"{change.summary}, because {change.reason}", kind="undoing")
        else:
            book.move(change, Step.START, tell=change.summary, purpose=change.purpose, **_shown(change))

        def go() -> None:
            if book.stalls == stalls:
                self._run(change, applying.apply)
            else:  # the decision is old by now, so it goes through the gate again
                self._finish(
                    change, Outcome(Status.PASSING, "not started, as the state could not be written")
                )

        book.once_committed(go)

    def _run(self, change: Change, work: Callable[[Actions, Change], Outcome]) -> None:
        def finish(outcome: Outcome) -> None:
            self._finish(change, outcome)
            if work == applying.inspect:
                self._end_if_temporary(change)

        self._jobs.run(
            "act", lambda: work(self.actions, change), finish, lambda error: Outcome(Status.UNKNOWN, error)
        )

    def _finish(self, change: Change, outcome: Outcome) -> None:
        book = self._book
        self.last_ended_at = book.now
        applying.book_outcome(book, change, outcome)
        self._previewed_at.pop(change.id, None)
        for other in book.live.values():
            if other is not change and other.targets & change.targets:
                self._previewed_at.pop(other.id, None)
                if other.state == ChangeState.PENDING and not self._jobs.is_busy_with(other.id):
                    self._preview_again(other)
