"""The changes that need no model: a rule's own, a sensor's, a runbook's, and those for a cause."""

from typing import Any, NamedTuple

from actuators.base import Arguments
from guardian.act.actions import Actions
from guardian.act.runbooks import Runbooks
from guardian.config.tables import Config, Rule, call_of
from guardian.sense.rules import Board
from machine.causes.base import Cause
from sensors.base import Remedy
from state.records import Case


class Known(NamedTuple):
    source: Any
    action: str
    arguments: Arguments
    reason: str
    objection: str = ""


class KnownFixes:
    def __init__(self, config: Config, board: Board, actions: Actions, runbooks: Runbooks) -> None:
        self._board, self._actions, self._runbooks = board, actions, runbooks
        self._built_in, self._has_model = config.built_in, bool(config.file.model)
        self.weighed_by_model: set[str] = set()  # the incidents for which it had no change

    def remedies(self, case: Case, rule: Rule) -> tuple[Remedy, ...]:
        reading = self._board.get(rule.watch, case.key)
        return reading.remedies if reading else ()

    def of(self, case: Case, rule: Rule) -> list[Known]:
        known = _own_fix(rule)
        for remedy in self.remedies(case, rule):
            if remedy.certain and (call := self._actions.call_for(remedy, rule.actions)):
                known.append(Known("sensor", *call, remedy.summary))
        for each in self._runbooks.of(case):
            if each.action in rule.actions:
                known.append(
                    Known("runbook", each.action, each.arguments, f"it has worked {each.verified} times")
                )
        return known

    def for_cause(self, case: Case, rule: Rule, cause: Cause) -> list[Known]:
        known = _own_fix(rule)
        for each in cause.options:
            is_allowed = each.action in rule.actions and f"action.{each.action}" in self._built_in
            if is_allowed and (each.certain or not self.is_for_a_model(case, rule, cause)):
                doubt = "" if each.certain else "the evidence makes this likely, but not certain"
                known.append(Known("evidence", each.action, each.arguments, each.reason, doubt))
        return known

    def is_for_a_model(self, case: Case, rule: Rule, cause: Cause) -> bool:
        has_choice = cause.suspect or any(not each.certain for each in cause.options)
        has_own_actions = any(f"action.{name}" not in self._built_in for name in rule.actions)
        is_new = case.id not in self.weighed_by_model
        return self._has_model and is_new and not cause.needs_person and bool(has_choice or has_own_actions)


def _own_fix(rule: Rule) -> list[Known]:
    return [Known("rule", *call_of(rule.fix), "the rule's own fix")] if rule.fix else []
