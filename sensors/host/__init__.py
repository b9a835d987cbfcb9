"""The measurements of the host sensor."""

from typing import NamedTuple

from msgspec import Struct

from sensors.base import Value

GIB = 1024**3


class Sample(NamedTuple):
    name: str  # without the sensor's own: "disk"
    value: Value | None
    detail: str = ""
    key: str = ""
    at: float | None = None  # if it was measured before this poll
    every: float = 0.0  # seconds between its measurements, if that is longer than between polls
    warming: bool = False  # unknown only for its first minutes
    subject: str = ""
    state: str = ""
    title: str = ""
    depends_on: tuple[str, ...] = ()
    needs_key: bool = False


class Kept(Struct):
    """The sensor's cursor: what its gauges remember across restarts."""

    needs: dict[str, str] = {}  # for each declared folder, the mount point that must be there
    found: dict[str, float | None] = {}  # each mount that was found, and since when it is missing
    boot: str = ""  # the next two hold for this boot only
    writable: dict[str, str] = {}  # for each mount point, the mount that was seen writable there
    oom_count: int | None = None  # the kernel's
    oom_kills: list[tuple[float, str]] = []  # the recent ones: when, and of what
