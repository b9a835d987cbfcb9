"""What the daemon sees just now. It changes at every tick, so it is kept apart and never synced."""

import fcntl
import math
import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from plumbing.words import label, show, span

FILE = "live.json"


class Shown(Struct, kw_only=True):
    """A reading, masked."""

    sensor: str
    name: str
    key: str
    value: bool | float | str | None
    unit: str
    detail: str
    watched: bool
    subject: str = ""
    state: str = ""
    at: float | None = None  # this and `stale_at` are None while the sensor itself vouches for it
    stale_at: float | None = None

    def age(self, now: float) -> float | None:
        return None if self.at is None else round(max(now - self.at, 0), 1)

    def line(self, now: float) -> str:
        age = "" if self.value is None or self.at is None else f", {span(max(now - self.at, 0))} ago"
        detail = f" ({self.detail})" if self.detail else ""
        return f"{label(self.name, self.key)} = {show(self.value, self.unit)}{age}{detail}"


class SensorState(Struct):
    type: str
    problem: str
    needs_readings: bool
    counters: dict[str, int]
    unseen: list[str] = []


class Unknown(Struct):
    """Something that a rule needs, and cannot see."""

    name: str
    sensor: str
    why: str
    can_forget: bool = False  # it is a device that nothing but its own messages makes known


class Snapshot(Struct, kw_only=True):
    name: str = ""
    at: float = 0
    due_by: float = math.inf  # a daemon that has written no newer one by then hangs
    sensors: dict[str, SensorState] = {}
    readings: list[Shown] = []
    unknown: list[Unknown] = []
    broker: str = ""  # this and `storage` say what is wrong, if anything
    storage: str = ""
    dry_run: bool = False
    probation: dict[str, float] = {}  # seconds left, by action

    def current(self, now: float, is_running: bool) -> list[Shown]:
        """A stale value is unknown, and so is one that only a running daemon could vouch for."""
        return [
            each
            if each.value is None or (is_running if each.stale_at is None else now < each.stale_at)
            else replace(each, value=None, detail=f"stale; it was {show(each.value, each.unit)}")
            for each in self.readings
        ]


class LiveFile:
    """Rewritten in place with room to spare, so that it can still say that the disk is full."""

    def __init__(self, folder: Path) -> None:
        self._fd = os.open(folder / FILE, os.O_RDWR | os.O_CREAT, 0o600)
        self._size = os.fstat(self._fd).st_size

    def write(self, snapshot: Snapshot) -> None:
        body = msgspec.json.encode(snapshot)
        if len(body) > self._size:
            self._size = len(body) * 3 // 2 + 2048
        fcntl.flock(self._fd, fcntl.LOCK_EX)
        with suppress(OSError):
            os.pwrite(self._fd, body.ljust(self._size), 0)
        fcntl.flock(self._fd, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self._fd)


def read(folder: Path) -> Snapshot:
    try:
        with (folder / FILE).open("rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            body = file.read()
        return msgspec.json.decode(body, type=Snapshot)
    except (FileNotFoundError, msgspec.DecodeError):
        return Snapshot()
