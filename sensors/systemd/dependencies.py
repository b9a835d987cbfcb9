"""Which other subjects a unit needs, by what its unit file says."""

import re
from collections.abc import Callable

from machine.bus import Manager
from machine.control import vital
from machine.units import Unit

# Nearly every unit is ordered after some of these, which says nothing of why it failed.
_PLUMBING = "systemd", "D-Bus", "the network", "ssh"


def depends_on(unit: Unit, guarded: Callable[[str], Unit | None]) -> tuple[str, ...]:
    """`guarded` gives the unit of a subject, if there is such a subject."""
    found = set()
    for name in {*unit.requires, *unit.wants, *unit.after}:
        stem, _, kind = name.rpartition(".")
        if kind in ("mount", "automount") and stem != "-":
            found.add(f"mount:/{_unescaped(stem)}")
        elif kind in ("service", "socket"):  # to need a socket is to need the service behind it
            subject = Manager(unit.manager).subject(f"{stem}.service")
            is_required = name in unit.requires and kind == "service"
            if is_required or _is_real(guarded(subject)):
                found.add(subject)
    return tuple(sorted(found - {unit.subject}))


def _is_real(unit: Unit | None) -> bool:
    return unit is not None and (unit.remains or not unit.is_job) and vital(unit.subject) not in _PLUMBING


def _unescaped(stem: str) -> str:
    path = stem.replace("-", "/").encode()
    path = re.sub(rb"\\x([0-9a-f]{2})", lambda match: bytes([int(match[1], 16)]), path)
    return path.decode(errors="replace")
