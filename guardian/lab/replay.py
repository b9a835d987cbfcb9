"""Asks another model what a model was once asked. Its tools only read the recording, and change nothing."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

from msgspec import Struct

from actuators.base import Arguments, Outcome, Status
from actuators.declared import spell
from guardian.lab.chooser import is_change
from guardian.lab.fairness import require_an_answer
from guardian.lab.plain import ask
from guardian.parts import Parts
from guardian.think.llm.ending import Ending, Stop
from guardian.think.tools.base import Caller, Tool
from guardian.think.tools.proposals import ESCALATE
from plumbing.tools import Schema
from state import queries, recordings
from state.recordings import Entry
from state.records import Case, Change, ChangeState
from state.store import Store

WENT = {
    ChangeState.VERIFIED: "verified",
    ChangeState.USELESS: "did not help",
    ChangeState.DENIED: "denied",
}


class Decision(Struct):
    """A model's choice that a sensor or the owner has judged."""

    case: Case
    change: Change
    call: str  # as the model made it
    run: list[Entry]
    tools: list[Schema]


class Comparison(Struct, kw_only=True):
    incident: str
    title: str
    then: str
    went: str
    now: str
    verdict: Literal["same", "other", "handed over", "no choice"]


def decisions(store: Store) -> Iterator[Decision]:
    """The newest first."""
    changes = store.load(Change, "SELECT body FROM changes")
    for change in sorted(changes, key=lambda change: -change.proposed_at):
        is_judged = (change.source, change.purpose) == ("model", "fix") and change.state in WENT
        if is_judged and (case := store.case(change.case)):
            run_id, call = _origin(store, change)
            for run in [run for run in recordings.read(store, case.id) if run[0].get("run") == run_id][-1:]:
                if tools := _offered(run):
                    yield Decision(case, change, call, run, tools)


def _origin(store: Store, change: Change) -> tuple[str, str]:
    """The run and the call: the last that asked for a change before this one was first heard of."""
    origin = "", ""
    for event in queries.stream(store, incident=change.case):
        if event.get("change") == change.id:
            break
        for call in [call for call in event.get("tool_calls", ()) if is_change(call["name"])][:1]:
            origin = event["run"], _spelled(call["name"], call["arguments"])
    return origin


def _offered(run: list[Entry]) -> list[Schema]:
    """The tools, from a request in either dialect."""
    for body in (entry["body"] for entry in run if entry["kind"] == "request"):
        if "tools" in body:
            return [tool["function"] for tool in body["tools"]]
        shape = body.get("response_format", {}).get("json_schema", {}).get("schema", {})
        if calls := shape.get("properties", {}).get("call", {}).get("anyOf"):
            about = dict(
                re.findall(r"^- ([\w-]+)\(.*?\): (.*)", body["messages"][0]["content"], re.MULTILINE)
            )
            named = {call["properties"]["tool"]["enum"][0]: call["properties"]["arguments"] for call in calls}
            return [{"name": n, "description": about.get(n, ""), "parameters": p} for n, p in named.items()]
    return []


def _spelled(name: str, arguments: Any) -> str:
    given = sorted(arguments.items()) if isinstance(arguments, dict) else []
    return f"{name}({', '.join(f'{key}={spell(value)}' for key, value in given if value is not None)})"


def compare(parts: Parts, decision: Decision) -> Comparison:
    """Raises Interrupted if the money runs out, or the model cannot be reached."""
    change, brief = decision.change, decision.run[0]
    tools = [
        ESCALATE
        if tool["name"] == ESCALATE.name
        else Tool(
            tool["name"], tool["description"], tool["parameters"], partial(_use, decision, tool["name"])
        )
        for tool in decision.tools
    ]
    ending = ask(parts, brief["system"], brief["prompt"], tools, wants_answer=False)
    require_an_answer(ending)
    is_same = ending.text in (decision.call, _spelled(change.action, change.preview.arguments))
    return Comparison(
        incident=decision.case.id,
        title=decision.case.title,
        then=change.summary,
        went=WENT[change.state],
        now=ending.text,
        verdict=("same" if is_same else "other")
        if ending.how == "proposed"
        else ("handed over" if ending.how == "escalated" else "no choice"),
    )


def _use(decision: Decision, name: str, _caller: Caller, arguments: Arguments) -> Outcome:
    call = _spelled(name, arguments)
    if is_change(name):
        raise Stop(Ending("proposed", call))
    for entry in decision.run:
        if entry["kind"] == "tool" and _spelled(entry["name"], entry["arguments"]) == call:
            status, _, text = entry["result"].partition("] ")
            return Outcome(Status(status.removeprefix("[")), text)
    return Outcome(Status.EMPTY, "That was not recorded. Decide from what you have.")
