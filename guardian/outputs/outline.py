"""What the running config says, in words. It is stored, so that a view needs no config and no secret."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from plumbing.words import label, show, span
from state.store import Batch, Store

if TYPE_CHECKING:
    from actuators.base import Actuator
    from guardian.config.tables import Condition, Config, Rule

_SOURCES = ("topic", "field", "path", "url")  # the settings that say what a sensor reads


class RuleOutline(Struct):
    watch: str
    key: str
    test: str  # "above 80 for 2m"
    actions: list[str]


class ActionOutline(Struct):
    gate: str
    does: str
    can_undo: bool


class Outline(Struct):
    rules: dict[str, RuleOutline] = {}
    actions: dict[str, ActionOutline] = {}
    sources: dict[str, str] = {}  # by sensor
    fault_finders: list[str] = []  # the sensors for which True is a fault
    built_in: list[str] = []  # the sensors that `[discover]` added
    timezone: str = ""


def of(config: "Config", actuators: Mapping[str, "Actuator"]) -> Outline:
    rules = {
        name: RuleOutline(rule.watch, rule.key, _test(rule), list(rule.actions))
        for name, rule in config.file.rule.items()
    }
    actions = {
        name: ActionOutline(each.settings.gate, each.settings.description or each.does, each.can_undo)
        for name, each in actuators.items()
    }
    sources = {name: _source(part.settings) for name, part in config.sensors.items()}
    finders = [name for name, part in config.sensors.items() if part.kind.finds_faults]
    built_in = [name for name in config.sensors if f"sensor.{name}" in config.built_in]
    return Outline(rules, actions, sources, finders, built_in, str(config.zone or ""))


def write(batch: Batch, config: "Config", actuators: Mapping[str, "Actuator"]) -> None:
    batch.put("outline", batch.store.mask(msgspec.to_builtins(of(config, actuators))))


def read(store: Store) -> Outline:
    found: Outline = store.get("outline", Outline, Outline())
    return found


def _test(rule: "Rule") -> str:
    if rule.match or rule.fields:
        patterns = [*rule.match, *(f"{name}={value}" for name, value in rule.fields.items())]
        line = f"line with {' or '.join(patterns)}"
        return f"no {line} for {span(rule.absent_for.total_seconds())}" if rule.absent_for else f"a {line}"
    lasting = f" for {span(rule.hold.total_seconds())}" if rule.hold else ""
    when = " and ".join(f"{label(each.watch, each.key)} {_condition(each)}" for each in rule.when)
    limits = [f", when {when}"] * bool(when) + [f", during {rule.during}"] * bool(rule.during)
    return "".join([_condition(rule) or "any fault", lasting, *limits])


def _condition(condition: "Condition") -> str:
    return " and ".join(
        name.replace("_", " ") + ("" if name == "unusual" else f" {show(getattr(condition, name))}")
        for name in condition.tests
    )


def _source(settings: Any) -> str:
    """A URL is given without its query, which may hold a key."""
    given = (value for name in _SOURCES if (value := getattr(settings, name, None)))
    parts = (each for value in given for each in (value if isinstance(value, tuple | list) else [value]))
    return ", ".join(str(each).partition("?")[0] if "://" in str(each) else str(each) for each in parts)
