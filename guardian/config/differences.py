"""What has changed between two configs. It names keys, and never their values, which may be secret."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import fields

from guardian.config.tables import Config, File


def differences(old: Config, new: Config) -> Iterator[str]:
    before, after = _tables(old), _tables(new)
    for where, table in after.items():
        if where not in before:
            yield f"added {where}"
        elif table != before[where]:
            keys = ", ".join(_changed_keys(before[where], table))
            yield f"changed {where}: {keys}" if keys else f"changed {where}"
    yield from (f"removed {where}" for where in before if where not in after)


def _tables(config: Config) -> dict[str, Any]:
    file, found = config.file, dict[str, Any]()
    named: dict[str, Mapping[str, object]] = {
        "sensor": {name: part.settings for name, part in config.sensors.items()},
        "action": {name: part.settings for name, part in config.actions.items()},
        "rule": file.rule,
        "goal": file.goal,
        "role": file.role,
    }
    for key in File.__struct_fields__:
        if key in named:
            found |= {f"{key}.{name}": table for name, table in named[key].items()}
        elif getattr(file, key) is not None:
            found[key] = getattr(file, key)
    return found


def _changed_keys(before: object, after: object) -> list[str]:
    if not isinstance(after, Struct):
        return []
    if type(before) is not type(after):
        return ["type"]
    return [
        each.encode_name for each in fields(after) if getattr(before, each.name) != getattr(after, each.name)
    ]
