"""What the running config says, in words. It is stored, so that a view needs no config and no secret."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from plumbing.words import show, span
from state.store import Batch, Store

if TYPE_CHECKING:
    from actuators.base import Actuator
    from guardian.config.tables import Config, Rule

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
    timezone: str = ""

    @property
    def watches(self) -> dict[str, str]:
        return {name: rule.watch for name, rule in self.rules.items()}


def write(batch: Batch, config: "Config", actuators: Mapping[str, "Actuator"]) -> None:
    rules = {
        name: RuleOutline(rule.watch, rule.key, _test(rule), list(rule.actions))
        for name, rule in config.file.rule.items()
    }
    actions = {
        name: ActionOutline(each.settings.gate, each.settings.description or each.does, each.can_undo)
        for name, each in actuators.items()
    }
    sources = {name: _source(part.settings) for name, part in config.sensors.items()}
    whole = Outline(rules, actions, sources, str(config.zone or ""))
    batch.put("outline", batch.store.mask(msgspec.to_builtins(whole)))


def read(store: Store) -> Outline:
    found: Outline = store.get("outline", Outline, Outline())
    return found


def _test(rule: "Rule") -> str:
    if rule.is_for_lines:
        patterns = [*rule.match, *(f"{name}={value}" for name, value in rule.fields.items())]
        return f"a line with {' or '.join(patterns)}"
    tests = [
        name.replace("_", " ") + ("" if name == "unusual" else f" {show(getattr(rule, name))}")
        for name in rule.tests
    ]
    lasting = f" for {span(rule.hold.total_seconds())}" if rule.hold else ""
    return (" and ".join(tests) or "any fault") + lasting


def _source(settings: Any) -> str:
    """A URL is given without its query, which may hold a key."""
    given = (value for name in _SOURCES if (value := getattr(settings, name, None)))
    parts = (each for value in given for each in (value if isinstance(value, tuple | list) else [value]))
    return ", ".join(str(each).partition("?")[0] if "://" in str(each) else str(each) for each in parts)
