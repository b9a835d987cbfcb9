"""Builds the actions that a config declares, and turns their arguments into changes. It changes nothing."""

from typing import Any, cast

import msgspec

from actuators.base import ActionSettings, Actuator, Arguments, Context, Publisher, Refused
from guardian.act import keys
from guardian.act.arguments import check_arguments
from guardian.config.reader import Wrong
from guardian.config.tables import Config, Rule, Table, call_of
from guardian.io.redact import Redactor
from plumbing.tools import Offload
from sensors.base import Remedy
from state.records import Case, Change, Preview


class Actions(dict[str, Actuator]):
    def __init__(
        self, config: Config, redactor: Redactor, children: Offload, broker: Publisher | None
    ) -> None:
        """Raises Wrong."""
        self._config, self._mask, protected = config, redactor.text, config.own_files()
        for name, part in config.actions.items():
            context = Context(
                name,
                children,
                config.folder,
                broker,
                protected,
                redactor.text,
                redactor.file,
                config.state_dir,
            )
            self[name] = part.build(f"action.{name}", context)
        keys.check_users(config, self)
        for name, rule in config.file.rule.items():
            for key, table in ("fix", rule.fix), ("on_clear", rule.on_clear):
                if table is not None:
                    self._check(f"rule.{name}.{key}", table, rule if key == "fix" else None)

    def _check(self, where: str, table: Table, fixing: Rule | None) -> None:
        if "action" not in table:
            raise Wrong(f"{where}.action", "is missing")
        action, arguments = call_of(table)
        if fixing and keys.lacks_subject(self._config, fixing, self[action], arguments):
            arguments["subject"] = "the incident's"
        try:
            check_arguments(self[action].parameters(), arguments)
        except Refused as error:
            raise Wrong(where, str(error)) from None

    def settings(self, name: str) -> ActionSettings:
        return cast("ActionSettings", self._config.actions[name].settings)

    def call_for(self, remedy: Remedy, allowed: tuple[str, ...]) -> tuple[str, Arguments] | None:
        """The first of the allowed actions that can make a sensor's remedy, with its arguments."""
        able = (name for name in allowed if self[name].can_edit([edit.path for edit in remedy.edits]))
        return next(((name, {"edits": msgspec.to_builtins(remedy.edits)}) for name in able), None)

    def draft(self, case: Case, action: str, arguments: Arguments, reason: str, **fields: Any) -> Change:
        """Blocks, and raises Refused."""
        rule = self._config.file.rule.get(case.rule)
        if rule and keys.lacks_subject(self._config, rule, self[action], arguments):
            arguments = arguments | {"subject": case.subject}
        about: dict[str, Any] = {"case": case.id, "rule": case.rule, "key": case.key, "action": action}
        change = Change(
            **about, preview=Preview(arguments), summary="", reason=self._mask(reason)[:1000], **fields
        )
        return self.previewed(change)

    def previewed(self, change: Change) -> Change:
        """A copy that says what it would do just now. Blocks, and raises Refused."""
        actuator = self[change.action]
        preview = keys.preview(self._config, actuator, change)
        objection = actuator.objection(preview)
        if not objection and change.source in ("model", "runbook"):
            from guardian.act import scripts  # not needed at rest

            objection = scripts.objection(self._config, actuator, preview)
        fresh = msgspec.structs.replace(
            change,
            # Through JSON, so that it equals what is read back after a restart.
            preview=msgspec.json.decode(msgspec.json.encode(preview), type=Preview),
            summary=self._mask(preview.summary),
            diff=self._mask(preview.diff),
        )
        fresh.object(objection and self._mask(f"the gate: {objection}"))
        return fresh
