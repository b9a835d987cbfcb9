"""Tool arguments that can only take values that the config lists."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from actuators.base import Arguments, Refused

Value = str | int | float | bool
PLACEHOLDER = re.compile(r"\{(\w+)\}")
MAX_OPTIONS = 12


def spell(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def fill(template: str, arguments: Arguments, escape: Callable[[str], str] = str) -> str:
    """Braces around anything but an argument's name stay, as in `--format {{.Names}}`."""
    return PLACEHOLDER.sub(
        lambda found: escape(spell(arguments[found[1]])) if found[1] in arguments else found[0], template
    )


def object_schema(properties: dict[str, Any], required: Iterable[str]) -> dict[str, Any]:
    closed = {"type": "object", "additionalProperties": False}
    return {**closed, "properties": properties, "required": list(required)}


def refuse_unknown(arguments: Arguments, known: Iterable[str]) -> None:
    names = list(known)
    if unknown := [name for name in arguments if name not in names]:
        raise Refused(f"unknown argument {unknown[0]!r:.60}; this action takes {', '.join(names) or 'none'}")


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

    def schema(self) -> dict[str, Any]:
        return object_schema({name: _enum(values) for name, values in self.values.items()}, self.values)

    def options(self) -> list[Arguments] | None:
        if math.prod(map(len, self.values.values())) > MAX_OPTIONS:
            return None
        return [dict(zip(self.values, row, strict=True)) for row in itertools.product(*self.values.values())]

    def reach(self) -> set[str]:
        return {f"{name}={spell(value)}" for name, values in self.values.items() for value in values}

    def choose(self, arguments: Arguments) -> Arguments:
        """The config's own values, never the caller's objects."""
        refuse_unknown(arguments, self.values)
        chosen = {}
        for name, values in self.values.items():
            allowed = {spell(value): value for value in values}
            given = arguments.get(name)
            if not isinstance(given, Value) or spell(given) not in allowed:
                raise Refused(f"{name} must be one of: {', '.join(allowed)}")
            chosen[name] = allowed[spell(given)]
        return chosen


def _enum(values: Sequence[Value]) -> dict[str, Any]:
    if all(type(value) is int for value in values):
        return {"type": "integer", "enum": list(values)}
    return {"type": "string", "enum": [spell(value) for value in values]}
