"""The `[fleet]` table, and what enrolling adds to a config. It imports no cryptography."""

from datetime import timedelta
from typing import Any

from msgspec import Struct

ROSTER = "fleet.json"  # in the state folder; a Guardian that has it is enrolled
SENSOR, RULE = "fleet_hosts", "host_silent"
LONGEST = timedelta(days=30)
TABLES: dict[str, dict[str, dict[str, Any]]] = {
    "sensor": {SENSOR: {"type": "fleet"}},
    "rule": {RULE: {"watch": SENSOR, "severity": "critical"}},
}


class Fleet(Struct, frozen=True, kw_only=True):
    """Each host says for itself how long the others are to wait for it."""

    silent_after: timedelta = timedelta(minutes=3)
    stopped_for: timedelta = timedelta(minutes=15)  # after a clean stop

    def __post_init__(self) -> None:
        for key in self.__struct_fields__:
            if not timedelta(seconds=1) <= getattr(self, key) <= LONGEST:
                raise ValueError(f"{key}: must be between 1s and {LONGEST.days}d")
