"""Runs a fixed command, with blanks filled from declared values."""

import shlex
from typing import Any

from msgspec import field

from actuators import keys, process
from actuators.base import ActionSettings, Arguments, Context, Outcome, Refused
from actuators.declared import Declared, DeclaredActuator, Value, fill, spell
from actuators.files.tree import is_within
from plumbing.needs import Command, Needs
from state.records import Preview

# No option, and nothing that a shell, `env` or `curl` would read as more than a name.
_WORD = r"[\w/][\w.,:@%+/-]*"
_WORDS = rf"{_WORD}( \w[\w.,:@%+-]*)*"


class CommandSettings(ActionSettings, kw_only=True, frozen=True):
    argv: tuple[str, ...]
    undo: tuple[str, ...] = ()
    parameters: dict[str, tuple[Value, ...]] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.argv or not self.argv[0]:
            raise ValueError('argv: name a program, as in ["systemctl", "restart", "app"]')
        values = [spell(value) for values in self.parameters.values() for value in values]
        if "\0" in "".join([*self.argv, *self.undo, *values, *self.env, *self.env.values()]):
            raise ValueError("argv: a command and its environment cannot hold a NUL character")
        if "=" in "".join(self.env):
            raise ValueError("env: a name cannot hold '='")
        if "key" not in self.parameters and keys.is_in(self.argv[:1] + self.undo[:1]):
            raise ValueError("argv: {key} cannot choose the program; pass it as an argument")
        Declared(self.parameters).require_used(self.argv + self.undo)

    def needs(self) -> Needs:
        argvs = filter(None, (self.argv, self.undo))
        return Needs(commands=[Command(argv, env=self.env, blanks=self.parameters) for argv in argvs])


class CommandActuator(DeclaredActuator, keys.KeyedActuator):
    Settings = CommandSettings
    settings: CommandSettings
    does = "Run a declared command."

    def __init__(self, settings: CommandSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._keyed = [word for word in settings.argv + settings.undo if keys.is_in([word])]
        self.takes_key = bool(self._keyed) and "key" not in settings.parameters
        self.previews_at_once = not (
            settings.parameters or self.takes_key
        )  # filled words are looked up on disk
        self.declared = Declared(settings.parameters)
        self.can_undo = self.undo_if_useless = bool(settings.undo)

    def reach(self) -> set[str]:
        commands = {f"run {shlex.join(each.argv)}" for each in self.settings.needs().commands}
        return commands | self.declared.reach() | {f"env {name}" for name in self.settings.env}

    def problems(self) -> list[str]:
        programs = [word for word in self.settings.argv[:1] + self.settings.undo[:1] if "{" not in word]
        return process.missing_programs(programs, self.context.folder, self.settings.env.get("PATH"))

    def preview_with(self, arguments: Arguments, key: str | None) -> Preview:
        chosen = self.declared.choose(arguments)
        if key:  # inside a longer argument, a space might split it for a shell
            keys.checked(key, _WORDS if set(self._keyed) == {"{key}"} else _WORD, "a command")
        argv, undo = (
            self._fill(template, chosen, key) for template in (self.settings.argv, self.settings.undo)
        )
        line = shlex.join(argv)
        return Preview(chosen, (f"command:{line}",), f"run {line}", "ran", plan={"argv": argv, "undo": undo})

    def apply(self, preview: Preview, why: str) -> Outcome:
        return self._run(preview.plan["argv"])

    def undo(self, preview: Preview, receipt: dict[str, Any], why: str) -> Outcome:
        argv = preview.plan["undo"]
        return self._run(argv) if argv else super().undo(preview, receipt, why)

    def _run(self, argv: list[str]) -> Outcome:
        return process.run(argv, self.context.folder, self.timeout, self.settings.env, mask=self.context.mask)

    def _fill(self, template: tuple[str, ...], chosen: Arguments, key: str | None) -> list[str]:
        argv = [fill(word, chosen, key=key) for word in template]
        protected = self.context.protected
        for word in (word for word in argv if word not in template):
            for name in filter(None, (word, word.partition("=")[2])):
                path = self.context.folder / name
                if is_within(path, protected) or any(is_within(own, [path]) for own in protected):
                    raise Refused(f"{word} names Guardian's own files, or a folder that holds them")
        return argv
