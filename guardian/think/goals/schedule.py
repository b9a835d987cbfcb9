"""Starts each goal's turns when they are due and needed."""

import copy
import math
from datetime import datetime

from actuators.base import Outcome, Status
from guardian.act.changes import Changes
from guardian.config.tables import Config, Goal
from guardian.core.book import Book
from guardian.core.jobs import Jobs
from guardian.core.machines import Step
from guardian.sense.senses import Senses
from guardian.think.briefs import Brief
from guardian.think.goals import steps
from guardian.think.goals.judge import Judge, end_turn
from guardian.think.goals.memory import Memories
from guardian.think.llm.ending import Ending
from guardian.think.mind import Mind
from guardian.think.runs import Runs
from guardian.think.turns import Seen
from state.history import DAY
from state.records import Case, CaseState, Change, ChangeState, Halt

REWORK_IS_FORGIVEN = 30 * DAY


class Goals:
    def __init__(
        self, config: Config, book: Book, jobs: Jobs, senses: Senses, changes: Changes, runs: Runs, mind: Mind
    ) -> None:
        self._config, self._goals, self._book, self._jobs = config, config.file.goal, book, jobs
        self._feeds, self._changes, self._runs, self._mind = senses.feeds, changes, runs, mind
        self._silences = senses.silences
        self._memory = Memories(book, self._goals)
        self._judge = Judge(config, book, jobs, senses.board, mind, self._memory)
        self._next_cron: dict[tuple[str, float], float] = {}
        book.on_change(self._change_moved)
        book.on_case(self._case_moved)

    def recover(self) -> None:
        for case in list(self._book.cases.values()):
            if case.kind == "goal" and case.rule not in self._goals:
                end_turn(self._book, case, "the goal is no longer in the config")

    def save(self) -> None:
        self._memory.save()

    def think(self) -> None:
        book = self._book
        steps.drop_late_steps(self._config, book)
        for change in list(book.live.values()):
            is_judged = change.rule in self._goals and self._goals[change.rule].check
            if (change.purpose, change.state) == ("work", ChangeState.APPLIED) and not is_judged:
                book.move(change, Step.SETTLE, change.note)
        for name, goal in self._goals.items():
            if self._jobs.is_busy_with(f"goal {name}") or self._silences.covers_goal(name):
                continue
            case = book.problems.get((name, ""))
            if case is None or case.state in (CaseState.ESCALATED, CaseState.HALTED):
                self._between_turns(name, goal, case)
            elif case.state == CaseState.WAITING and book.now >= case.due_at:
                book.move(case, Step.RETRY, case.note)
            elif case.state == CaseState.OPEN:
                self._take_turn(case, goal)
            elif case.state == CaseState.VERIFYING and not self._judge.is_changing(name):
                self._judge.after_turn(case, goal)

    def _between_turns(self, name: str, goal: Goal, case: Case | None) -> None:
        if self._changes.paused or self._judge.is_changing(name):
            return
        self._judge.between_turns(name, goal)
        is_halted = case is not None and case.state == CaseState.HALTED
        if not self._jobs.is_busy_with(f"goal {name}") and not is_halted and self._is_due(name, goal):
            self._survey(name, goal)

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
            self._memory.to_change(name).looked_at = memory.looked_at = book.wall
        if (name, memory.looked_at) not in self._next_cron:
            from cronsim import CronSim
            from tzlocal import get_localzone

            last = datetime.fromtimestamp(memory.looked_at, self._config.zone or get_localzone())
            self._next_cron = {key: at for key, at in self._next_cron.items() if key[0] != name}
            self._next_cron[name, memory.looked_at] = next(CronSim(goal.cron, last)).timestamp()
        return book.wall >= self._next_cron[name, memory.looked_at]

    def _survey(self, name: str, goal: Goal) -> None:
        """Finds out for free whether a turn is needed."""
        by_rule, memory = self._judge.by_rule(goal, -math.inf), self._memory[name]
        if by_rule and by_rule.status == Status.UNKNOWN:
            return
        memory.seen.forget(memory.lapsed)
        seen, memory.lapsed = copy.deepcopy(memory.seen), set()

        def survey() -> tuple[Outcome, bool]:
            check = by_rule or self._mind.run_check(tuple(goal.check))
            return check, check.status != Status.SUCCESS and self._mind.turn(
                goal, seen, check.text
            ).is_needed()

        def surveyed(result: tuple[Outcome, bool]) -> None:
            (check, is_needed), case = result, self._book.problems.get((name, ""))
            if check.status == Status.SUCCESS:
                self._judge.verified(name, check)
                if case:
                    end_turn(self._book, case, f"the goal is met: {check.text}")
            elif is_needed and case is None:
                self._memory.to_change(name).complaint = check.text
                if not self._judge.unjudged(name):
                    memory.baseline = check.exit
                case, evidence = (
                    Case(kind="goal", rule=name, title=goal.text),
                    [check.text] if check.text else None,
                )
                self._book.move(case, Step.OPEN, tell=goal.text, kind="turn_started", evidence=evidence)

        self._memory.to_change(name).looked_at = self._book.now if goal.every else self._book.wall
        self._jobs.run(
            "goal", survey, surveyed, lambda why: (Outcome(Status.UNKNOWN, why), True), f"goal {name}"
        )

    def _take_turn(self, case: Case, goal: Goal) -> None:
        memory, turns = self._memory[case.rule], []
        seen = copy.deepcopy(memory.seen)

        def take(brief: Brief) -> Ending:
            turns.append(self._mind.turn(goal, seen, memory.complaint))
            return self._mind.take(turns[0], brief)

        def thought(ending: Ending) -> None:
            (turn,) = turns
            self._memory.to_change(case.rule).seen, memory.unfinished = turn.seen, turn.is_unfinished
            if turn.rehearsed:
                memory.rehearsed = list(filter(self._changes.is_rehearsing, goal.actions))
            if ending.how == "escalated":
                self._book.escalate(case, ending.text)
            elif not goal.check:
                end_turn(self._book, case, ending.text)
            else:
                case.seen_at = self._book.now
                self._book.move(case, Step.APPLY, ending.text)
                if isinstance(goal.check, str):
                    self._feeds.recheck(self._config.file.rule[goal.check].watch)

        self._runs.start(case, goal, take, thought)

    def admit(self, change: Change) -> str:
        """Takes a proposed step into its turn, or says why not."""
        refusal = steps.repetition(self._book, change)
        if refusal or change.rule not in self._goals:
            return refusal
        if (case := self._book.cases.get(change.case)) is None or case.state != CaseState.THINKING:
            return "the turn is over"
        if not (refusal := self._rework(case, change)):
            case.changes = [*case.changes, change.id]
            self._book.save(case)
        return refusal

    def _rework(self, case: Case, change: Change) -> str:
        """Halts a goal that goes back over its own edits. One correction in a month is let through."""
        memory, now = self._memory.to_change(case.rule), self._book.now
        takes_back = memory.authored.takes_back(change.diff)
        if not takes_back and not memory.authored.reworks(change.diff):
            return ""
        if not takes_back and (memory.reworked_at is None or memory.reworked_at < now - REWORK_IS_FORGIVEN):
            memory.reworked_at = now
            return ""
        text = f"the goal tried to {'take back' if takes_back else 'rework'} its own edit: {change.summary}"
        self._book.record("refused", text, case, action=change.action, reason=text)
        self._book.halt(case, Halt.LOOP, text, last_step=change.summary)
        return text

    def _case_moved(self, case: Case, step: Step) -> None:
        if step == Step.RESUME and case.rule in self._goals:
            memory = self._memory.to_change(case.rule)
            memory.reworked_at, memory.failures = None, 0

    def _change_moved(self, change: Change, step: Step) -> None:
        if change.purpose != "work" or change.rule not in self._goals:
            return
        if step == Step.APPLY:
            self._memory.to_change(change.rule).authored.add(change.diff)
        elif step == Step.LAPSE:
            self._memory.to_change(change.rule).lapsed |= change.targets
