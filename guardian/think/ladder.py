"""Finds an incident's next change, the cheapest first: a known fix, a model, the next model, a person."""

import re
from collections.abc import Callable
from functools import partial

from actuators.base import Busy, Refused
from guardian.act.changes import Changes
from guardian.act.runbooks import Runbooks
from guardian.config.tables import Config, Rule
from guardian.core.book import Book
from guardian.core.jobs import Jobs
from guardian.core.machines import CASES, Step
from guardian.sense.incidents import USUAL_PATIENCE
from guardian.sense.senses import Senses
from guardian.think import sharing
from guardian.think.investigations import Investigations
from guardian.think.known_fixes import Known, KnownFixes
from guardian.think.llm.ending import Ending
from guardian.think.mind import Mind
from guardian.think.runs import Runs
from machine.causes.base import Cause
from state.records import MADE, Case, CaseState, Change, ChangeState, Evidence, Halt

RETRY_BUSY = 2  # seconds
_FORBIDDEN = re.compile("Interactive authentication required|Access denied")  # as systemd says it

# The step that an incident takes, by the state that its change has reached.
_FOLLOW = {
    ChangeState.DRY_RUN: Step.REHEARSE,
    ChangeState.PENDING: Step.ASK,
    ChangeState.QUEUED: Step.QUEUE,
    ChangeState.ACTING: Step.QUEUE,
    ChangeState.FAILED: Step.REJECT,
    **dict.fromkeys(MADE, Step.APPLY),
}


Drafted = tuple[Change | None, list[tuple[str, Refused]]]  # with each action that was refused


class Ladder:
    def __init__(
        self,
        config: Config,
        book: Book,
        jobs: Jobs,
        senses: Senses,
        changes: Changes,
        runbooks: Runbooks,
        causes: Investigations,
        runs: Runs,
        mind: Mind,
    ) -> None:
        self._book, self._jobs, self._senses, self._changes = book, jobs, senses, changes
        self._causes, self._runs, self._mind = causes, runs, mind
        self._rules, self._attempts = config.file.rule, config.file.limits.attempts
        self._has_model = bool(config.file.model)
        self._known = KnownFixes(config, senses.board, changes.actions, runbooks)
        book.on_change(self._change_moved)
        book.on_case(self._count_attempt)

    def recover(self) -> None:
        for case in self._book.incidents():
            case.needs_model = False  # the config may know a fix by now
            if change := self._book.current(case):
                self._follow(case, change)

    def _change_moved(self, change: Change, _step: Step) -> None:
        followed = self._book.change(change.follows) if change.purpose == "undo" else change
        if followed and followed.purpose == "fix":
            for case in self._book.sharing(followed):
                self._follow(case, followed)

    def _follow(self, case: Case, change: Change) -> None:
        if case.state in (CaseState.CHANGING, CaseState.PENDING):
            step = Step.RETRY if change.undone else _FOLLOW.get(change.state, Step.RETRY)
            if CASES[case.state][step] != case.state:
                self._book.move(case, step)
            if step == Step.RETRY and case.rule in self._rules:
                self._senses.feeds.recheck(self._rules[case.rule].watch)
        elif case.state == CaseState.VERIFYING and change.undone:
            self._book.move(case, Step.RETRY)

    def _count_attempt(self, case: Case, step: Step) -> None:
        """The next attempt is told of this one, and starts one model higher."""
        if step in (Step.RESUME, Step.VERIFY, Step.CLOSE):
            self._known.weighed_by_model.discard(case.id)
        if step == Step.REJECT and (change := self._book.current(case)):
            is_reverted_patch = bool(change.diff) and change.state != ChangeState.FAILED
            self._book.strike(change, case.rule, case.key, days=1 if is_reverted_patch else 0)
            case.attempts, case.rung = case.attempts + 1, case.rung + (change.source == "model")

    def think(self) -> None:
        book = self._book
        for case in book.incidents():
            change = book.current(case)
            if change and case.state == CaseState.DRY_RUN and not self._changes.is_rehearsing(change.action):
                case.backlog = case.rests_on == Evidence.LINES  # a line from the dry run is no reason to act
                book.move(case, Step.RETRY)
            elif case.state == CaseState.WAITING and book.now >= case.due_at:
                book.move(case, Step.RETRY, case.note)
            if (
                case.state == CaseState.OPEN
                and case.rule in self._rules
                and not (case.silenced or case.untold)
            ):
                self._plan(case, self._rules[case.rule])

    def _plan(self, case: Case, rule: Rule) -> None:
        book, cause = self._book, self._causes.cause_of(case)
        if self._senses.incidents.is_investigated(case):
            if cause:
                self._plan_for_cause(case, rule, cause)
        elif case.rests_on == Evidence.REST or not (rule.actions or (rule.diagnose and self._has_model)):
            book.move(case, Step.ALERT)
        elif case.flapping:
            text = f"{case.rule} is flapping: it has come back too often within an hour"
            if rule.actions:
                book.halt(case, Halt.LOOP, text)
            else:
                book.move(case, Step.ALERT, text)
        elif case.attempts >= self._attempts:
            self._run_out(case, rule, f"{case.attempts} changes were tried, and none helped")
        elif not self._is_ready(case, rule):
            return
        elif rule.is_for_lines and (shared := self._shared(case, partial(_is_siblings, case))):
            self._take_on(case, shared)
        elif not case.needs_model and (known := self._known.of(case, rule)):
            self._draft(case, known)
        elif not self._has_model:
            self._give_up_without_model(case)
        elif self._may_ask(case):
            more = {"remedies": self._known.remedies(case, rule), "standing": self._changes.doubts.standing()}
            self._runs.start(case, rule, self._mind.think_about, partial(self._thought, case), **more)

    def _plan_for_cause(self, case: Case, rule: Rule, cause: Cause) -> None:
        """What is certain needs no model. What is only likely is offered once no model has a better idea."""
        book = self._book
        if not rule.actions:
            is_open_question = not (cause.needs_person or cause.options or case.flapping)
            if not (rule.diagnose and self._has_model and is_open_question):
                book.move(case, Step.ALERT, case.advice, case.cause)
            elif self._may_ask(case):
                self._runs.start(case, rule, self._mind.think_about, partial(self._thought, case))
        elif case.flapping:
            book.halt(case, Halt.LOOP, f"{case.subject} is flapping: it has broken too often within an hour")
        elif case.attempts >= self._attempts:
            book.halt(case, Halt.ATTEMPTS, f"{case.attempts} changes were tried, and none helped")
        elif self._jobs.is_busy_with(f"rule {case.rule}") or book.now < case.due_at:
            return
        elif not case.needs_model and (known := self._known.for_cause(case, rule, cause)):
            self._draft(case, known)
        elif self._known.is_for_a_model(case, rule, cause):
            if self._may_ask(case):
                self._runs.start(case, rule, self._mind.mend, partial(self._weighed, case), cause=cause)
        else:
            case.needs_model, case.exhausted = False, bool(book.struck(case))
            case.advice = self._what_is_left(case)
            book.escalate(case, " ".join(filter(None, (f"{case.cause.rstrip('.')}.", case.advice))))

    def _what_is_left(self, case: Case) -> str:
        """The advice that came with a cause is to do what its remedy does, which may have been tried."""
        last = self._book.current(case)
        if not last or last.state not in (ChangeState.USELESS, ChangeState.FAILED):
            return case.advice
        if last.state == ChangeState.FAILED and _FORBIDDEN.search(last.note):
            return f"Guardian's account may not {last.summary}. {case.advice}"
        why = f" ({last.note.rstrip('.')})" * (last.state == ChangeState.FAILED)
        return f"Guardian tried to {last.summary}, and it did not help{why}. Read the evidence for more."

    def _weighed(self, case: Case, ending: Ending) -> None:
        if ending.change:
            self._propose(case, ending.change)
        else:
            self._known.weighed_by_model.add(case.id)
            said = f"the model says: {ending.text}" * bool(ending.text)
            self._book.move(case, Step.RETRY, tell=said, kind="diagnosed")

    def _is_ready(self, case: Case, rule: Rule) -> bool:
        """Plans are made one at a time for each rule, and only on evidence from after its last change."""
        book = self._book
        if self._jobs.is_busy_with(f"rule {case.rule}") or book.now < case.due_at:
            return False
        for change in book.live.values():
            is_editing = change.rule == case.rule and change.state == ChangeState.ACTING and change.diff
            if is_editing or (change.purpose == "undo" and change.follows in case.changes):
                return False
        if self._senses.feeds.of(rule.watch).sensor.finds_faults:
            reading, last = self._senses.board.get(rule.watch, case.key), book.current(case)
            if not reading or reading.at < max(self._changes.last_ended_at, last.last_try_at if last else 0):
                return False
        return self._senses.incidents.is_fresh(case)

    def _draft(self, case: Case, known: list[Known]) -> None:
        work = partial(self._first_usable, case, known, self._book.struck(case))
        if all(self._changes.actions[each.action].previews_at_once for each in known):
            # In this very pass, so that one synced write holds both the incident and the intent.
            self._drafted(case, self._book.now, work())
        else:
            then = partial(self._drafted, case, self._book.now)
            self._jobs.run(
                "preview", work, then, lambda why: (None, [("", Refused(why))]), f"rule {case.rule}"
            )

    def _first_usable(self, case: Case, known: list[Known], struck: list[Change]) -> Drafted:
        refusals = []
        for source, action, arguments, why, objection in known:
            reason = f"{(case.cause or case.title).rstrip('.')}; {why}"
            try:
                change = self._changes.actions.draft(
                    case, action, arguments, reason, source=source, objection=objection
                )
            except Busy as busy:
                return None, [(action, busy)]
            except Refused as refusal:
                refusals.append((action, refusal))
            else:
                # The way back from another edit of the same file is another change.
                alike = (each for each in struck if not case.cause or each.diff == change.diff)
                if not any(map(change.is_same, alike)):
                    return change, refusals
        return None, refusals

    def _drafted(self, case: Case, began: float, result: Drafted) -> None:
        book, (change, refusals) = self._book, result
        is_editing = any(each.state == ChangeState.ACTING and each.diff for each in book.live.values())
        has_met_a_change = is_editing or self._changes.last_ended_at > began
        if case.state != CaseState.OPEN:
            return
        # A file that Guardian itself was just changing looks like the owner's unfinished work.
        is_passing = (refusals and has_met_a_change) or any(isinstance(why, Busy) for _, why in refusals)
        if is_passing and book.now < case.opened_at + USUAL_PATIENCE:
            case.due_at = book.now + RETRY_BUSY
            return
        for action, why in refusals:
            book.record(
                "refused", f"the known fix cannot be made: {why}", case, action=action, reason=str(why)
            )
        if change:
            self._propose(case, change)
        else:
            case.needs_model = True
            self._plan(case, self._rules[case.rule])

    def _give_up_without_model(self, case: Case) -> None:
        case.needs_model, case.exhausted = False, bool(self._book.struck(case))
        if case.exhausted:
            self._book.halt(
                case, Halt.ATTEMPTS, "every known fix has been tried or ruled out, and there is no model"
            )
        else:
            self._book.escalate(case, "no fix is known, and there is no model to ask")

    def _may_ask(self, case: Case) -> bool:
        """One incident of a rule asks at a time, and none asks what a sibling has just been told."""
        if any(
            each.rule == case.rule and each.state == CaseState.THINKING for each in self._book.incidents()
        ):
            return False
        case.needs_model = False
        if sibling := sharing.explained_sibling(self._book, case, self._attempts):
            case.exhausted = sibling.exhausted
            self._book.halt(case, Halt.ATTEMPTS, sibling.note)
        return sibling is None

    def _run_out(self, case: Case, rule: Rule, why: str) -> None:
        """A person is called, once a model has said what it makes of the fault."""
        if not self._has_model:
            self._book.halt(case, Halt.ATTEMPTS, why)
        elif self._may_ask(case):
            self._runs.start(case, rule, self._mind.explain, partial(self._explained, case, why))

    def _explained(self, case: Case, why: str, ending: Ending) -> None:
        if ending.text:
            self._book.record("diagnosed", ending.text, case)
        self._book.halt(case, Halt.ATTEMPTS, why, ending.text and f"{why}. The model says: {ending.text}")

    def _thought(self, case: Case, ending: Ending) -> None:
        if ending.change:
            self._propose(case, ending.change)
        elif ending.exhausted and ending.how == "answered":
            self._explained(case, "every allowed change has been tried or ruled out", ending)
        elif self._rules[case.rule].actions:
            self._book.escalate(case, f"the model proposed no change: {ending.text or 'it gave no reason'}")
        else:
            self._book.move(case, Step.ALERT, ending.text, ending.text or "the model gave no diagnosis")

    def _shared(self, case: Case, fits: Callable[[Case, Change], bool]) -> Change | None:
        return sharing.shareable(self._book, self._changes, case, self._rules[case.rule], fits)

    def _propose(self, case: Case, change: Change) -> None:
        shared = self._shared(case, lambda _, other: other.action == change.action and other.is_same(change))
        if shared is None:
            self._changes.propose(change)
        self._take_on(case, shared or change)

    def _take_on(self, case: Case, change: Change) -> None:
        case.changes, case.needs_model = [*case.changes, change.id], False
        told = f"shares the change of incident {change.case}: {change.summary}" * (change.case != case.id)
        self._book.move(case, Step.QUEUE, tell=told, change=change)
        self._follow(case, change)


def _is_siblings(case: Case, other: Case, change: Change) -> bool:
    """A patch is for one error, while a restart serves all in the same log."""
    return other.rule == case.rule and not change.diff
