"""The text of a first config. Nothing that it allows is changed without the owner's approval."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from guardian.config.loading import model_from_environment
from guardian.config.tables import Table
from guardian.setup.inline_toml import inline_toml

MOST_DEVICES = 5
MOST_OTHERS = 8  # models or topics, named in a comment

HEAD = "# Guardian's config. After an edit, `guardian check` tests it and `guardian reload` applies it."

DISCOVER = """\
# Guardian finds this host's services, containers, sites and disks, and guards them.
# Its remedies are a dry run for 48 hours, or until `guardian arm`; after that each waits for your approval.
[discover]
for = "30s"   # how long a fault must last
ignore = []   # subjects, as globs: ["container:test-*"]
auto = []     # remedies that need no approval: ["restart"]"""

AN_ACTION = """\
# To let a rule of your own act, declare an action and add `actions = ["restart_app"]` to the rule.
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
    blocks = [
        HEAD,
        DISCOVER,
        _notify(notify),
        *filter(None, [phone]),
        _model(model_from_environment() + found.models),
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
    comment = "A model is asked only where the evidence is not certain. Guardian works without one."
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
        comment = "Sites are guarded already. For a rule of your own on this log, take out the # signs."
        yield _table(f"sensor.{server}", {"type": "log", "path": str(path)}, comment, off=True)
        rule = {"watch": server, "fields": {"status": "5.."}, "rate": {"count": 10, "within": "5m"}}
        yield _table(f"rule.{server}_errors", rule | {"depends_on": "site:*"}, off=True)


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
