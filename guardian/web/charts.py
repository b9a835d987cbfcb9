"""The data of a reading's chart. It joins no points across a time of which nothing is known."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from datetime import tzinfo
from fnmatch import fnmatchcase

import msgspec

from guardian.config.tables import Rule
from guardian.outputs.views import View
from guardian.sense.rules import number
from guardian.web import viewer
from guardian.web.sources import Sources
from plumbing.words import UP_DOWN, label, show
from state import history, queries, spells
from state.history import DAY, HOUR, MINUTE, Point
from state.live import Shown
from state.records import MADE, Change
from state.store import Store

# How far back, and the seconds that one point stands for.
PERIODS = {
    "1h": (HOUR, MINUTE),
    "24h": (DAY, 5 * MINUTE),
    "7d": (7 * DAY, HOUR),
    "30d": (30 * DAY, 3 * HOUR),
    "1y": (365 * DAY, DAY),
}
MOST_MARKS = 200
USUAL_FRESHNESS = 15 * MINUTE  # for how long a sample counts, where nothing else says


def period_covering(seconds: float) -> str:
    return next((name for name, (length, _) in PERIODS.items() if seconds < length), "1y")


def chart(sources: Sources, store: Store, name: str, key: str, period: str) -> View:
    (length, step), wall, now = PERIODS[period], store.clock.wall(), store.now()
    reading = next((each for each in queries.readings(store) if (each.name, each.key) == (name, key)), None)
    points = _points(sources, store, name, key, wall - length, step, viewer.zone(sources.config.zone))
    value = number(reading.value, reading.unit) if reading else None
    measured = wall - ((reading and reading.age(now)) or 0)
    is_current = value is not None and measured > max(wall - length, points[-1][0] if points else 0)
    if value is not None and is_current:
        points.append((measured, float(value), float(value)))
    record = sources.uptime.spells_of((reading and reading.subject) or label(name, key), now - length)
    lead, unknown = wall - now, (each for each in record if each.state == spells.UNKNOWN)
    blind = [(start + lead, end + lead) for start, end, _ in unknown if end - start >= MINUTE]
    freshness = _freshness(reading, record[0].start + lead if record else math.inf)
    rules = {
        rule_name: rule
        for rule_name, rule in sources.config.file.rule.items()
        if rule.watch == name and fnmatchcase(key, rule.key or "*")
    }
    is_truth = reading and (isinstance(reading.value, bool) or reading.unit == UP_DOWN)
    return {
        "from": wall - length,
        "to": wall,
        "step": step,
        "points": list(_with_gaps(points, step, freshness, blind)),
        "is_current": is_current,  # the last point is the value just now, and no step's range
        "blind": [(start, end) for start, end in blind if end - start >= length / 2000],
        "unit": reading.unit if reading and not is_truth else "",
        "words": [show(each, reading.unit) for each in (False, True)] if reading and is_truth else None,
        "thresholds": [{"kind": kind, "value": level} for kind, level in _thresholds(rules)],
        "changes": _marks(store, list(rules), key, now - length),
    }


def _points(
    sources: Sources, store: Store, name: str, key: str, since: float, step: int, zone: tzinfo | None
) -> list[Point]:
    newest = sources.recorder.unwritten(name, key)  # first, as they may be stored at any moment
    days = viewer.midnights(store.clock.wall(), 366, zone) if step == DAY else []
    merged: dict[float, Point] = {}
    stored = (
        history.samples_by_day(store, name, key, days)
        if days
        else history.samples(store, name, key, since, step)
    )
    for at, low, high in stored + newest:
        slot = days[bisect_right(days, at) - 1] if days else at // step * step
        _, lowest, highest = merged.get(slot, (slot, low, high))
        merged[slot] = slot, min(low, lowest), max(high, highest)
    return sorted(merged.values())


def _freshness(reading: Shown | None, recorded_from: float) -> Callable[[float], float]:
    """For how long a sample from some date may stand for the time after it."""
    if reading and reading.at is not None and reading.stale_at:
        lasts = reading.stale_at - reading.at
        return lambda _: lasts
    # Its sensor vouches for it, so it stands until it is known to have been unknown.
    return lambda at: math.inf if at >= recorded_from else USUAL_FRESHNESS


def _with_gaps(
    points: list[Point], step: int, freshness: Callable[[float], float], blind: list[tuple[float, float]]
) -> Iterator[tuple[float, float | None, float | None]]:
    ends, longest = [end for _, end in blind], step + HOUR * (step == DAY)  # a day may have 25 hours
    for n, point in enumerate(points):
        if n and (empty_from := points[n - 1][0] + longest) < point[0]:
            after = bisect_right(ends, empty_from)
            was_blind = after < len(blind) and blind[after][0] < point[0]
            if was_blind or point[0] - empty_from > freshness(empty_from):
                yield empty_from, None, None
        yield point


def _thresholds(rules: dict[str, Rule]) -> list[tuple[str, float]]:
    levels = ((kind, getattr(rule, kind)) for rule in rules.values() for kind in ("above", "below", "clear"))
    return list(dict.fromkeys(each for each in levels if each[1] is not None))


def _marks(store: Store, rules: list[str], key: str, since: float) -> list[View]:
    sql = """SELECT body FROM changes WHERE at >= ? AND key = ? AND rule IN (SELECT value FROM json_each(?))
             ORDER BY at DESC LIMIT ?"""
    changes = store.load(Change, sql, since, key, msgspec.json.encode(rules).decode(), MOST_MARKS)
    return [
        {"at": each.proposed + (each.ended_at or each.proposed_at) - each.proposed_at, "text": each.summary}
        for each in changes
        if each.state in MADE
    ]
