"""The text of a first config. It only watches and tells; acting is left for the owner to add."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from guardian.config.loading import watch_this_host
from guardian.config.tables import Table
from guardian.setup.inline_toml import inline_toml

MOST_DEVICES = 5
MOST_OTHERS = 8  # models or topics, named in a comment

HEAD = """\
# Guardian's config. It watches and tells you; it changes nothing until you add an action.
# After an edit, `guardian doctor` tries every part."""

AN_ACTION = """\
# To let a rule act, declare an action and add `actions = ["restart_app"]` to the rule.
# A new action is a dry run for 48 hours; after that it asks first, unless gate = "auto".
# [action.restart_app]
# type = "command"
# argv = ["systemctl", "--user", "restart", "app"]"""


@dataclass
class Found:
    gpus: list[str] = field(default_factory=list)
    logs: dict[str, Path] = field(default_factory=dict)
    broker: str = ""
    topics: list[str] = field(default_factory=list)
    devices: dict[str, Table] = field(default_factory=dict)
    models: list[Table] = field(default_factory=list)


def compose(found: Found, notify: list[str], phone: str = "") -> str:
    host = watch_this_host()
    blocks = [
        HEAD,
        _notify(notify),
        *filter(None, [phone]),
        _model(host["model"] + found.models),
        *(_table(f"{kind}.{name}", each) for kind in ("sensor", "rule") for name, each in host[kind].items()),
        *_gpu(found),
        *_logs(found),
        *_mqtt(found),
        AN_ACTION,
    ]
    return "\n\n".join(blocks) + "\n"


def _table(name: str, table: Table, comment: str = "", off: bool = False) -> str:
    lines = [f"[{name}]", *(f"{key} = {inline_toml(value)}" for key, value in table.items())]
    return "\n".join([f"# {comment}"] * bool(comment) + ["# " * off + line for line in lines])


def _notify(urls: list[str]) -> str:
    comment = "Where Guardian tells you: Apprise URLs. `guardian doctor --notify` sends a test."
    return _table("notify", {"urls": urls or ["ntfys://ntfy.example.org/lab"]}, comment, off=not urls)


def _model(models: list[Table]) -> str:
    comment = "The model explains alerts and chooses among a rule's actions. Alerts work without one."
    if not models:
        free = {"input": 0, "output": 0}
        example = {"name": "qwen3:8b", "base_url": "http://localhost:11434/v1", "price": free}
        return _table("[model]", example, comment, off=True)
    first, *others = models
    text = _table("[model]", first, comment)
    if "price" not in first:
        text += "\n# price = { input = 0, output = 0 }    # USD per million tokens, if doctor asks for it"
    if others:
        text += f"\n# Also found: {inline_toml([model['name'] for model in others[:MOST_OTHERS]])}"
    return text


def _gpu(found: Found) -> Iterator[str]:
    if found.gpus:
        rule = {"watch": "host.gpu_temperature", "above": 85, "clear": 78, "for": "1m", "diagnose": True}
        yield _table("rule.gpu_hot", rule, f"Found: {inline_toml(found.gpus)}")


def _logs(found: Found) -> Iterator[str]:
    for server, path in found.logs.items():
        off = not os.access(path, os.R_OK)
        comment = "You may not read this log yet: join its group (often adm), then take out the # signs."
        yield _table(f"sensor.{server}", {"type": "log", "path": str(path)}, comment * off, off)
        rule = {"watch": server, "fields": {"status": "5.."}, "rate": {"count": 10, "within": "5m"}}
        yield _table(f"rule.{server}_errors", rule | {"diagnose": True}, off=off)


def _mqtt(found: Found) -> Iterator[str]:
    if not found.broker:
        return
    heard = f"\n# Topics heard include: {inline_toml(found.topics[:MOST_OTHERS])}" if found.topics else ""
    yield _table("mqtt", {"url": found.broker}) + heard
    for name, sensor in list(found.devices.items())[:MOST_DEVICES]:
        yield _table(f"sensor.{name}", sensor)
        if sensor["type"] == "teslamate":
            when = [
                {"watch": f"{name}.at_home", "equals": True},
                {"watch": f"{name}.plugged_in", "equals": False},
            ]
            rule = {"watch": f"{name}.battery_level", "below": 30, "when": when, "during": "21:00-06:00"}
            yield _table(f"rule.{name}_unplugged", rule)
        else:
            rule = {"watch": name, "above": 35, "for": "5m"}
            yield _table(f"rule.{name}_warm", rule, "Choose a limit, then take out the # signs.", off=True)
