"""The state that each guarded thing was in, and from when: the record behind its uptime.

Times are on the timeline, so that a wrong date makes no hole and no overlap.
"""

from typing import NamedTuple

from state.store import Batch, Store

UNKNOWN = "unknown"
_LOOKED_UNTIL = "looked_until"  # a stored fact; nothing is known of the time after it

# Made at first use, so that older state folders need no upgrade.
_TABLE = """CREATE TABLE IF NOT EXISTS spells (
    name TEXT NOT NULL, at REAL NOT NULL, state TEXT NOT NULL, PRIMARY KEY (name, at)) WITHOUT ROWID"""


class Spell(NamedTuple):
    start: float
    end: float
    state: str


Turn = tuple[str, float, str]  # a name, and from when it is in which state


def resume(batch: Batch) -> None:
    """At a start: all has been unknown since the last daemon last wrote, however that one ended."""
    batch.execute(_TABLE)
    batch.execute(
        """INSERT OR REPLACE INTO spells SELECT name, max(last, ?1), ?2
           FROM (SELECT name, max(at) AS last, state FROM spells GROUP BY name) WHERE state != ?2""",
        *(batch.store.get(_LOOKED_UNTIL, float, 0), UNKNOWN),
    )


def write(batch: Batch, turns: list[Turn], now: float) -> None:
    for turn in turns:
        batch.execute("INSERT OR REPLACE INTO spells VALUES (?, ?, ?)", *turn)
    batch.put(_LOOKED_UNTIL, now)


def prune(batch: Batch, before: float) -> None:
    """Keeps the spell that was going on at that time."""
    later = (
        "SELECT 1 FROM spells AS next WHERE next.name = spells.name AND next.at > spells.at AND next.at < ?1"
    )
    batch.execute(f"DELETE FROM spells WHERE at < ?1 AND (state = ?2 OR EXISTS ({later}))", before, UNKNOWN)


def read(store: Store, name: str, since: float, until: float, unwritten: list[Turn]) -> list[Spell]:
    """Oldest first. Time before the first turn is in none of them."""
    turns: dict[float, str] = {}
    if store.query("SELECT 1 FROM sqlite_master WHERE name = 'spells'"):
        first = "SELECT coalesce(max(at), ?2) FROM spells WHERE name = ?1 AND at <= ?2"
        turns |= store.query(f"SELECT at, state FROM spells WHERE name = ?1 AND at >= ({first})", name, since)
    turns |= {at: state for of, at, state in unwritten if of == name}
    starts = sorted(turns)
    found = (
        Spell(max(start, since), min(end, until), turns[start])
        for start, end in zip(starts, [*starts[1:], until], strict=False)
    )
    return [each for each in found if each.start < each.end]
