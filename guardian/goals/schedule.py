"""Starts each goal's turns when they are due and needed, and has the goal's check judge them."""

import copy
import math
from datetime import datetime
from functools import partial

from msgspec import Struct, field

from actuators.base import Outcome, Status
from guardian.act.changes import Changes
from guardian.book import Book
from guardian.cases import Step
from guardian.config import Goal
from guardian.goals.rework import Authored
from guardian.goals.turn import Seen, Turn, run_check
from guardian.incidents import USUAL_PATIENCE
from guardian.jobs import Jobs
from guardian.parts import Parts
from guardian.sensing import Sensing
from guardian.think.briefs import Brief
from guardian.think.models import Models
from guardian.think.thinking import Thinking
from guardian.think.tools import Ending
from state.history import DAY
from state.records import Case, CaseState, Change, ChangeState

REWORK_IS_FORGIVEN = 30 * DAY


class Memory(Struct):
    looked_at: float | None = None  # on the timeline for `every`, and by the date for `cron`
    seen: Seen = field(default_factory=Seen)
    authored: Authored = field(default_factory=Authored)
    reworked_at: float | None = None
    complaint: str = ""  # what the check said before the last turn
    unfinished: bool = False
    rehearsed: list[str] = []  # the actions that the last turns could only rehearse
    lapsed: set[str] = set()  # the targets of changes that never ran, to be looked at again
    failures: int = 0


class Goals:
    def __init__(
        self, parts: Parts, book: Book, jobs: Jobs, sensing: Sensing, changes: Changes, thinking: Thinking
    ) -> None:
        self._parts, self._book, self._jobs, self._sensing = parts, book, jobs, sensing
        self._changes, self._thinking = changes, thinking
        self._goals = parts.config.file.goal
        self._memory: dict[str, Memory] = {
            name: book.store.get(f"goal:{name}", Memory, Memory()) for name in self._goals
        }
        self._busy: set[str] = set()
        self._unsaved: set[str] = set()
        self._next_cron: dict[tuple[str, float], float] = {}
        changes.on_made, changes.on_lapsed = self._made, self._lapsed
        for case in list(book.cases.values()):
            if case.kind == "goal" and case.rule not in self._goals:
                self.close(case, "the goal is no longer in the config")

    def save(self) -> None:
        for name in self._unsaved:
            self._book.batch.put(f"goal:{name}", self._memory[name])
        self._unsaved.clear()

    def _remember(self, name: str) -> Memory:
        self._unsaved.add(name)
        return self._memory[name]

    def advance(self) -> None:
        book = self._book
        for change in list(book.live.values()):
            is_judged = change.rule in self._goals and self._goals[change.rule].check
            if (change.purpose, change.state) == ("work", ChangeState.APPLIED) and not is_judged:
                book.move(change, Step.SETTLE, change.note)
        for name, goal in self._goals.items():
            if name in self._busy:
                continue
            case = book.problems.get((name, ""))
            if case is None or case.state == CaseState.ESCALATED:
                if self._is_due(name, goal) and not self._changes.paused:
                    self._survey(name, goal)
            elif case.state == CaseState.WAITING and book.now >= case.due_at:
                book.move(case, Step.RETRY, case.note)
            elif case.state == CaseState.OPEN:
                self._think(case, goal)
            elif case.state == CaseState.VERIFYING:
                self._verify(case, goal)

    def _is_due(self, name: str, goal: Goal) -> bool:
        memory, book = self._memory[name], self._book
        if not all(map(self._changes.is_rehearsing, memory.rehearsed)):  # a dry run finished nothing
            memory.seen, memory.rehearsed = Seen(), []
            return True
        if goal.every:
            return (
                memory.looked_at is None or not 0 <= book.now - memory.looked_at < goal.every.total_seconds()
            )
        if memory.looked_at is None or memory.looked_at > book.wall + DAY:
            self._remember(name).looked_at = memory.looked_at = book.wall
        if (name, memory.looked_at) not in self._next_cron:
            from cronsim import CronSim
            from tzlocal import get_localzone

            last = datetime.fromtimestamp(memory.looked_at, self._parts.config.zone or get_localzone())
            self._next_cron = {key: at for key, at in self._next_cron.items() if key[0] != name}
            self._next_cron[name, memory.looked_at] = next(CronSim(goal.cron, last)).timestamp()
        return book.wall >= self._next_cron[name, memory.looked_at]

    def _rule_check(self, goal: Goal, since: float) -> Outcome | None:
        """What a rule says as the goal's check; None if the check is a command."""
        if isinstance(goal.check, tuple):
            return None
        if not goal.check:
            return Outcome(Status.EMPTY, "")
        rule = self._parts.config.file.rule[goal.check]
        is_clear = self._sensing.board.is_clear_since(rule, since, self._book.now, self._book.wall)
        if is_clear is None:
            return Outcome(Status.UNKNOWN, f"{rule.watch} is unknown")
        return Outcome(
            Status.SUCCESS if is_clear else Status.LASTING,
            f"the rule {goal.check} {'is clear' if is_clear else 'holds'}",
        )

    def _survey(self, name: str, goal: Goal) -> None:
        """Finds out for free whether a turn is needed."""
        by_rule, memory = self._rule_check(goal, -math.inf), self._memory[name]
        if by_rule and by_rule.status == Status.UNKNOWN:
            return
        memory.seen.forget(memory.lapsed)
        seen, memory.lapsed = copy.deepcopy(memory.seen), set()

        def survey() -> tuple[Outcome, bool]:
            check = by_rule or run_check(self._parts, tuple(goal.check))
            return check, check.status != Status.SUCCESS and Turn(
                self._parts, goal, seen, check.text
            ).is_needed()

        def surveyed(result: tuple[Outcome, bool]) -> None:
            (check, is_needed), case = result, self._book.problems.get((name, ""))
            self._busy.discard(name)
            if check.status == Status.SUCCESS:
                self._verified(name, check)
                if case:
                    self.close(case, f"the goal is met: {check.text}")
            elif is_needed and case is None:
                self._remember(name).complaint = check.text
                case = Case(
                    kind="goal", rule=name, title=goal.text, opened=self._book.wall, opened_at=self._book.now
                )
                self._book.add(case)
                self._book.record(
                    "turn_started", goal.text, case, evidence=[check.text] if check.text else None
                )

        self._remember(name).looked_at = self._book.now if goal.every else self._book.wall
        self._busy.add(name)
        self._jobs.run("goal", survey, surveyed, lambda why: (Outcome(Status.UNKNOWN, why), True))

    def _think(self, case: Case, goal: Goal) -> None:
        memory, turns = self._memory[case.rule], []
        seen = copy.deepcopy(memory.seen)

        def think(models: Models, brief: Brief) -> Ending:
            turns.append(Turn(self._parts, goal, seen, memory.complaint))
            return turns[0].take(models, brief)

        def thought(ending: Ending) -> None:
            (turn,) = turns
            self._remember(case.rule).seen, memory.unfinished = turn.seen, turn.is_unfinished
            if turn.rehearsed:
                memory.rehearsed = list(filter(self._changes.is_rehearsing, goal.actions))
            if ending.how == "escalated":
                self._book.escalate(case, ending.text)
            elif not goal.check:
                self.close(case, ending.text)
            else:
                case.seen_at = self._book.now
                self._book.move(case, Step.APPLY, ending.text)
                if isinstance(goal.check, str):
                    self._sensing.recheck(self._parts.config.file.rule[goal.check].watch)

        self._thinking.start(case, goal, think, thought)

    def _verify(self, case: Case, goal: Goal) -> None:
        ended = [change.ended_at or 0 for change in self._unjudged(case.rule)]
        if (by_rule := self._rule_check(goal, max(ended, default=-math.inf))) is None:
            self._busy.add(case.rule)
            check = partial(run_check, self._parts, tuple(goal.check))
            self._jobs.run(
                "goal", check, partial(self._judge, case), lambda why: Outcome(Status.UNKNOWN, why)
            )
            return
        rule = self._parts.config.file.rule.get(str(goal.check))
        patience = rule.verify_within.total_seconds() if rule and rule.verify_within else USUAL_PATIENCE
        if by_rule.status == Status.SUCCESS or not ended or self._book.now >= case.seen_at + patience:
            self._judge(case, by_rule)

    def _unjudged(self, name: str) -> list[Change]:
        live = self._book.live.values()
        return [
            each
            for each in live
            if (each.rule, each.purpose, each.state) == (name, "work", ChangeState.APPLIED)
        ]

    def _verified(self, name: str, check: Outcome) -> None:
        self._memory[name].failures = 0
        for change in self._unjudged(name):
            self._book.move(change, Step.VERIFY, check.text)
            self._book.record("verified", f"the goal's check passes after: {change.summary}", change=change)

    def _judge(self, case: Case, check: Outcome) -> None:
        book, memory, made = self._book, self._remember(case.rule), self._unjudged(case.rule)
        self._busy.discard(case.rule)
        if case.state != CaseState.VERIFYING:
            return
        if check.status == Status.SUCCESS:
            self._verified(case.rule, check)
            self.close(case, f"the goal is met. {case.note}")
        elif check.status != Status.LASTING:
            book.escalate(case, f"the goal's check gave no verdict: {check.text}")
        elif made and len(check.text) < len(memory.complaint):
            for change in made:
                book.move(change, Step.SETTLE, change.note)
            self.close(case, f"the check has less to say, and the next turn goes on. {case.note}")
        elif memory.unfinished:
            self.close(case, f"the goal is not met yet. {case.note}")
        elif not made:
            book.escalate(case, f"the check fails, and the model found nothing to do: {check.text}")
        else:
            self._take_back(case, made, check)

    def _take_back(self, case: Case, made: list[Change], check: Outcome) -> None:
        book, memory = self._book, self._memory[case.rule]
        for change in reversed(made):
            book.record("not_verified", f"the check still fails after: {change.summary}", case, change)
            book.strike(change, case.rule, "", days=30)
            self._changes.take_back_if_useless(change)
        memory.failures += 1
        memory.seen = Seen()
        if memory.failures >= self._parts.config.file.limits.attempts:
            book.halt(
                case, "attempts", f"{memory.failures} turns in a row did not satisfy the check: {check.text}"
            )
        else:
            self.close(case, f"the check still fails: {check.text}")

    def close(self, case: Case, text: str) -> None:
        self._book.move(case, Step.CLOSE, text)
        self._book.record("turn_ended", text or "nothing to do", case)

    def refusal(self, case: Case, change: Change) -> str:
        """Halts a goal that goes back over its own edits. One correction in a month is let through."""
        memory, now = self._remember(case.rule), self._book.now
        takes_back = memory.authored.takes_back(change.diff)
        if not takes_back and not memory.authored.reworks(change.diff):
            return ""
        if not takes_back and (memory.reworked_at is None or memory.reworked_at < now - REWORK_IS_FORGIVEN):
            memory.reworked_at = now
            return ""
        text = f"the goal tried to {'take back' if takes_back else 'rework'} its own edit: {change.summary}"
        self._book.record("refused", text, case, action=change.action, reason=text)
        self._book.halt(case, "loop", text, last_step=change.summary)
        return text

    def resume(self, case: Case) -> None:
        memory = self._remember(case.rule)
        memory.reworked_at, memory.failures = None, 0

    def _made(self, change: Change) -> None:
        if change.purpose == "work" and change.rule in self._goals:
            self._remember(change.rule).authored.add(change.diff)

    def _lapsed(self, change: Change) -> None:
        if change.purpose == "work" and change.rule in self._goals:
            self._remember(change.rule).lapsed |= change.targets
