"""Several readings from one JSON document, each with a key: by `*` in the field, or by `key_field`."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from plumbing.fields import pick
from sensors.base import Value
from sensors.values import LONGEST_SECRET, MissingField, Unreadable, decode, plain

MOST_KEYS = 1000  # in one document
LONGEST_KEY = 200


def is_keyed(field: str | None, key_field: tuple[str, ...]) -> bool:
    """Raises ValueError for settings that make no sense."""
    if key_field and not field:
        raise ValueError("key_field: needs a `field`, which says where the value is")
    if any("*" in each for each in key_field):
        raise ValueError("key_field: cannot hold *; its path starts at what the last * of `field` stands for")
    return bool(key_field) or "*" in (field or "")


def read_values(
    data: bytes, field: str, key_field: tuple[str, ...] = (), mask: Callable[[str], str] = str
) -> dict[str, Value | Unreadable]:
    """By key. Raises Unreadable if the whole is, and MissingField if nothing in it has the fields."""
    document, found = decode(data, must_be_json=True), dict[str, Value | Unreadable]()
    for names, item, rest in _items(document, field.split("."), ()):
        try:
            raw = pick(item, rest) if rest else item
        except KeyError:
            continue
        if key_field:
            if not (own := _named(item, key_field)):
                continue
            names = (*names[:-1], *own)
        key = _tidy("/".join(names), mask)
        try:
            found[key] = Unreadable("two items have this key") if key in found else plain(raw, mask)
        except Unreadable as why:
            found[key] = why
        if len(found) > MOST_KEYS:
            raise Unreadable(f"it has more than {MOST_KEYS:,} values at {field}")
    if not found:
        raise MissingField(f"{field} with {' or '.join(key_field)}" if key_field else field, document)
    return found


def _items(found: Any, path: list[str], names: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any, str]]:
    """What each * stood for, the item at the last of them, and the rest of the path."""
    star = next((n for n, part in enumerate(path) if "*" in part), None)
    if star is None:
        yield names, found, ".".join(path)
        return
    with suppress(KeyError):
        found = pick(found, ".".join(path[:star])) if star else found
        items = (
            found.items() if isinstance(found, dict) else enumerate(found if isinstance(found, list) else ())
        )
        for name, item in items:
            if fnmatchcase(str(name), path[star]):
                yield from _items(item, path[star + 1 :], (*names, str(name)))


def _named(item: Any, key_field: tuple[str, ...]) -> list[str]:
    """Fields that it lacks are left out: only some of rtl_433's devices have a channel."""
    names = []
    for field in key_field:
        with suppress(KeyError):
            if isinstance(name := pick(item, field), float):
                names.append(f"{name:.17g}" if name.is_integer() else str(name))
            elif isinstance(name, str) and name:
                names.append(name)
    return names


def _tidy(key: str, mask: Callable[[str], str]) -> str:
    key = mask(key[: LONGEST_KEY + LONGEST_SECRET])[:LONGEST_KEY]
    return key if key.isprintable() else "".join(each if each.isprintable() else "?" for each in key)
