"""Gathers the evidence for a case before a model is asked, and sets up its run."""

import itertools
import threading
from contextlib import suppress
from dataclasses import dataclass, field

from actuators.base import Refused
from guardian import views
from guardian.config import Goal, Rule
from guardian.parts import call_of
from guardian.think import prompts
from guardian.think.allowance import Allowance
from guardian.think.audits import audit_tools
from guardian.think.dialects import Message
from guardian.think.models import Models
from guardian.think.proposals import ESCALATE, Proposals
from guardian.think.readers import Evidence, Files
from guardian.think.roles import team_of
from guardian.think.run import Run, Task
from guardian.think.team import Team
from guardian.think.tools import Ending, Tool, cut
from sensors.base import Remedy
from state.ledger import NANO
from state.records import Case, Change

MOST_READINGS = 12
MOST_FILE_CHARS = 1500  # a tree that is no larger than this is shown whole


@dataclass
class Brief:
    """What the deciding thread hands to a thinking one."""

    case: Case
    scope: Rule | Goal
    struck: list[Change]
    cancelled: threading.Event = field(default_factory=threading.Event)
    remedies: tuple[Remedy, ...] = ()


def allow(models: Models, brief: Brief) -> Allowance:
    scope, limits = brief.scope, models.parts.config.file.limits
    return Allowance(
        steps=scope.run_steps or (limits.team_steps if scope.team else limits.run_steps),
        nano=int((limits.run_usd if scope.run_usd is None else scope.run_usd) * NANO),
        seconds=limits.run_time.total_seconds(),
        now=models.parts.store.now,
        id=brief.case.run,
        cancelled=brief.cancelled,
    )


def start(
    models: Models,
    brief: Brief,
    proposals: Proposals,
    system: str,
    prompt: str,
    tools: list[Tool],
    allowance: Allowance | None = None,
    past: list[Message] | None = None,
) -> Ending:
    """Runs with the scope's own model and limits, and with its team if it has one."""
    parts, scope, case = models.parts, brief.scope, brief.case
    if roles := team_of(parts.config, scope.team):
        evidence, files = Evidence(parts), Files(parts, scope.actions)
        shared = {
            tool.name: tool
            for tool in (*evidence.history_tools(), *audit_tools(parts, evidence, files), *tools)
        }
        team = Team(roles, [tool for tool in shared.values() if tool is not ESCALATE], prompt)
        proposals.review = team.review
        system, tools = (
            system + team.introduction(),
            [team.tool(), *(each for each in tools if each is ESCALATE)],
        )
    task = Task(case, system, prompt, tools, models.ladder(scope.model), allowance or allow(models, brief))
    task.wants_answer = case.kind != "incident" or not scope.actions
    task.rung, task.past = case.rung, past or []
    return Run(models, task).go()


def think_about_incident(models: Models, brief: Brief) -> Ending:
    parts, case, rule = models.parts, brief.case, brief.scope
    assert isinstance(rule, Rule)
    evidence, files = Evidence(parts), Files(parts, rule.actions)
    situation = _situation(case, rule, evidence)
    clearing_up = call_of(rule.on_clear) if rule.on_clear else None
    proposals = Proposals(parts, case, rule.actions, situation, brief.struck, clearing_up, brief.remedies)
    if not rule.actions:
        if rule.watch.partition(".")[2] in ("cpu", "load", "memory", "swap", "temperature"):
            situation += prompts.section("Busiest processes", evidence.list_processes({}).text.splitlines())
        return start(models, brief, proposals, prompts.DIAGNOSIS, situation, evidence.tools())
    if proposals.is_exhausted():
        return Ending(
            "halted", "every allowed change has been tried or ruled out", "attempts", exhausted=True
        )
    finds_faults = parts.watched_by(rule).finds_faults
    prompt = situation + ("" if finds_faults else _small_files(files))
    prompt += prompts.tried(brief.struck) + proposals.listing()
    tools = [*proposals.tools(), ESCALATE, *evidence.tools(), *files.tools()]
    return start(models, brief, proposals, prompts.INCIDENT, prompt, tools)


def _situation(case: Case, rule: Rule, evidence: Evidence) -> str:
    text = f"Goal: {rule.goal}\n" if rule.goal else ""
    text += f"Problem: {case.title}" + (f" ({case.count} times)" if case.count > 1 else "")
    text += prompts.section("Evidence", [cut(line, 600) for line in case.evidence if line not in case.title])
    others = [each for each in evidence.readings() if (each["name"], each["key"]) != (rule.watch, case.key)]
    text += readings_section(
        "Other readings", [each for each in others if each["name"] != rule.watch or rule.tests]
    )
    for log in sorted(evidence.logs, key=lambda name: name != rule.watch)[:2]:
        said = "\n".join([case.title, *case.evidence])
        lines = [cut(line, 200) for line in dict.fromkeys(evidence.recent(log, 5)) if line not in said]
        text += prompts.section(f"Last lines of the log {log}", lines)
    return text


def readings_section(title: str, readings: list[dict[str, object]]) -> str:
    """Those that rules watch come first."""
    known = sorted(
        (each for each in readings if each["value"] is not None or each["watched"]),
        key=lambda r: not r["watched"],
    )
    return prompts.section(
        title, [f"- {cut(views.reading_line(each), 200)}" for each in known[:MOST_READINGS]]
    )


def _small_files(files: Files) -> str:
    listed = list(itertools.islice(files.all(), 21))
    with suppress(Refused, OSError):
        if sum(path.stat().st_size for _, path in listed) <= MOST_FILE_CHARS and len(listed) <= 5:
            return "".join(
                prompts.section(f"The file {name}", files.text(path).splitlines()) for name, path in listed
            )
    return prompts.section("Files", [name for name, _ in listed[:20]] + ["..."] * (len(listed) > 20))
