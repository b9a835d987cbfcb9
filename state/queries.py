"""Looks up stored events, incidents and changes, and the current readings."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import msgspec

from state import inbox, live
from state.events import Event
from state.records import Case, Change
from state.store import Store

FIRST_PAGE, LARGEST_PAGE = 64, 4096  # events


class NotFound(Exception):
    pass


def wall_of(event: Event) -> float:
    return datetime.fromisoformat(event["ts"]).timestamp()


def events(store: Store, *, last: int = -1, **filters: Any) -> list[Event]:
    """The last ones that pass every filter of `stream`, oldest first."""
    if last < 0:
        return list(stream(store, **filters))
    return list(itertools.islice(stream(store, backwards=True, **filters), last))[::-1]


def stream(
    store: Store,
    *,
    kinds: Iterable[str] = (),
    incident: str = "",
    rule: str = "",
    contains: str = "",
    since: float | None = None,
    after: int = 0,
    before: float = math.inf,
    backwards: bool = False,
) -> Iterator[Event]:
    """Reads a few at a time, so that neither memory nor the daemon's writes depend on how many there are."""
    kinds = list(kinds)
    text = "CAST(body AS TEXT)"
    filters: list[tuple[str, Any]] = [
        ("incident = ?", incident or None),
        ("wall >= ?", since),
        ("kind IN (SELECT value FROM json_each(?))", msgspec.json.encode(kinds).decode() if kinds else None),
        (f"json_extract({text}, '$.rule') = ?", rule or None),
        # The stored text is JSON, so only a plain word can be looked for there. `_texts` has the last word.
        (f"instr(lower({text}), ?)", max(re.findall("[a-z0-9]+", contains.lower()), key=len, default=None)),
    ]
    used = [(sql, value) for sql, value in filters if value is not None]
    where = " AND ".join(["seq > ? AND seq < ?", *(sql for sql, _ in used)])
    sql = f"SELECT seq, body FROM events WHERE {where} ORDER BY seq {'DESC' * backwards} LIMIT ?"
    page = FIRST_PAGE
    while True:
        rows = store.query(sql, after, before, *(value for _, value in used), page)
        for seq, body in rows:
            event = msgspec.json.decode(body)
            if not contains or any(contains.lower() in each.lower() for each in _texts(event)):
                event["seq"] = seq
                yield event
        if len(rows) < page:
            return
        after, before = (after, seq) if backwards else (seq, before)
        page = min(page * 4, LARGEST_PAGE)


def _texts(value: Any) -> Iterator[str]:
    """What an event says, without the names of its fields."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    else:
        yield str(value)


def find(store: Store, prefix: str) -> Case | Change:
    """By its id, or the start of it."""
    prefix = prefix.strip().lower()
    found: list[Any] = [
        record
        for kind, table in ((Case, "cases"), (Change, "changes"))
        for record in store.load(
            kind, f"SELECT body FROM {table} WHERE id >= ?1 AND id < ?1 || 'g' LIMIT 2", prefix
        )
    ]
    if len(found) != 1 or not prefix:
        raise NotFound(
            f"{prefix} is the start of several ids" if found else f"there is no incident or change {prefix}"
        )
    record: Case | Change = found[0]
    return record


def cases_naming(store: Store, text: str, last: int = -1) -> list[Case]:
    """Those in which some field is just that text, such as a subject or another record's id. Newest first."""
    sql = "SELECT body FROM cases WHERE instr(body, ?) ORDER BY at DESC LIMIT ?"
    return store.load(Case, sql, msgspec.json.encode(text), last)


def cases_of(store: Store, rules: list[str], key: str | None, last: int) -> list[Case]:
    """Newest first. With no key, those of any."""
    own = "SELECT id FROM cases WHERE rule IN (SELECT value FROM json_each(?1)) AND (?2 IS NULL OR key = ?2)"
    sql = f"SELECT body FROM cases WHERE id IN ({own} ORDER BY at DESC LIMIT ?3) ORDER BY at DESC"
    return store.load(Case, sql, msgspec.json.encode(rules).decode(), key, last)


def readings(store: Store) -> list[live.Shown]:
    return live.read(store.folder).current(store.now(), inbox.is_running(store.folder))
