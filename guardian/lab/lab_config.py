"""The config that an operator would write for a scenario's lab, with the waits cut short."""

import time
from decimal import Decimal
from pathlib import Path
from typing import Any

from guardian.config.tables import Table
from guardian.lab.scenario import ActionSpec
from guardian.lab.world import RELOAD, REPOSITORY, World
from guardian.setup.inline_toml import inline_toml


def write_config(world: World, name: str, models: list[Table], usd: Decimal) -> Path:
    config = {
        "state_dir": "var",
        "tick": "200ms",
        "probation": "0s",
        **model_settings(models, usd),
        "mqtt": {"url": world.broker, "protocol": "3.1.1"},
        "sensor": _sensors(world),
        "rule": {name: _rule(rule) for name, rule in world.lab.rule.items()},
        "action": {name: _action(name, action) for name, action in world.lab.action.items()},
    }
    path = world.folder / name
    path.write_text(as_toml(config))
    return path


def model_settings(models: list[Table], usd: Decimal) -> Table:
    return {
        # Where it is noon, so that no midnight refills the budget during a trial.
        "timezone": f"Etc/GMT{time.gmtime().tm_hour - 12:+d}",
        "model": models,
        "limits": {"daily_usd": str(usd), "run_usd": str(usd), "rule_share": 1, "run_time": "30m"},
    }


def as_toml(config: Table) -> str:
    return "".join(f"{key} = {inline_toml(value)}\n" for key, value in config.items())


def _given(**settings: Any) -> Table:
    return {key: value for key, value in settings.items() if value}


def _sensors(world: World) -> dict[str, Table]:
    sensors = {
        name: _given(type="mqtt", topic=d.topic, field=d.field, unit=d.unit, stale_after=d.stale_after)
        for name, d in world.lab.device.items()
    }
    for name, service in world.lab.service.items():
        url = f"http://127.0.0.1:{world.ports[name]}/health"
        sensors[name] = _given(type="http", url=url, timeout=service.hung and "700ms")
    for name, log in world.lab.log.items():
        path = f"logs/{name}.log"
        links = {"type": "links", "log": path, "root": REPOSITORY, "settle": "0s"}
        sensors[name] = links if log.access else {"type": "log", "path": path}
    return sensors


def _rule(rule: Table) -> Table:
    if "match" in rule:
        return {"verify_within": "2s"} | rule
    # The short `for` lets the other sensors catch up with the fault, as minutes would in a real lab.
    return {"verify_within": "1s", "for": "200ms"} | rule


def _action(name: str, action: ActionSpec) -> Table:
    table: Table = {"description": action.description, "gate": action.gate, "cooldown": "0s"}
    if action.paths:
        patch = {"root": REPOSITORY, "paths": action.paths, "commit": True, "after": [f"bin/{RELOAD}"]}
        return table | {"type": "patch", **patch, "safe": action.paths}  # the lab runs no file
    if action.topic:
        return table | _given(type="mqtt", topic=action.topic, payloads=list(action.does), undo=action.undo)
    return table | {"type": "command", "argv": [f"bin/{name}"]}
