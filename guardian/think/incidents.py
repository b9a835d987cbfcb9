"""Gathers the evidence for an incident, and asks for a fix or a diagnosis."""

import dataclasses
import itertools
from contextlib import suppress

from msgspec.structs import replace

from actuators.base import Refused
from guardian.config.roles import LIST_PROCESSES
from guardian.config.tables import Rule
from guardian.sense.sensors import Sensors
from guardian.think import prompts
from guardian.think.briefs import Brief
from guardian.think.llm.ending import Ending
from guardian.think.llm.masks import Masks
from guardian.think.llm.transcript import cut
from guardian.think.team import Staff
from guardian.think.tools.files import Files
from guardian.think.tools.proposals import ESCALATE
from guardian.think.tools.registry import FOR_DIAGNOSES, FOR_INCIDENTS, Registry
from plumbing.words import span
from state.history import DAY
from state.records import Case, Change
from state.store import StorageError, Store

FRESH = 10  # seconds; older evidence carries its age
LINES_SEARCHED, LINES_SHOWN = 400, 7
MOST_FILE_CHARS = 1500  # a tree that is no larger than this is shown whole
LOADS = ("cpu", "load", "memory", "swap", "temperature")  # readings that the busiest processes may explain


@dataclasses.dataclass
class Troubleshooter:
    _staff: Staff
    _registry: Registry
    _sensors: Sensors
    _store: Store
    _masks: Masks

    def think_about(self, brief: Brief) -> Ending:
        case, rule = brief.case, brief.scope
        assert isinstance(rule, Rule)
        if not rule.actions:
            return self._diagnose(brief)
        prompt = self._situation(case, rule)
        proposals = self._registry.proposals(brief, prompt)
        if proposals.is_exhausted():
            return replace(self.explain(brief), exhausted=True)
        if not self._sensors.watched_by(rule).finds_faults:
            prompt += _small_files(self._registry.files(rule.actions))
        prompt += self._masks.hide(self._record(case) + prompts.tried(brief.struck)) + proposals.listing()
        tools = [*proposals.tools(), ESCALATE, *self._registry.readers(FOR_INCIDENTS, rule.actions)]
        return self._staff.work(brief, prompts.INCIDENT, prompt, tools, proposals)

    def explain(self, brief: Brief) -> Ending:
        """When the fixes have run out. A person is called next, so no model is waited for."""
        ending = self._diagnose(brief)
        return Ending("answered", ending.text if ending.how in ("answered", "escalated") else "")

    def _diagnose(self, brief: Brief) -> Ending:
        rule = brief.scope
        assert isinstance(rule, Rule)
        prompt = self._situation(brief.case, rule)
        if rule.watch.partition(".")[2] in LOADS and (busiest := self._registry.lookups.get(LIST_PROCESSES)):
            with suppress(OSError):  # a host that is this busy may not list them in time
                prompt += prompts.section("Busiest processes", busiest.read({}))
        prompt += self._masks.hide(prompts.tried(brief.struck))
        brief = dataclasses.replace(brief, scope=replace(rule, actions=()))
        return self._staff.work(brief, prompts.DIAGNOSIS, prompt, self._registry.readers(FOR_DIAGNOSES))

    def _record(self, case: Case) -> str:
        """How the changes for this problem fared in earlier incidents."""
        lately = "SELECT body FROM changes WHERE at > ? AND rule = ? AND key = ? ORDER BY at DESC LIMIT 50"
        try:
            earlier = self._store.load(Change, lately, self._store.now() - 30 * DAY, case.rule, case.key)
        except StorageError:
            return ""
        return prompts.record(
            [each for each in earlier if each.purpose == "fix" and each.id not in case.changes]
        )

    def _situation(self, case: Case, rule: Rule) -> str:
        observations = self._registry.observations
        hide = self._masks.hide if not self._sensors.watched_by(rule).finds_faults else str
        age = self._store.now() - case.seen_at
        notes = [f"{case.count} times"] * (case.count > 1) + [f"last seen {span(age)} ago"] * (age > FRESH)
        text = f"Goal: {rule.goal}\n" if rule.goal else ""
        text += f"Problem: {hide(case.title)}" + (f" ({', '.join(notes)})" if notes else "")
        evidence = [cut(hide(line), 600) for line in case.evidence if line not in case.title]
        text += prompts.section("Evidence", evidence)
        others = [each for each in observations.readings() if (each.name, each.key) != (rule.watch, case.key)]
        others = [each for each in others if each.name != rule.watch or rule.tests]
        text += observations.section("Other readings", others)
        for log in sorted(observations.logs, key=lambda name: name != rule.watch)[:2]:
            said = hide("\n".join([case.title, *case.evidence]))
            with suppress(OSError):
                lines = [line for line in observations.recent(log, LINES_SEARCHED) if line not in said]
                text += prompts.section(f"From the log {log}", [cut(line, 200) for line in _telling(lines)])
        return text


def _telling(lines: list[str]) -> list[str]:
    """In their order. The last kinds of line are among them, but no run of ordinary ones hides a rare one."""
    from machine.causes import lines as logs
    from sensors.logs.templates import template

    numbered = [logs.Line(number, line) for number, line in enumerate(lines)]
    kinds = logs.of_the_fault(numbered, len(lines) // 2 * (len(lines) > LINES_SEARCHED // 2), template)
    chosen = {*logs.most_telling(kinds, LINES_SHOWN - 2), *(each.text for each in kinds[:2])}
    return [each.text for each in reversed(kinds) if each.text in chosen]


def _small_files(files: Files) -> str:
    listed = list(itertools.islice(files.all(), 21))
    with suppress(Refused, OSError):
        if sum(path.stat().st_size for _, path in listed) <= MOST_FILE_CHARS and len(listed) <= 5:
            return "".join(
                prompts.section(f"The file {name}", files.text(path).splitlines()) for name, path in listed
            )
    return prompts.section("Files", [name for name, _ in listed[:20]] + ["..."] * (len(listed) > 20))
