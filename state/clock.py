"""Two kinds of time: the date, which may jump, and a timeline, which may not."""

import time
from functools import cache
from pathlib import Path

from msgspec import Struct


class Clock:
    def wall(self) -> float:
        return time.time()

    def uptime(self) -> float:
        """Unlike monotonic time, this counts the time spent suspended."""
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    def boot(self) -> str:
        return _boot_id()


@cache
def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


class Anchor(Struct, frozen=True):
    """One moment, by every measure. It carries the timeline from one process and one boot to the next."""

    boot: str
    uptime: float
    wall: float
    now: float


def timeline_offset(anchor: Anchor | None, clock: Clock) -> float:
    """What to add to the uptime to get the timeline."""
    uptime = clock.uptime()
    if anchor is None:
        return clock.wall() - uptime
    if anchor.boot == clock.boot() and uptime >= anchor.uptime:
        return anchor.now - anchor.uptime
    # Only the date can tell how long the machine was off, but it cannot turn the timeline back.
    return anchor.now + max(clock.wall() - anchor.wall, uptime) - uptime
