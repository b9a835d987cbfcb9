"""The config's JSON Schema."""

from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from guardian.config.kinds import ACTIONS, SENSORS
from guardian.config.locate import ConfigError
from guardian.config.reader import DURATION, SECRET_SOURCES, UNITS, Wrong
from guardian.config.shapes import Call, Shape, shape_of
from guardian.config.tables import File
from plumbing.tools import Schema

_SHARED: Schema = {
    "text": {
        "description": 'Text, or its source: { env = "NAME" }, { file = "path" }, { credential = "name" }',
        "type": ["string", "object"],
        "properties": {source: {"type": "string"} for source in SECRET_SOURCES},
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    },
    "duration": {
        "description": 'Such as "250ms", "5s", "10m", "1h30m" or "7d"',
        "anyOf": [{"type": "string", "pattern": DURATION}, {"enum": [0, "0"]}],
    },
    "amount": {"type": ["number", "string"], "minimum": 0, "pattern": r"^\d*\.?\d+$"},
}
_SCALARS: dict[Any, Schema] = {
    str: {"$ref": "#/definitions/text"},
    timedelta: {"$ref": "#/definitions/duration"},
    Decimal: {"$ref": "#/definitions/amount"},
    Path: {"type": "string"},
    Call: {"type": ["string", "object"], "required": ["action"]},
}


def config_schema() -> Schema:
    """Draft 7, which every TOML editor knows. Raises ConfigError for a plug-in that cannot be used."""
    definitions = dict(_SHARED)
    schema = _of(File)
    for kinds in SENSORS, ACTIONS:
        for clash in kinds.clashes():
            raise ConfigError(clash)
        names = kinds.names()
        schema["properties"][kinds.table]["additionalProperties"] = _one_of_kinds(kinds.table, names)
        for name in names:
            try:
                table = definitions[f"{kinds.table}.{name}"] = _of(kinds.load(name, "").Settings)
            except Wrong as error:
                raise ConfigError(str(error)) from None
            table["properties"] = {"type": {"const": name}, **table["properties"]}
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "guardian.toml"}
    return head | schema | {"definitions": definitions}


def _one_of_kinds(key: str, kinds: list[str]) -> Schema:
    """With if and then, an editor complains about the one type that was meant."""
    cases = [
        {
            "if": {"properties": {"type": {"const": name}}, "required": ["type"]},
            "then": {"$ref": f"#/definitions/{key}.{name}"},
        }
        for name in kinds
    ]
    return {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"enum": kinds}},
        "allOf": cases,
    }


def _table(fields: dict[str, Any]) -> Schema:
    required = [key for key, field in fields.items() if field.required]
    return {
        "type": "object",
        "properties": {key: _of(field.type) | _default(field.default) for key, field in fields.items()},
        "additionalProperties": False,
    } | ({"required": required} if required else {})


def _default(value: Any) -> Schema:
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
        unit = next((unit for unit in ("d", "h", "m") if seconds and not seconds % UNITS[unit]), "s")
        return {"default": f"{seconds / UNITS[unit]:g}{unit}"}
    if isinstance(value, Decimal):
        return {"default": float(value)}
    return {"default": value} if isinstance(value, str | int | float) and value != "" else {}


def _of(kind: Any) -> Schema:
    match shape_of(kind):
        case Shape.LIMITED, inner:
            limits = {key: value for key, value in msgspec.json.schema(kind).items() if key != "type"}
            plain = _of(inner)
            return ({"allOf": [plain]} if "$ref" in plain else plain) | limits
        case Shape.EITHER, kinds:
            return {"anyOf": list(map(_of, kinds))} if kinds[1:] else _of(kinds[0])
        case Shape.CHOICE, choices:
            return {"enum": list(choices)}
        case Shape.NAMED, inner:
            return {"type": "object", "additionalProperties": _of(inner)}
        case Shape.LIST, inner:
            return {"anyOf": [{"type": "array", "items": _of(inner)}, _of(inner)]}
        case Shape.ROW, kinds:
            size = {"minItems": len(kinds), "maxItems": len(kinds)}
            return {"type": "array", "items": list(map(_of, kinds)), **size}
        case Shape.TABLE, fields:
            return _table(fields)
    return _SCALARS.get(kind) or msgspec.json.schema(kind)
