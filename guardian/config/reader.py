"""Turns TOML tables into typed settings, and says exactly what is wrong when it cannot."""

import difflib
import math
import os
import re
from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar, get_origin

import msgspec

from guardian.config.locate import resolve
from guardian.config.shapes import Call, Shape, shape_of

T = TypeVar("T")
UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d)"
DURATION = rf"^(?:{_PART} ?)+$"
LONGEST = timedelta(days=36500)
SECRET_SOURCES = ("env", "file", "credential")


class Wrong(Exception):
    def __init__(self, where: str, what: str) -> None:
        super().__init__(f"{where}: {what}" if where else what)


def nearest(name: str, valid: Iterable[str]) -> str:
    """The end of a message about a name that is not valid."""
    names = sorted(valid)
    if close := difflib.get_close_matches(name.lower(), names, 1, cutoff=0.5):
        return f'; did you mean "{close[0]}"?'
    return f"; there {'is' if len(names) < 2 else 'are'}: {', '.join(names[:30]) or 'none'}"


def duration(value: Any, where: str = "") -> timedelta:
    if value in (0, "0") and value is not False:
        return timedelta()
    if not isinstance(value, str) or not re.match(DURATION, text := value.strip().lower()):
        raise Wrong(where, f'{value!r} is not a duration; write "250ms", "5s", "10m", "48h" or "7d"')
    seconds = sum(float(number) * UNITS[unit] for number, unit in re.findall(_PART, text))
    if seconds > LONGEST.total_seconds():
        raise Wrong(where, f"{value} is longer than the limit of {LONGEST.days}d")
    return timedelta(seconds=seconds)


def join(where: str, key: str) -> str:
    return f"{where}.{key}" if where else key


class Reader:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.secrets: list[str] = []
        self.secret_files: list[Path] = []

    def read(self, value: Any, kind: type[T], where: str) -> T:
        result: T = self._read(value, kind, where)
        return result

    def _read(self, value: Any, kind: Any, where: str) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            raise Wrong(where, "expected a finite number")
        if isinstance(value, str) and "\0" in value and kind is Path:
            raise Wrong(where, "a path cannot hold a NUL character")
        match shape_of(kind):
            case Shape.LIMITED, inner:
                return _convert(self._read(value, inner, where), kind, where)
            case Shape.EITHER, kinds:
                return self._first_fit(value, kinds, where)
            case Shape.CHOICE, choices:
                valid = {str(each).lower(): each for each in choices}
                if (word := str(value).strip().lower()) not in valid:
                    raise Wrong(where, f"{value!r} is not valid{nearest(word, valid)}")
                return valid[word]
            case Shape.NAMED, inner:
                items = _convert(value, dict, where).items()
                return {key: self._read(item, inner, join(where, key)) for key, item in items}
            case Shape.LIST, inner if isinstance(value, list):
                return get_origin(kind)(self._read(v, inner, f"{where}[{n}]") for n, v in enumerate(value))
            case Shape.LIST, inner:
                return get_origin(kind)([self._read(value, inner, where)])
            case Shape.TABLE, fields:
                return self._table(_convert(value, dict, where), kind, fields, where)
        return self._scalar(value, kind, where)

    def _scalar(self, value: Any, kind: Any, where: str) -> Any:
        if kind is timedelta:
            return duration(value, where)
        if kind is Call:
            return (
                Call(action=value)
                if isinstance(value, str)
                else Call(self._read(value, dict[str, Any], where))
            )
        if kind is Path:
            return resolve(_convert(value, str, where), self.folder)
        if kind is str and isinstance(value, dict) and len(value) == 1:
            return self.secret_from(*next(iter(value.items())), where)
        if kind is Decimal and not (_convert(value, Decimal, where).is_finite() and Decimal(value) >= 0):
            raise Wrong(where, "expected an amount of 0 or more")
        return _convert(value, kind, where)

    def _first_fit(self, value: Any, kinds: list[Any], where: str) -> Any:
        def is_alike(kind: Any) -> bool:
            shape, inner = shape_of(kind)
            if shape is Shape.LIMITED:
                return is_alike(inner)
            if shape in (Shape.LIST, Shape.ROW):
                return isinstance(value, list)
            is_table = shape in (Shape.NAMED, Shape.TABLE)
            return is_table == isinstance(value, dict) and not isinstance(value, list)

        errors = []
        for kind in sorted(kinds, key=is_alike, reverse=True):
            try:
                return self._read(value, kind, where)
            except Wrong as error:
                errors.append(error)
        raise errors[0]

    def _table(self, table: dict[str, Any], kind: Any, fields: dict[str, Any], where: str) -> Any:
        values = {}
        for key, value in table.items():
            if (field := fields.get(key.lower())) is None:
                raise Wrong(join(where, key), f"unknown key{nearest(key, fields)}")
            if field.name in values:
                raise Wrong(join(where, key), "is given twice, in different letter case")
            values[field.name] = self._read(value, field.type, join(where, key))
        for key, field in fields.items():
            if field.required and field.name not in values:
                raise Wrong(join(where, key), "is missing")
        try:
            return kind(**values)
        except ValueError as error:
            raise Wrong("", join(where, str(error))) from None

    def secret_from(self, source: str, name: Any, where: str) -> str:
        name = _convert(name, str, where)
        if source not in SECRET_SOURCES:
            raise Wrong(join(where, source), f"unknown key{nearest(source, SECRET_SOURCES)}")
        if "\0" in name:
            raise Wrong(join(where, source), "a name cannot hold a NUL character")
        if source == "env":
            if not (secret := os.environ.get(name, "").strip()):
                raise Wrong(where, f"the environment variable {name} is not set")
        else:
            folder = os.environ.get("CREDENTIALS_DIRECTORY") if source == "credential" else self.folder
            if folder is None:
                raise Wrong(where, f"the credential {name} needs LoadCredential= in a systemd unit")
            path = resolve(name, Path(folder))
            try:
                secret = path.read_text("utf-8-sig").strip()
            except (OSError, UnicodeDecodeError) as error:
                raise Wrong(where, f"cannot read {path}: {getattr(error, 'strerror', 'not UTF-8')}") from None
            self.secret_files.append(path)
        self.secrets.append(secret)
        return secret


def _convert(value: Any, kind: Any, where: str) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        what = str(error).replace("`", "")
        for name, word in {
            "object": "a table",
            "array": "a list",
            "str": "text",
            "float": "a number",
        }.items():
            what = re.sub(rf"\b{name}\b", word, what)
        raise Wrong(where, what[0].lower() + what[1:]) from None
