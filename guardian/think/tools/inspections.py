"""Looks at the host as an investigation does, and runs the read-only commands that the owner declared."""

from actuators import process
from actuators.base import Arguments, Outcome, Refused
from guardian.config.reader import nearest
from guardian.config.roles import INSPECT_HOST, RUN_EVIDENCE
from guardian.config.tables import Config
from guardian.sense import graph
from guardian.think.llm.masks import Masks
from guardian.think.tools.base import Tool, found, reader
from machine.causes.base import Cause, Lenses, Scene
from plumbing.tools import schema
from state import queries
from state.store import Store

COMMAND_SECONDS = 20
MOST_LINES = 120


class Inspections:
    """Its imports are late, as none of this is needed while all is well."""

    def __init__(self, config: Config, store: Store, masks: Masks) -> None:
        self._config, self._store, self._masks = config, store, masks
        # Any of them may be asked when another fails.
        self.may_show_configs = all(model.may_read_configs for model in config.file.model)

    def _lenses(self) -> Lenses:
        from sensors.logs.templates import template

        return Lenses(self._config.state_dir, self._masks.redact, self._masks.redact_file, template)

    def investigate(self, subject: str, title: str, scene: Scene) -> Cause:
        from machine.causes.detective import Detective

        return Detective(scene, self._lenses()).why(subject, title)

    def tools(self) -> list[Tool]:
        tools, commands = [], self._config.file.evidence.commands
        if self._config.file.discover:
            from machine.causes.looks import INTO_CONFIGS, LOOKS

            looks = LOOKS | (INTO_CONFIGS if self.may_show_configs else {})
            parameters = schema({"subject": "string", "what": list(looks)})
            about = "Look at a subject, such as unit:nginx.service or mount:/."
            tools.append(reader(INSPECT_HOST, about, parameters, self._inspect))
        if commands:
            tools.append(
                reader(RUN_EVIDENCE, "Run a read-only command.", schema({"name": list(commands)}), self._run)
            )
        return [tool for tool in tools if tool.name not in self._config.actions]

    def _inspect(self, arguments: Arguments) -> Outcome:
        from machine.causes.looks import INTO_CONFIGS, LOOKS
        from machine.causes.service import Service

        guarded = {each.subject for each in queries.readings(self._store) if each.subject and each.watched}
        subject, what = arguments["subject"], arguments["what"]
        if subject not in guarded and what != "ports":
            raise Refused(f"there is no subject {subject[:80]!r}{nearest(subject, guarded)}")
        if (kind := {"space": "mount:", "reply": "site:"}.get(what)) and not subject.startswith(kind):
            raise Refused(f"{what} needs a subject that starts with {kind}")
        service = Service(subject, graph.stored_scene(self._store), self._lenses())
        text = self._masks.redact("\n".join((LOOKS | INTO_CONFIGS)[what](service)))
        return found(self._masks.hide(text).splitlines()[:MOST_LINES], "there is nothing to show")

    def _run(self, arguments: Arguments) -> Outcome:
        argv = self._config.file.evidence.commands[arguments["name"]]
        outcome = process.run(argv, self._config.folder, COMMAND_SECONDS, mask=self._masks.redact)
        return Outcome(outcome.status, self._masks.hide(outcome.text))
