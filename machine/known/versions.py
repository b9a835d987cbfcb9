"""Which package a file belongs to, and which version of a program is installed."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from machine.known.reading import status_of
from machine.known.service import Service

DPKG = Path("/var/lib/dpkg")
_OF_INTEREST = re.compile(rb"^(?:/usr)?(/.*(?:bin/[^/\n]+|\.service))$", re.MULTILINE)
_INSTALLED = re.compile(
    rb"^Package: (\S+)\nStatus: \w+ ok (?!config-files)(?:.+\n)*?Version: (\S+)", re.MULTILINE
)


def package_of(path: str) -> str:
    """For a program or a unit file. Empty if dpkg did not install it."""
    return _packages(_installed_at())[0].get(path.removeprefix("/usr"), "")


def conffiles(package: str) -> list[str]:
    with suppress(OSError):
        return [
            line for line in (DPKG / f"info/{package}.conffiles").read_text().splitlines() if line[:1] == "/"
        ]
    return []


def versions_of(service: Service, programs: Iterable[str]) -> dict[str, str]:
    if service.image:
        return {"its image": service.image, "the list of its mounts": ", ".join(service.mounts) or "empty"}
    return dict(map(_version_of, programs))


def changed_at(programs: Iterable[str]) -> float:
    """When the latest of them was installed."""
    dates = [0.0]
    for program in programs:
        with suppress(OSError):
            dates += [found.st_ctime] if (found := status_of(program)) else []
    return max(dates)


def _version_of(program: str) -> tuple[str, str]:
    """Its package and that one's version. Where dpkg does not know it, its path and its own date and size."""
    if package := package_of(program):
        name = package.partition(":")[0]
        return name, _packages(_installed_at())[1].get(name, "")
    with suppress(OSError):
        if found := status_of(program, follow=True):
            return program, f"{datetime.fromtimestamp(found.st_mtime, UTC):%F %T} ({found.st_size} bytes)"
    return program, ""


def _installed_at() -> int:
    with suppress(OSError):
        return (DPKG / "status").stat().st_mtime_ns
    return 0


@lru_cache(1)
def _packages(_changed: int) -> tuple[dict[str, str], dict[str, str]]:
    """Packages by path, and versions by package. One reading serves every service, unlike `dpkg -S`."""
    owners: dict[str, str] = {}
    for listing in DPKG.glob("info/*.list"):
        with suppress(OSError):
            paths = (
                line for line in listing.read_bytes().split(b"\n") if b"bin/" in line or b".service" in line
            )
            owners |= dict.fromkeys(map(os.fsdecode, _OF_INTEREST.findall(b"\n".join(paths))), listing.stem)
    with suppress(OSError):
        found = _INSTALLED.findall((DPKG / "status").read_bytes())
        return owners, {name.decode(): version.decode() for name, version in found}
    return owners, {}
