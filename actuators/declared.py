"""Tool arguments that can only take values that the config lists."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from actuators import keys
from actuators.base import Actuator, Arguments, Refused
from plumbing.tools import Schema, schema

Value = str | int | float | bool
PLACEHOLDER = re.compile(r"\{(\w+)\}")
MAX_OPTIONS = 12


def spell(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def fill(
    template: str, arguments: Arguments, escape: Callable[[str], str] = str, key: str | None = None
) -> str:
    """Braces around anything but an argument's name stay, as in `--format {{.Names}}`."""

    def filled(found: re.Match[str]) -> str:
        if found[1] in arguments:
            return escape(spell(arguments[found[1]]))
        return escape(key) if key and keys.BLANK.match(template, found.start()) else found[0]

    return PLACEHOLDER.sub(filled, template)


class Declared:
    def __init__(self, values: Mapping[str, Sequence[Value]]) -> None:
        self.values = values

    def require_used(self, templates: Iterable[str]) -> None:
        used = {name for template in templates for name in PLACEHOLDER.findall(template)}
        for name, values in self.values.items():
            if not values:
                raise ValueError(f"parameters.{name}: list at least one value")
            if name not in used:
                raise ValueError(f"parameters.{name}: {{{name}}} is not used anywhere")

    def reach(self) -> set[str]:
        return {f"{name}={spell(value)}" for name, values in self.values.items() for value in values}

    def choose(self, arguments: Arguments) -> Arguments:
        """The config's own values, never the caller's objects."""
        if unknown := [name for name in arguments if name not in self.values]:
            known = ", ".join(self.values) or "none"
            raise Refused(f"unknown argument {unknown[0]!r:.60}; this action takes {known}")
        chosen = {}
        for name, values in self.values.items():
            allowed = {spell(value): value for value in values}
            given = arguments.get(name)
            if not isinstance(given, Value) or spell(given) not in allowed:
                raise Refused(f"{name} must be one of: {', '.join(allowed)}")
            chosen[name] = allowed[spell(given)]
        return chosen


class DeclaredActuator(Actuator):
    """Takes the arguments in `declared`, which are none unless it says so."""

    declared = Declared({})

    def parameters(self) -> Schema:
        return schema({name: _enum(values) for name, values in self.declared.values.items()})

    def options(self) -> list[Arguments] | None:
        values = self.declared.values
        if math.prod(map(len, values.values())) > MAX_OPTIONS:
            return None
        return [dict(zip(values, row, strict=True)) for row in itertools.product(*values.values())]


def _enum(values: Sequence[Value]) -> Schema | list[str]:
    if all(type(value) is int for value in values):
        return {"type": "integer", "enum": list(values)}
    return [spell(value) for value in values]
