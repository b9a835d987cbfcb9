"""Asks a model about a fault whose cause code has narrowed down, but could not settle."""

import dataclasses
from functools import partial

from msgspec.structs import replace

from actuators.base import Arguments, Outcome, Refused
from guardian.config import roles
from guardian.config.tables import Config
from guardian.think import prompts
from guardian.think.briefs import Brief
from guardian.think.llm.ending import Ending
from guardian.think.llm.masks import Masks
from guardian.think.llm.transcript import cut
from guardian.think.team import Staff
from guardian.think.tools.base import Caller, Tool
from guardian.think.tools.proposals import ESCALATE, Proposals
from guardian.think.tools.registry import Registry
from machine.causes.base import Option, Suspect
from plumbing.tools import schema

MOST_GROUNDS = 5
_EDIT = "Replace one line of that file with its corrected text."


@dataclasses.dataclass
class Mender:
    _config: Config
    _staff: Staff
    _registry: Registry
    _masks: Masks

    def mend(self, brief: Brief) -> Ending:
        """No model is waited for, since code has something to tell or to offer without one."""
        assert brief.cause
        case, may_show = brief.case, self._registry.inspections.may_show_configs
        remedies = [name for name in brief.scope.actions if f"action.{name}" in self._config.built_in]
        own = tuple(name for name in brief.scope.actions if name not in remedies)
        options = [each for each in brief.cause.options if each.action in remedies]
        suspect = brief.cause.suspect if may_show and "edit" in remedies else None
        if not (options or suspect or own):
            return Ending("answered", "")
        grounds = [
            cut(each, 400)
            for each in case.grounds
            if (may_show or "\n" not in each) and each not in case.cause
        ]
        situation = f"Problem: {case.title}\nFinding: {case.cause}" + prompts.section(
            "Evidence", grounds[:MOST_GROUNDS]
        )
        situation += prompts.section(f"The file {suspect.path}", list(suspect.lines)) if suspect else ""
        situation = self._masks.hide(self._masks.redact(situation))
        proposals = self._registry.proposals(
            dataclasses.replace(brief, scope=replace(brief.scope, actions=own)), situation
        )
        offers = [f"- choose(option={n}): {self._said(each, may_show)}" for n, each in enumerate(options, 1)]
        offers += [f"- edit(line, text): {_EDIT}"] * bool(suspect)
        prompt = situation + self._masks.hide(prompts.tried(brief.struck)) + proposals.listing(offers)
        # Those that never vary come first, so that a local server finds them in its cache.
        tools = [ESCALATE, *self._registry.readers(roles.HOST_TOOLS + roles.FILE_TOOLS, own)]
        tools += [*_tools(proposals, options, suspect), *proposals.tools()]
        ending = self._staff.work(brief, prompts.INCIDENT, prompt, tools, proposals)
        has_spoken = ending.change or ending.how in ("answered", "escalated", "cancelled")
        return ending if has_spoken else Ending("answered", "")

    def _said(self, option: Option, may_show: bool) -> str:
        arguments = option.arguments
        what = arguments.get("path") or arguments.get("subject", "")
        if "find" in arguments and may_show:
            what += f", {arguments['find']} to {arguments['text']}"
        return self._masks.hide(
            self._masks.redact(f"{option.action.replace('_', ' ')} {what}: {option.reason}")
        )


def _tools(proposals: Proposals, options: list[Option], suspect: Suspect | None) -> list[Tool]:
    def choose(caller: Caller, arguments: Arguments) -> Outcome:
        for number, option in enumerate(options, 1):
            if str(number) == str(arguments["option"]):
                return proposals.propose(option.action, caller, option.arguments, option.reason)
        raise Refused("there is no such option")

    tools = [
        Tool("choose", "Make one of the numbered changes.", schema({"option": "integer"}), choose)
    ] * bool(options)
    if suspect:
        tools.append(
            Tool(
                "edit",
                _EDIT,
                schema({"line": "integer", "text": "string"}),
                partial(_edit, proposals, suspect),
            )
        )
    return tools


def _edit(proposals: Proposals, suspect: Suspect, caller: Caller, arguments: Arguments) -> Outcome:
    # Small models copy the number that stands before the line.
    text = arguments["text"].removeprefix(f"{arguments['line']}: ")
    where = {"subject": suspect.subject, "path": suspect.path, "line": int(arguments["line"])}
    return proposals.propose("edit", caller, where | {"text": text})
