"""Turns what devices, servers and programs say into a reading's value."""

import json
import math
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from plumbing.fields import pick
from sensors.base import Value

LONGEST_TEXT = 500
LONGEST_LIST = 16_000
LONGEST_SECRET = 8000  # that may begin within that text
SHORTEST_FRESHNESS = 10.0

_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_BOOLEANS = {"true": True, "false": False}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_POSITION_WORDS = {"latitude", "longitude", "latlon", "latlng", "coordinates", "coords"}
_POSITION_ENDINGS = {"lat", "lon", "lng", "long", "gps", "location"}  # not in long_queries or lat_ms
_EMPTY_ENDINGS = {"state", "value", "deg", "degrees", "e", "x", "y"}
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


def read_value(data: bytes, field: str | None = None, mask: Callable[[str], str] = str) -> Value:
    """The bare value, or the one at a dotted path in JSON. Raises Unreadable."""
    found = decode(data, must_be_json=bool(field))
    try:
        return plain(pick(found, field) if field else found, mask)
    except KeyError:
        raise MissingField(field or "", found) from None


def decode(data: bytes, must_be_json: bool) -> Any:
    """Raises Unreadable."""
    try:
        text = data.decode("utf-8-sig").strip(" \t\r\n\0")
        found = _JSON.decode(text) if must_be_json or text.startswith(("{", '"')) else text
    except UnicodeDecodeError:
        raise Unreadable("it is not UTF-8 text") from None
    except ValueError as error:
        raise Unreadable(f"it is not JSON ({error})") from None
    except RecursionError:
        raise Unreadable("its JSON is nested too deeply") from None
    if not text:
        raise Unreadable("it is empty")
    return found


def members(value: Value | None) -> list[Any] | None:
    """A list is kept as its JSON. None for any other value."""
    try:
        return json.loads(value) if isinstance(value, str) and value.startswith("[") else None
    except (ValueError, RecursionError):
        return None


def names_position(*names: str) -> bool:
    """Whether a name, a topic or a field stands for a place on Earth."""
    for name in names:
        words = [word for word in map(str.lower, _WORD.findall(name)) if word not in _EMPTY_ENDINGS]
        if _POSITION_WORDS.intersection(words) or _POSITION_ENDINGS.intersection(words[-1:]):
            return True
    return False


def holds_position(value: Value | None) -> bool:
    return isinstance(value, str) and _POSITION_TEXT.search(value) is not None


def plain(found: Any, mask: Callable[[str], str]) -> Value:
    """Raises Unreadable."""
    if isinstance(found, str) and len(found) > LONGEST_TEXT and members(found) is not None:
        found = _JSON.decode(found)  # a list that was cut would seem to lack members
    if isinstance(found, list) and not any(isinstance(each, dict | list) for each in found):
        return _list_text(found)
    if isinstance(found, str):
        if len(found) > LONGEST_TEXT:  # the cut must not leave half a secret
            return _short(mask(found[: LONGEST_TEXT + LONGEST_SECRET]))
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


def _list_text(found: list[Any]) -> str:
    whole = [int(each) if isinstance(each, float) and each.is_integer() else each for each in found]
    if len(text := json.dumps(whole, ensure_ascii=False)) > LONGEST_LIST:
        raise Unreadable(f"its list is longer than {LONGEST_LIST:,} characters")
    return text.encode(errors="replace").decode()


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
