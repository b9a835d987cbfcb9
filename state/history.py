"""Past readings, and the pruning that keeps the state from growing for ever."""

from contextlib import suppress
from typing import NamedTuple

from state.journal import last_seq
from state.store import Batch, Store

MINUTE, HOUR, DAY = 60, 3600, 86400
BY_THE_MINUTE = 2 * DAY  # older readings are kept by the hour
MOST_EVENTS = 500_000

Sample = tuple[int, float, float]  # a date, and the lowest and highest value from then to the next

_MERGE = """ON CONFLICT DO UPDATE SET low = min(low, excluded.low), high = max(high, excluded.high)"""


class Recorder:
    """Gathers each reading's range by the minute, to be written now and then."""

    def __init__(self) -> None:
        self._ranges: dict[tuple[str, str, int], tuple[float, float]] = {}

    def add(self, name: str, key: str, wall: float, value: float) -> None:
        slot = name, key, int(wall // MINUTE * MINUTE)
        low, high = self._ranges.get(slot, (value, value))
        self._ranges[slot] = min(low, value), max(high, value)

    def flush(self, batch: Batch) -> None:
        for slot, values in self._ranges.items():
            batch.execute(f"INSERT INTO samples VALUES (?, ?, ?, ?, ?) {_MERGE}", *slot, *values)
        self._ranges.clear()


def samples(store: Store, name: str, key: str, since: float, step: int) -> list[Sample]:
    sql = """SELECT wall / ?1 * ?1 AS slot, min(low), max(high) FROM samples
             WHERE name = ?2 AND key = ?3 AND wall >= ?4 GROUP BY slot ORDER BY slot"""
    return store.query(sql, step, name, key, since)


def series(store: Store) -> list[tuple[str, str]]:
    """The name and key of every reading with a history. It hops along the index, as DISTINCT would not."""
    found: list[tuple[str, str]] = []
    after = "SELECT name, key FROM samples WHERE name {} ORDER BY name, key LIMIT 1"
    name = key = ""
    while row := store.query(after.format("= ? AND key > ?"), name, key) or store.query(
        after.format("> ?"), name
    ):
        name, key = row[0]
        found.append((name, key))
    return found


class Mark(NamedTuple):
    """How far things had got, noted once a day. Age goes by these, since a date may be wrong either way."""

    at: float
    wall: float = 0
    seq: int = 0


def _marks(store: Store, batch: Batch, *ages: float) -> list[Mark]:
    """For each age, the latest mark that is at least so old."""
    marks, now = store.get("marks", list[Mark], []), store.now()
    if not marks or marks[-1].at <= now - DAY:
        seq = store.newest_event()
        marks.append(Mark(now, store.clock.wall(), seq))
    found = [max((mark for mark in marks if mark.at <= now - age), default=Mark(0)) for age in ages]
    batch.put("marks", [mark for mark in marks if mark.at >= min(found).at])
    return found


def prune(store: Store, batch: Batch, retention: float) -> None:
    """Forgets what is older than `retention`, but never the ledger's totals or an open case."""
    wall, (expired, aged) = store.clock.wall(), _marks(store, batch, retention, BY_THE_MINUTE)
    cutoff, cutoff_at = min(expired.wall, wall - retention), store.now() - max(retention, DAY)
    coarse = int(min(aged.wall, wall - BY_THE_MINUTE)) // HOUR * HOUR
    fine = f"name = ?1 AND key = ?2 AND wall >= ?3 AND wall < ?4 AND wall % {HOUR}"
    thinned = store.get("thinned", int, 0)
    for name, key in series(store):
        hourly = f"SELECT name, key, wall / {HOUR} * {HOUR} AS hour, min(low), max(high) FROM samples"
        span = name, key, thinned - BY_THE_MINUTE, coarse
        batch.execute(f"INSERT INTO samples {hourly} WHERE {fine} GROUP BY hour {_MERGE}", *span)
        batch.execute(f"DELETE FROM samples WHERE {fine}", *span)
        batch.execute("DELETE FROM samples WHERE name = ? AND key = ? AND wall < ?", name, key, cutoff)
    batch.put("thinned", coarse)
    batch.execute(
        """DELETE FROM events WHERE (seq <= ? OR seq <= (SELECT max(seq) FROM events) - ?)
           AND coalesce(incident, '') NOT IN (SELECT id FROM cases WHERE live)""",
        *(expired.seq, MOST_EVENTS),
    )
    batch.execute("DELETE FROM cases WHERE at < ? AND NOT live", cutoff_at)
    oldest_open = "coalesce((SELECT min(at) FROM cases WHERE live), ?1)"
    batch.execute(f"DELETE FROM changes WHERE at < min(?1, {oldest_open}) AND NOT live", cutoff_at)
    batch.execute("DELETE FROM requests WHERE at < ? AND answer IS NOT NULL", store.now() - DAY)
    batch.execute("DELETE FROM charges WHERE until < ?", store.now() - 3 * DAY)
    for path in (store.folder / "journal").glob("????-??-??.jsonl"):
        with suppress(OSError):
            if 0 < last_seq(path) <= expired.seq:
                path.unlink()
