"""Turns what devices, servers and programs say into a reading's value."""

import json
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from sensors.base import Value

LONGEST_TEXT = 500
SHORTEST_FRESHNESS = 10.0

_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_BOOLEANS = {"true": True, "false": False}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_POSITION_WORDS = {"lat", "latitude", "lon", "lng", "long", "longitude", "latlon", "latlng", "gps"}
_POSITION_WORDS |= {"location", "coordinates", "coords"}
_POSITION_TEXT = re.compile(
    r"\d\.\d{4,15}[,; ]{1,3}-?\d{1,3}\.\d{4}|\b(lat|lon|lng|latitude|longitude)\b", re.I
)
_JSON = json.JSONDecoder(parse_int=float)


class Unreadable(Exception):
    """Why there is no value. It never quotes the input, which may be private."""


class MissingField(Unreadable):
    def __init__(self, field: str, document: Any) -> None:
        self.field, self.document = field, document

    def __str__(self) -> str:
        return f"there is no field {self.field}; the fields are: {_field_names(self.document)}"


def freshness(interval: float) -> float:
    """How long a reading that is taken this often stays fresh."""
    return max(3 * interval, SHORTEST_FRESHNESS)


def read_value(data: bytes, field: str | None = None) -> Value:
    """The bare value, or the one at a dotted path in JSON. Raises Unreadable."""
    try:
        text = data.decode("utf-8-sig").strip(" \t\r\n\0")
        found = _JSON.decode(text) if field or text.startswith(("{", '"')) else text
    except UnicodeDecodeError:
        raise Unreadable("it is not UTF-8 text") from None
    except ValueError as error:
        raise Unreadable(f"it is not JSON ({error})") from None
    except RecursionError:
        raise Unreadable("its JSON is nested too deeply") from None
    return _plain(_pick(found, field) if field else found)


def names_position(*names: str) -> bool:
    """Whether a name, a topic or a field stands for a place on Earth."""
    return any(word.lower() in _POSITION_WORDS for name in names for word in _WORD.findall(name))


def holds_position(value: Value | None) -> bool:
    return isinstance(value, str) and _POSITION_TEXT.search(value) is not None


def _pick(document: Any, field: str) -> Any:
    found, key = document, ""
    for part in field.split("."):
        key += part
        if isinstance(found, dict) and key in found:
            found, key = found[key], ""
        elif isinstance(found, list) and key.isdecimal() and int(key) < len(found):
            found, key = found[int(key)], ""
        else:
            key += "."  # a key may hold a dot, as Tasmota's "PM2.5" does
    if key:
        raise MissingField(field, document)
    return found


def _plain(found: Any) -> Value:
    if isinstance(found, str):
        if not found:
            raise Unreadable("it is empty")
        if not _NUMBER.fullmatch(found):
            return _BOOLEANS.get(found.lower(), _short(found))
        found = float(found)
    if isinstance(found, bool | float):
        if not math.isfinite(found):
            raise Unreadable(f"it is {found}, not a finite number")
        return found
    if found is None:
        raise Unreadable("it is null")
    raise Unreadable(f"it holds several values; set `field` to reach one of: {_field_names(found)}")


def _field_names(document: Any) -> str:
    return _short(", ".join(islice(_paths(document, ()), 30))) or "none"


def _short(text: str) -> str:
    """JSON can spell half of a surrogate pair, which nothing else can store or show."""
    return text[:LONGEST_TEXT].encode(errors="replace").decode()


def _paths(found: Any, path: tuple[str, ...]) -> Iterator[str]:
    if isinstance(found, dict | list) and len(path) < 6:
        for key, inner in found.items() if isinstance(found, dict) else enumerate(found[:2]):
            yield from _paths(inner, (*path, str(key)))
    elif path:
        yield ".".join(path)
