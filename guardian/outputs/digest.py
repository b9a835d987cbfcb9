"""Once a day, sums up in one event. It reaches a person as any other news does."""

import math
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec import Struct

from guardian.config.tables import Config
from guardian.core.pulse import Pulse
from guardian.outputs import news, severity, views
from guardian.outputs.text import money
from state.events import kind_of
from state.history import HOUR
from state.store import StorageError, Store

LONGEST_DAY = 26 * HOUR  # after this the next is due whatever the date says, which may have been wrong
MOST_LISTED = 8
COUNTED = {
    "opened": "incidents",
    "closed": "closed",
    "verified": "fixes verified",
    "undone": "changes undone",
}


class LastDigest(Struct, frozen=True):
    date: str
    at: float
    seq: int


class Digest:
    def __init__(self, config: Config, pulse: Pulse) -> None:
        self._config, self._pulse, self._book = config, pulse, pulse.book
        hours, minutes = map(int, config.file.notify.digest.split(":"))
        self._zone, self._after_midnight = config.zone, timedelta(hours=hours, minutes=minutes)
        self._last: LastDigest = self._book.store.get("digest", LastDigest, None) or self._mark()

    def _date(self) -> str:
        """Of the latest day whose time for a digest has come."""
        return (datetime.fromtimestamp(self._book.wall, self._zone) - self._after_midnight).date().isoformat()

    def _mark(self) -> LastDigest:
        last = LastDigest(self._date(), self._book.now, self._book.store.newest_event())
        self._book.batch.put("digest", last)
        return last

    def attend(self) -> float:
        book, date = self._book, self._date()
        is_overdue = date != self._last.date and book.now - self._last.at > LONGEST_DAY
        if (date > self._last.date or is_overdue) and self._pulse.has_started and not book.stall:
            with suppress(StorageError):
                text = _text(self._config, book.store, self._last.seq)
                self._last = self._mark()
                book.record("digest", text)
        return math.inf


def _text(config: Config, store: Store, after: int) -> str:
    status = views.status(store)
    counts = dict(
        store.query("SELECT kind, count(*) FROM events NOT INDEXED WHERE seq > ? GROUP BY kind", after)
    )
    spend = "SELECT total(json_extract(CAST(body AS TEXT), '$.cost_usd')) FROM events WHERE seq > ?"
    spent = money(store.query(spend, after)[0][0])
    happened = [f"{what}: {counts[kind]}" for kind, what in COUNTED.items() if kind in counts]
    waiting = [
        *(
            f"To approve: {change['summary']} (guardian approve {change['id']})"
            for change in status["pending"]
        ),
        *(f"Open: {case['rule']}: {case['title']}" for case in status["incidents"]),
        *(f"Unknown: {each['name']}" for each in status["unknown"]),
        *(f"Dismissed, and not over: {case['rule']}: {case['title']}" for case in status["dismissed"]),
    ]
    lines = [
        f"Health: {status['health']}{', and paused' * status['paused']}",
        f"Since the last digest: {', '.join(happened) or 'no incidents'}; spent {spent}",
        *(" ".join(line.split()) for line in waiting[:MOST_LISTED]),
    ]
    if len(waiting) > MOST_LISTED:
        lines.append(f"and {len(waiting) - MOST_LISTED} more: guardian status")
    return "\n".join([*lines, *_minor(config, store, after)])


def _minor(config: Config, store: Store, after: int) -> list[str]:
    """The news of the lowest severity, which no message has told of. An incident has one line."""
    stories: dict[str, list[views.View]] = {}
    for event in news.between(store, after, store.newest_event()):
        if news.is_news(event) and "incident" in event and severity.of_event(config, event) == "info":
            stories.setdefault(event["incident"], []).append(event)
    lines = [
        f"Minor: {case.rule}: {' '.join(case.title.split())} ({kind_of(story[-1]).headline})"
        for id, story in list(stories.items())[:MOST_LISTED]
        if (case := store.case(id))
    ]
    return lines + [f"and {len(stories) - MOST_LISTED} more: guardian journal"] * (len(stories) > MOST_LISTED)
