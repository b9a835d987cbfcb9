"""The stored silences, as others are shown them."""

from fnmatch import fnmatchcase
from typing import Any

from state.records import EVERYTHING, Silence
from state.store import Store, timestamp


def listed(store: Store) -> list[dict[str, Any]]:
    kept: list[Silence] = store.get("silences", list[Silence], [])
    lasting = (each for each in kept if each.until is None or each.until > store.clock.wall())
    return [
        {
            "name": each.name,
            "until": each.until and timestamp(each.until),
            "window": each.window,
            "reason": each.reason,
        }
        for each in lasting
    ]


def any_covers(silenced: set[str], names: set[str]) -> bool:
    """Whether one of the silenced names, which may be globs of subjects, means one of these."""
    globs = (each for each in silenced if each == EVERYTHING or ":" in each)
    return not silenced.isdisjoint(names) or any(fnmatchcase(name, glob) for glob in globs for name in names)
