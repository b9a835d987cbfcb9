"""Whether the clock is synchronised, where something on this host could see to that."""

import ctypes
from pathlib import Path

from sensors.host import Sample, system

KEEPERS = (
    *(Path("/usr/lib/systemd/systemd-timesyncd"), Path("/lib/systemd/systemd-timesyncd")),
    *(Path(folder, name) for folder in ("/usr/sbin", "/usr/bin") for name in ("chronyd", "ntpd", "openntpd")),
)
UNSYNCHRONISED = 16_000_000  # microseconds of possible error, at which the kernel stops counting


class _Timex(ctypes.Structure):
    """The start of adjtimex(2)'s struct, and room for the rest. With no `modes` the call only reads."""

    _fields_ = (
        ("modes", ctypes.c_uint),
        ("offset", ctypes.c_long),
        ("freq", ctypes.c_long),
        ("maxerror", ctypes.c_long),
        ("rest", ctypes.c_char * 256),
    )


def possible_error() -> int | None:
    """In microseconds; None if a sandbox forbids the question."""
    answer = _Timex()
    return None if ctypes.CDLL(None).adjtimex(ctypes.byref(answer)) < 0 else int(answer.maxerror)


def clock() -> list[Sample]:
    if system.is_in_container() or system.is_wsl() or not any(each.exists() for each in KEEPERS):
        return []
    if (error := possible_error()) is None:
        return []
    if error < UNSYNCHRONISED:
        return [Sample("clock_synced", True, subject="host:clock")]
    advice = "`timedatectl` shows whether a time service runs"
    return [
        Sample("clock_synced", False, advice, subject="host:clock", title="The clock is not synchronised")
    ]
