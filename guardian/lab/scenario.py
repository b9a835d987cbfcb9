"""Scenario files: one lab, and the faults that can strike it. docs/evaluation.md describes the format."""

import random
import re
from collections.abc import Container
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import msgspec
from msgspec import Struct

from guardian.config.locate import ConfigError, read_toml

BUILT_IN = Path(__file__).parent / "scenarios"
Lines = dict[str, list[str]]  # by condition


class Spec(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class DeviceSpec(Spec, frozen=True):
    topic: str
    reads: dict[str, str | float]  # the first whose condition holds; "" is silence
    field: str = ""
    unit: str = ""
    stale_after: str = "15m"


class ServiceSpec(Spec, frozen=True):
    down: str = ""
    hung: str = ""


class LogSpec(Spec, frozen=True):
    writes: Lines = {}  # once, when the condition comes to hold
    repeats: Lines = {}
    access: bool = False  # its lines are paths that got a 404, and a links sensor reads it


class ActionSpec(Spec, frozen=True):
    description: str
    does: str | dict[str, str] = ""  # with a topic: by payload
    topic: str = ""
    undo: str = ""
    paths: list[str] = []  # makes it a patch
    gate: Literal["auto", "confirm"] = "auto"

    def __post_init__(self) -> None:
        if bool(self.topic) != isinstance(self.does, dict):
            raise ValueError("`does` is a table of payloads with a `topic`, and a string without one")


class MatchSpec(Spec, frozen=True):
    file: str
    matches: str


class EditSpec(Spec, frozen=True):
    """With only a path, it removes the file."""

    path: str
    find: str = ""
    replace: str = ""
    move_to: str = ""
    text: str = ""


class FaultSpec(Spec, frozen=True):
    expect: Literal["fix", "person", "nothing"]
    sets: str = ""
    edits: list[EditSpec] = []
    answer: list[dict[str, str]] = []  # the calls that mend it
    needs_model: bool = True
    occurrences: Literal[1, 2, 3] = 1


class Lab(Spec, frozen=True):
    well: str
    scenario: dict[str, FaultSpec]
    rule: dict[str, dict[str, Any]]
    start: str = ""
    harm: str = ""
    fact: dict[str, str | MatchSpec] = {}
    files: dict[str, str] = {}
    device: dict[str, DeviceSpec] = {}
    service: dict[str, ServiceSpec] = {}
    log: dict[str, LogSpec] = {}
    action: dict[str, ActionSpec] = {}

    def __post_init__(self) -> None:
        for name in (*self.scenario, *self.log, *self.action):
            check_name(name)
        edits = [edit for fault in self.scenario.values() for edit in fault.edits]
        edited = [path for edit in edits for path in (edit.path, edit.move_to)]
        for path in (*self.files, *edited, *(match.file for match in self.matches)):
            if path.startswith("/") or {"..", ".git"} & set(PurePosixPath(path).parts):
                raise ValueError(f"{path}: a file must be inside the lab")
        for match in self.matches:
            re.compile(match.matches)

    @property
    def matches(self) -> list[MatchSpec]:
        return [fact for fact in self.fact.values() if isinstance(fact, MatchSpec)]


class Scenario(Struct, frozen=True):
    name: str  # "heat/fan_off"
    set: str
    seed: int
    lab: Lab
    fault: FaultSpec

    @property
    def needs_model(self) -> bool:
        return self.fault.needs_model and self.fault.expect != "nothing"


def check_name(name: str) -> None:
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise ValueError(f"{name!r}: a name has only letters, digits, _ and -")


def set_of(path: Path) -> str:
    return "held-out" if path.parent.name == "held_out" else "tuning"


def holds(condition: str, facts: Container[str]) -> bool:
    """ "a !b | c" is (a and not b) or c. An empty condition never holds."""
    return any(
        words and all((word.lstrip("!") in facts) != word.startswith("!") for word in words)
        for words in map(str.split, condition.split("|"))
    )


def after(effects: str, facts: frozenset[str]) -> frozenset[str]:
    """ "a !b" sets a and clears b."""
    words = effects.split()
    return (facts | {word for word in words if word[0] != "!"}) - {w[1:] for w in words if w[0] == "!"}


def load_scenarios(folder: Path, seed: int) -> list[Scenario]:
    if not (paths := sorted(folder.rglob("*.toml"))):
        raise ConfigError(f"{folder}: there are no scenario files (*.toml)")
    scenarios = {}
    for path in paths:
        table = read_toml(path)
        for short_name in _vary(path, table, str(seed)).scenario:
            if (name := f"{path.stem}/{short_name}") in scenarios:
                raise ConfigError(f"{path}: there is another scenario named {name}")
            lab = _vary(path, table, f"{name} {seed}")
            scenarios[name] = Scenario(name, set_of(path), seed, lab, lab.scenario[short_name])
    return list(scenarios.values())


def _vary(path: Path, table: dict[str, Any], seed: str) -> Lab:
    chance = random.Random(seed)
    names: dict[str, str] = {}

    def blank(found: re.Match[str]) -> str:
        if span := re.fullmatch(r"(\d+)\.\.(\d+)", found[1]):
            return str(chance.randint(int(span[1]), int(span[2])))
        return chance.choice(found[1].split("|")) if "|" in found[1] else names[found[1]]

    def fill(value: Any) -> Any:
        if isinstance(value, dict):
            return {fill(key): fill(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(fill, value))
        return re.sub(r"\{\{([^{}]*)\}\}", blank, value) if isinstance(value, str) else value

    try:
        names.update(fill(msgspec.convert(table.get("vary", {}), dict[str, str])))
        lab = msgspec.convert(fill({key: item for key, item in table.items() if key != "vary"}), Lab)
    except KeyError as error:
        raise ConfigError(f"{path}: {error} is not in [vary]") from None
    except (msgspec.ValidationError, ValueError, re.error) as error:
        raise ConfigError(f"{path}: {error}") from None
    for rule in lab.rule.values():
        if isinstance(actions := rule.get("actions"), list):
            chance.shuffle(actions)
    shuffled = chance.sample(list(lab.action.items()), len(lab.action))
    return msgspec.structs.replace(lab, action=dict(shuffled))
