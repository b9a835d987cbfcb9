"""Past readings, and the pruning that keeps the state from growing for ever."""

from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import msgspec

from state.journal import last_seq
from state.store import Batch, Store

MINUTE, HOUR, DAY = 60, 3600, 86400
BY_THE_MINUTE = 2 * DAY  # older readings are kept by the hour
MOST_EVENTS = 500_000

Point = tuple[float, float, float]  # a date, and the lowest and highest value from then to the next

_MERGE = """ON CONFLICT DO UPDATE SET low = min(low, excluded.low), high = max(high, excluded.high)"""


class SampledDay(NamedTuple):
    """A date that has samples, and when the last was written. That gives their age if the date was wrong."""

    start: int
    written_seen: float
    is_hourly: bool = False

    @property
    def fact(self) -> str:
        return f"sampled:{self.start}"


class Recorder:
    """Gathers each reading's range by the minute, to be written now and then."""

    def __init__(self) -> None:
        self._ranges: dict[tuple[str, str, int], tuple[float, float]] = {}

    def unwritten(self, name: str, key: str) -> list[Point]:
        """From any thread."""
        ranges = self._ranges.copy().items()
        return [(slot[2], *values) for slot, values in ranges if slot[1] == key and slot[0] == name]

    def add(self, name: str, key: str, wall: float, value: float) -> None:
        slot = name, key, int(wall // MINUTE * MINUTE)
        low, high = self._ranges.get(slot, (value, value))
        self._ranges[slot] = min(low, value), max(high, value)

    def flush(self, batch: Batch) -> None:
        for slot, values in self._ranges.items():
            batch.execute(f"INSERT INTO samples VALUES (?, ?, ?, ?, ?) {_MERGE}", *slot, *values)
        for start in {wall // DAY * DAY for _, _, wall in self._ranges}:
            day = SampledDay(start, batch.store.timeline.seen())
            batch.put(day.fact, day)
        self._ranges.clear()


def samples(store: Store, name: str, key: str, since: float, step: int) -> list[Point]:
    sql = """SELECT wall / ?1 * ?1 AS slot, min(low), max(high) FROM samples
             WHERE name = ?2 AND key = ?3 AND wall >= ?4 GROUP BY slot ORDER BY slot"""
    return store.query(sql, step, name, key, since)


def samples_by_day(store: Store, name: str, key: str, midnights: list[float]) -> list[Point]:
    """For days of any length, in any zone. The last has no end."""
    spans = msgspec.json.encode(list(pairwise([*midnights, 2**62]))).decode()
    sql = """SELECT json_extract(day.value, '$[0]'), min(low), max(high) FROM json_each(?) AS day
             CROSS JOIN samples ON name = ? AND samples.key = ?
             AND wall >= json_extract(day.value, '$[0]') AND wall < json_extract(day.value, '$[1]')
             GROUP BY day.rowid"""
    return store.query(sql, spans, name, key)


def has_samples(store: Store, name: str, key: str) -> bool:
    return bool(store.query("SELECT 1 FROM samples WHERE name = ? AND key = ? LIMIT 1", name, key))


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
    """How far things had got, noted once a day."""

    seen: float
    wall: float = 0
    seq: int = 0
    away: float = 0  # with `seen`, it makes the timeline


def prune(store: Store, batch: Batch, retention: float) -> None:
    """Forgets what is older than `retention`, but never the ledger's totals or an open case.

    Age is seen time, since a date may be wrong either way.
    """
    expired = _expired_mark(store, batch, retention)
    _prune_samples(store, batch, retention, min(expired.wall, store.clock.wall() - retention))
    batch.execute(
        """DELETE FROM events WHERE (seq <= ? OR seq <= (SELECT max(seq) FROM events) - ?)
           AND coalesce(incident, '') NOT IN (SELECT id FROM cases WHERE live)""",
        *(expired.seq, MOST_EVENTS),
    )
    cutoff_at = min(expired.seen + expired.away, store.now() - DAY)
    batch.execute("DELETE FROM cases WHERE at <= ? AND NOT live", cutoff_at)
    of_open_cases = "SELECT 1 FROM cases WHERE cases.live AND cases.at <= changes.at"
    batch.execute(
        f"DELETE FROM changes WHERE at <= ? AND NOT live AND NOT EXISTS ({of_open_cases})", cutoff_at
    )
    batch.execute("DELETE FROM requests WHERE at < ? AND answer IS NOT NULL", store.now() - DAY)
    batch.execute("DELETE FROM charges WHERE until < ?", store.now() - 3 * DAY)
    for path in (store.folder / "journal").glob("????-??-??.jsonl"):
        with suppress(OSError):
            if 0 < last_seq(path) <= expired.seq:
                path.unlink()


def _expired_mark(store: Store, batch: Batch, retention: float) -> Mark:
    """The latest mark that is at least so old."""
    marks, seen = store.get("marks", list[Mark], []), store.timeline.seen()
    if not marks or marks[-1].seen <= seen - DAY:
        marks.append(Mark(seen, store.clock.wall(), store.newest_event(), store.timeline.away))
    expired = max((mark for mark in marks if mark.seen <= seen - retention), default=Mark(0))
    batch.put("marks", [mark for mark in marks if mark.seen >= expired.seen])
    return expired


def _prune_samples(store: Store, batch: Batch, retention: float, unnoted_before: float) -> None:
    """Day by day. Samples from before days were noted go by their date, once it is `unnoted_before`."""
    days = store.load(SampledDay, "SELECT body FROM facts WHERE name GLOB 'sampled:*'")
    readings, seen, wall = series(store), store.timeline.seen(), store.clock.wall()

    def for_each_reading(sql: str, start: float, end: float) -> None:
        for name, key in readings:
            batch.execute(sql, name, key, start, end)

    span = "FROM samples WHERE name = ? AND key = ? AND wall >= ? AND wall < ?"
    fine = f"{span} AND wall % {HOUR}"
    hourly = f"SELECT name, key, wall / {HOUR} * {HOUR} AS hour, min(low), max(high) {fine} GROUP BY hour"
    for day in days:
        start, end = day.start, day.start + DAY
        if start <= wall < end:  # the batch may hold new samples for it
            continue
        if day.written_seen <= seen - retention:
            for_each_reading(f"DELETE {span}", start, end)
            batch.execute("DELETE FROM facts WHERE name = ?", day.fact)
        elif day.written_seen <= seen - BY_THE_MINUTE and not day.is_hourly:
            for_each_reading(f"INSERT INTO samples {hourly} {_MERGE}", start, end)
            for_each_reading(f"DELETE {fine}", start, end)
            batch.put(day.fact, day._replace(is_hourly=True))
    for_each_reading(f"DELETE {span}", 0, min([unnoted_before, *(day.start for day in days)]))
