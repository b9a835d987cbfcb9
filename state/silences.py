"""The stored silences, as others are shown them."""

from typing import Any

from state.records import Silence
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
