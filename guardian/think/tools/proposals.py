"""Actions as tools. A call is previewed, checked against what failed, looked at twice, and handed on."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from actuators.base import Arguments, Outcome, Refused, Status
from actuators.declared import spell
from guardian.act import reversals
from guardian.act.actions import Actions
from guardian.config.tables import Rule, call_of
from guardian.think import prompts
from guardian.think.briefs import Brief
from guardian.think.llm.ending import Ending, Stop
from guardian.think.llm.masks import Masks
from guardian.think.tools.base import Caller, Tool
from guardian.think.tools.support import by_relevance, invented_host, is_mentioned
from plumbing.tools import Schema, schema
from state import inbox
from state.records import Change, ChangeState, Request
from state.store import Store

_ESCALATE = "Hand over to a person, when no other tool would remove the cause."
_UNSUPPORTED = "it cannot be undone, and the evidence does not point to it"


def _escalate(_caller: Caller, arguments: Arguments) -> Outcome:
    raise Stop(Ending("escalated", arguments.get("reason") or "the model gave no reason"))


ESCALATE = Tool("escalate", _ESCALATE, schema({"reason": "string"}), _escalate)


@dataclass(frozen=True)
class Option:
    action: str
    arguments: Arguments
    call: str  # as the model would write it
    text: str


def _spelled(action: str, arguments: Arguments) -> tuple[str, dict[str, str]]:
    return action, {name: spell(value) for name, value in arguments.items()}


class Proposals:
    def __init__(self, brief: Brief, situation: str, actuators: Actions, store: Store, masks: Masks) -> None:
        """`situation` is what a second look is told."""
        self._actuators, self._store, self._masks = actuators, store, masks
        self.case, self.actions, self.situation = brief.case, brief.scope.actions, situation
        self.struck, self.remedies, self.standing = brief.struck, brief.remedies, brief.standing
        on_clear = isinstance(brief.scope, Rule) and brief.scope.on_clear
        self.clearing_up = call_of(on_clear) if on_clear else None  # which is never a fix
        self.review: Callable[[Caller, Change], str] = lambda caller, change: ""  # gives an objection
        self.sent: list[Change] = []  # by a goal or a question, as they were left
        self.invalid: list[str] = []  # why calls could not be previewed
        self._was_urged = False
        self._listed: list[str] | None = None  # the actions and calls that the model was first shown

    def _is_clearing_up(self, action: str, arguments: Arguments) -> bool:
        return self.clearing_up is not None and _spelled(*self.clearing_up) == _spelled(action, arguments)

    def _is_ruled_out(self, action: str, arguments: Arguments) -> bool:
        struck = (_spelled(change.action, change.preview.arguments) for change in self.struck)
        return self._is_clearing_up(action, arguments) or _spelled(action, arguments) in struck

    def _is_switching_back(self, action: str, arguments: Arguments) -> bool:
        with suppress(Refused):
            if self.standing:
                preview = self._actuators[action].preview(arguments)
                return any(reversals.are_opposites(preview, each.preview) for each in self.standing)
        return False

    def options(self) -> list[Option]:
        """The concrete changes that are left, the best first."""
        listed = []
        for number, remedy in enumerate(self.remedies, 1):
            if found := self._actuators.call_for(remedy, self.actions):
                action, edits = found
                try:
                    self._require_new(self._actuators.draft(self.case, action, edits, "", source="model"))
                except Refused:
                    continue
                listed.append(Option(action, edits, f"choose(option={number})", remedy.summary))
        for action in self.actions:
            for arguments in self._actuators[action].options() or []:
                if not (self._is_ruled_out(action, arguments) or self._is_switching_back(action, arguments)):
                    call = f"{action}({', '.join(f'{name}={value!r}' for name, value in arguments.items())})"
                    listed.append(Option(action, arguments, call, self.describe(action)))
        return listed

    def _offered(self) -> list[Option]:
        """Within a run the list only shrinks: what a second look strikes makes room for nothing worse."""
        options = self.options()
        for action in self.actions:
            actuator = self._actuators[action]
            if actuator.options() is None:
                names = [name for name in actuator.parameters()["properties"] if name != "sed"]
                options.append(Option(action, {}, f"{action}({', '.join(names)})", self.describe(action)))
        if self._listed is None:
            held_back = set(filter(self._held_back, {option.action for option in options}))
            self._listed = [option.call for option in options if option.action not in held_back]
        return [option for option in options if option.call in self._listed]

    def listing(self, first: Sequence[str] = ()) -> str:
        """What the model can do, as it would call it. A small model takes the first most often."""
        options = self._offered()
        remedies = [option for option in options if "edits" in option.arguments]
        lines = [f"- {option.call}: {option.text}" for option in options]
        ranked = [*first, *lines[: len(remedies)], *by_relevance(lines[len(remedies) :], self.situation)]
        place = 0 if self.struck and all(self._is_drastic(each.action) for each in options) else len(ranked)
        ranked.insert(place, f"- escalate(reason): {_ESCALATE}")
        return prompts.section("Possible changes", ranked)

    def _is_drastic(self, action: str) -> bool:
        """The owner wants to be asked first, and it cannot be taken back."""
        needs_approval = self._actuators.settings(action).gate != "auto"
        return needs_approval and not self._actuators[action].can_undo

    def _held_back(self, action: str) -> str:
        """Why an action is not listed, though a model that is sure of it may call it."""
        gates = {name: self._actuators.settings(name).gate for name in self.actions}
        if gates[action] == "confirm" and any(gates[option.action] == "auto" for option in self.options()):
            return "try a milder change first, if one could help"
        return _UNSUPPORTED if self._is_by_elimination(action) else ""

    def _is_by_elimination(self, action: str) -> bool:
        said = f"{action.replace('_', ' ')} {self._actuators.settings(action).description}"
        is_what_remains = any(each.action != action for each in self.struck) and self._is_drastic(action)
        return is_what_remains and not is_mentioned(said, "\n".join([self.case.title, *self.case.evidence]))

    def is_exhausted(self) -> bool:
        return (
            all(self._actuators[name].options() is not None for name in self.actions) and not self.options()
        )

    def describe(self, action: str) -> str:
        return self._masks.redact(
            self._actuators.settings(action).description or self._actuators[action].does
        )

    def tools(self) -> list[Tool]:
        choose = Tool(
            "choose", "Make one of the numbered changes.", schema({"option": "integer"}), self._choose
        )
        return [choose] * bool(self.remedies) + [
            Tool(action, self.describe(action), self._parameters(action), partial(self.propose, action))
            for action in filter(self._can_be_a_fix, self.actions)
        ]

    def _can_be_a_fix(self, action: str) -> bool:
        options = self._actuators[action].options()
        return not options or not all(self._is_clearing_up(action, arguments) for arguments in options)

    def _parameters(self, action: str) -> Schema:
        parameters = self._actuators[action].parameters()
        if self.clearing_up and self.clearing_up[0] == action and len(parameters["properties"]) == 1:
            ((name, kind),) = parameters["properties"].items()
            if left := [
                value for value in kind.get("enum", ()) if not self._is_clearing_up(action, {name: value})
            ]:
                return parameters | {"properties": {name: kind | {"enum": left}}}
        return parameters

    def _choose(self, caller: Caller, arguments: Arguments) -> Outcome:
        for option in self.options():
            if option.call == f"choose(option={arguments['option']})":
                return self.propose(option.action, caller, option.arguments, option.text)
        raise Refused("there is no such option")

    def _require_new(self, change: Change) -> None:
        if self._is_clearing_up(change.action, change.preview.arguments):
            raise Refused("that is what runs when the problem is over; it is not a fix")
        for earlier in self.struck:
            if earlier.is_same(change):
                raise Refused(f"that is ruled out: {self._masks.hide(prompts.outcome_of(earlier))}")

    def propose(self, action: str, caller: Caller, arguments: Arguments, said: str = "") -> Outcome:
        # Where code has found the cause, it has checked the change better than a second look could.
        is_fix, looks_twice = (
            self.case.kind == "incident",
            caller.model.endpoint.model.second_look and not self.case.cause,
        )
        reason = ". ".join(
            filter(None, (self.case.cause or self.case.title, said, self._masks.restore(caller.words)))
        )
        fields: dict[str, Any] = {"source": "model", "purpose": "fix" if is_fix else "work"}
        try:
            change = self._actuators.draft(self.case, action, self._restored(arguments), reason, **fields)
        except Refused as invalid:
            self.invalid.append(str(invalid))
            raise
        self._require_new(change)
        if is_fix and (host := invented_host(change.diff, self._masks.restore(self.situation))):
            raise Refused(f"nothing in the evidence supports the address {host}")
        if is_fix and looks_twice and not self._was_urged and (why := self._held_back(action)):
            self._was_urged = True  # once only: the model may know better
            return Outcome(Status.LASTING, f"not done: {why}.{self.listing()}")
        if is_fix and self._is_by_elimination(action):
            change.object(f"the gate: other changes are ruled out, but {_UNSUPPORTED}")
        if looks_twice and (refusal := self._second_look(caller, change, said)):
            self.struck.append(msgspec.structs.replace(change, state=ChangeState.REFUSED, note=refusal))
            text = f"a second look refused to {change.summary}: {refusal}"
            caller.journal.note("refused", text, reason=refusal, action=action)
            if is_fix and not self._offered():
                raise Stop(Ending("escalated", f"no listed change would help: {refusal}", exhausted=True))
            said = self._masks.hide(refusal) + self.listing() * is_fix
            return Outcome(Status.LASTING, f"not done, as it would not help: {said}")
        change.object(self._masks.redact(self.review(caller, change)))
        if is_fix:
            raise Stop(Ending("proposed", change.summary, change=change))
        return self._send(caller, change)

    def _restored(self, arguments: Arguments) -> Arguments:
        """With the addresses that its placeholders stand for."""
        restored = dict(arguments)
        for name, value in arguments.items():
            if isinstance(value, str):
                restored[name] = self._masks.restore(value)
                if unknown := self._masks.unknown(restored[name]):
                    raise Refused(f"{unknown} stands for no address in the evidence")
        return restored

    def _second_look(self, caller: Caller, change: Change, said: str) -> str:
        """Why not, if the answer is a clear no. With no clear answer, a person must look instead."""
        hide = self._masks.hide
        shown = msgspec.structs.replace(change, summary=hide(change.summary), diff=hide(change.diff))
        prompt = prompts.second_look(self.situation, said or self.describe(change.action), shown)
        answer = caller.model.judge(prompts.SECOND_LOOK, prompt, prompts.SECOND_LOOK_SHAPE, "second look")
        why = "; ".join(
            f"{name.replace('_', ' ')}: {value}" for name, value in answer.items() if name != "helps"
        )
        why, helps = self._masks.restore(why), str(answer.get("helps")).strip().lower()
        if helps not in ("yes", "true", "no", "false"):
            change.object("the gate: the second look gave no verdict")
        if helps in ("no", "false"):
            return self._masks.redact(why)[:400] or "it would not remove the cause"
        if why:
            change.reason = self._masks.redact(f"{change.reason}\n{why}")[:1400]
        return ""

    def _send(self, caller: Caller, change: Change) -> Outcome:
        """Only the daemon acts. Its gate's answer is the tool's result, and no run waits for a person."""
        store, allowance = self._store, caller.model.asker.allowance
        caller.journal.flush()
        answer = inbox.send(store, Request("propose", change=change), allowance.seconds_left())
        if answer and not answer.ok:
            return Outcome(Status.LASTING, answer.text)
        left = (answer and inbox.settled(store, change.id, allowance.seconds_left())) or change
        self.sent.append(left)
        if left.stands:
            return Outcome(Status(left.status), self._masks.hide(left.note))
        if left.state in (ChangeState.PENDING, ChangeState.DRY_RUN, ChangeState.QUEUED):
            self.struck.append(left)
            return Outcome(Status.SUCCESS, f"{prompts.outcome_of(left)}. Do not repeat it.")
        return Outcome(Status.LASTING, self._masks.hide(prompts.outcome_of(left)))
