"""A guarded thing's last 90 days, day by day. Only the time in which Guardian saw it counts as up or down."""

import math
from bisect import bisect_right
from collections import defaultdict
from datetime import datetime, tzinfo

from guardian.outputs.guarded import State
from guardian.outputs.text import lasting
from guardian.outputs.uptime import Uptime
from guardian.outputs.views import View
from guardian.web import viewer
from state.history import MINUTE
from state.store import Store

DAYS = 90
_PARTS = {State.OK: "up", State.FAULT: "down", State.FAILING: "down", State.STOPPED: "stopped"}
MOSTLY = 0.99  # a day that is known for less than this is drawn as partly unknown


def uptime_strip(uptime: Uptime, store: Store, name: str, zone: tzinfo | None) -> View:
    wall, lead = store.clock.wall(), store.clock.wall() - store.now()
    edges = [*viewer.midnights(wall, DAYS, zone), wall]
    days: list[defaultdict[str, float]] = [defaultdict(float) for _ in range(DAYS)]
    for start, end, state in uptime.spells_of(name, edges[0] - lead):
        if part := _PARTS.get(State(state)):
            for n in range(max(bisect_right(edges, start + lead) - 1, 0), DAYS):
                if edges[n] >= end + lead:
                    break
                days[n][part] += min(end + lead, edges[n + 1]) - max(start + lead, edges[n])
    total = {part: sum(day[part] for day in days) for part in ("up", "down", "stopped")}
    judged = total["up"] + total["down"]
    return {
        # Rounded down, so that only a record with no fault at all says 100.
        "percent": math.floor(total["up"] / judged * 10_000) / 100 if judged else None,
        "said": _said(total, wall - edges[0]),
        "days": [_day(days[n], edges[n], edges[n + 1], zone) for n in range(DAYS)],
    }


def _day(seconds: defaultdict[str, float], start: float, end: float, zone: tzinfo | None) -> View:
    worst = next((part for part in ("down", "up", "stopped") if seconds[part]), "unknown")
    is_partly = worst == "up" and seconds["up"] < MOSTLY * (end - start)
    date = datetime.fromtimestamp(start, zone)
    return {
        "look": "partly" if is_partly else worst,
        "said": f"{date:%b} {date.day}: {_said(seconds, end - start)}",
    }


def _said(seconds: dict[str, float], length: float) -> str:
    parts = {part: seconds[part] for part in ("up", "down", "stopped") if seconds[part]}
    if (unknown := length - sum(parts.values())) >= MINUTE or not parts:
        parts["unknown"] = unknown
    return ", ".join(f"{part} {lasting(each)}" for part, each in parts.items())
