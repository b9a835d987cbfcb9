"""A unit's lines in the journal. They are not masked."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from machine.bus import SYSTEM, locate, manager_of
from machine.units import Unit
from plumbing.programs import capture

MAX_LINES = 20_000
MAX_BYTES = 16 << 20
TIMEOUT = 10
INFO = 6

_FIELDS = (
    *("MESSAGE", "PRIORITY", "SYSLOG_FACILITY", "CONTAINER_NAME", "JOB_TYPE", "JOB_RESULT", "_PID"),
    *("UNIT", "USER_UNIT", "_SYSTEMD_UNIT", "_SYSTEMD_USER_UNIT", "_SYSTEMD_OWNER_UID"),
)
# Without --all, a field of more than 4 KiB is left out whole, so no secret is cut in two.
JOURNALCTL = "journalctl", "--quiet", "--output=json", f"--output-fields={','.join(_FIELDS)}"
_AUTH_FACILITIES = "4", "10"


class Line(Struct, frozen=True):
    at: float  # seconds since 1970
    priority: int  # 3 is an error, 6 is info
    text: str
    subject: str = ""  # the unit that wrote it, or that systemd speaks of
    by_systemd: bool = False  # such as "Started nginx.service", as opposed to the program's own
    job: str = ""  # the job that it announces, with any result: "stop", "stop done", "start dependency"
    is_relayed: bool = False  # it tells of a login or of a container, and not of the unit's own health


def lines(subject: str, count: int = 200, since: float = 0, until: float = 0) -> list[Line]:
    """The last `count` between two dates, oldest first, with what systemd said of the unit."""
    manager, name = locate(subject)
    if manager == SYSTEM:
        matches = [f"_SYSTEMD_UNIT={name}", "+", f"UNIT={name}", "_PID=1"]
    else:
        owner = f"_SYSTEMD_OWNER_UID={manager.uid}"
        matches = [f"_SYSTEMD_USER_UNIT={name}", owner, "+", f"USER_UNIT={name}", owner]
    return search(matches, count, since, until)


def last_job(subject: str) -> str:
    """A unit's last start or stop since the host booted, as `Line.job`; empty if the journal shows none."""
    manager, name = locate(subject)
    about = [f"UNIT={name}", "_PID=1"] if manager == SYSTEM else [f"USER_UNIT={name}", f"_UID={manager.uid}"]
    with suppress(OSError, IndexError):
        return search(["--boot", *about, "JOB_TYPE=start", "JOB_TYPE=stop"], 1)[0].job
    return ""


def was_stopped(unit: Unit) -> bool:
    """Whether a unit is down by its owner's wish. Without the journal, only a failure is known not to be."""
    job = last_job(unit.subject)
    return job.startswith("stop") if job else unit.active_state != "failed"


def search(matches: Sequence[str], count: int, since: float = 0, until: float = 0) -> list[Line]:
    """As `lines`, for any of journalctl's matches."""
    # Backwards, so that the limit on bytes drops the oldest. With --since, journalctl would give the first.
    argv = [*JOURNALCTL, "--reverse", f"--lines={min(count, MAX_LINES)}", *matches]
    done = capture(argv + [f"--until=@{until:.6f}"] * bool(until), TIMEOUT, environment(), most=MAX_BYTES)
    if done.status and done.errors:
        raise OSError(f"the journal cannot be read: {done.errors.decode(errors='replace').strip()[-300:]}")
    return [line for line in _parsed(done.output) if line.at >= since][::-1]


def environment() -> dict[str, str]:
    """Without the daemon's keys, and in the language whose complaints are recognised."""
    return {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}


def parse(entry: bytes) -> Line | None:
    """One line of the output of JOURNALCTL; None if it is no entry with a message."""
    try:
        fields = {name: _text(value) for name, value in msgspec.json.decode(entry, type=dict).items()}
        at, text = int(fields["__REALTIME_TIMESTAMP"]) / 1e6, fields["MESSAGE"]
    except (ValueError, KeyError):
        return None
    user_unit, owner = fields.get("_SYSTEMD_USER_UNIT"), fields.get("_SYSTEMD_OWNER_UID", "")
    if user_unit and owner.isdecimal():
        by_systemd = user_unit == "init.scope"
        subject = manager_of(int(owner)).subject(fields.get("USER_UNIT", "") if by_systemd else user_unit)
    else:
        by_systemd = fields.get("_PID") == "1"
        subject = SYSTEM.subject(fields.get("UNIT" if by_systemd else "_SYSTEMD_UNIT", ""))
    priority = fields.get("PRIORITY", "")
    return Line(
        at,
        int(priority) if priority.isdecimal() and len(priority) == 1 else INFO,
        text.rstrip(),
        subject,
        by_systemd,
        f"{fields.get('JOB_TYPE', '')} {fields.get('JOB_RESULT', '')}".strip() if by_systemd else "",
        "CONTAINER_NAME" in fields or fields.get("SYSLOG_FACILITY") in _AUTH_FACILITIES,
    )


def field_bytes(value: Any) -> bytes:
    """A field is text, null, an array of byte values, or an array of those where it is repeated."""
    if isinstance(value, list):
        return bytes(value) if value and isinstance(value[0], int) else b" ".join(map(field_bytes, value))
    return b"" if value is None else str(value).encode()


def _text(value: Any) -> str:
    return value if isinstance(value, str) else field_bytes(value).decode(errors="replace")


def _parsed(output: bytes) -> Iterator[Line]:
    return (line for line in map(parse, output.splitlines()) if line and line.text)
