"""Whether the owner seems to be at work on a service, so that nothing should be done to it unasked."""

import time
from contextlib import suppress
from pathlib import Path

from machine.known.files import COPIED, Search
from machine.known.reading import status_of
from machine.known.service import service_of
from plumbing.words import span

FRESH_FOR = 900
PACKAGE_MANAGERS = {
    "dpkg",
    "apt",
    "apt-get",
    "aptitude",
    "rpm",
    "dnf",
    "dnf5",
    "yum",
    "zypper",
    "pacman",
    "apk",
}
DPKG_LOCKS = Path("/var/lib/dpkg/lock-frontend"), Path("/var/lib/dpkg/lock")


def at_work(subject: str) -> str:
    """Why it seems so, or nothing."""
    return package_manager() or fresh_edit(subject)


def fresh_edit(subject: str) -> str:
    with suppress(FileNotFoundError):
        if service := service_of(subject):
            for file in Search(service).files.values():
                if file.role in COPIED and file.role != "names" and (found := status_of(file.path)):
                    age = time.time() - found.st_mtime
                    if found.st_mtime > service.tried_at(file.role) and -1 < age < FRESH_FOR:
                        return f"{file.path} was edited {span(max(age, 1))} ago, and is not loaded yet"
    return ""


def package_manager() -> str:
    for path in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if (name := path.read_text(errors="replace").strip()) in PACKAGE_MANAGERS:
                return f"{name} is running"
    # Others, such as unattended-upgrades, run all day, and hold this lock only while they work.
    with suppress(OSError):
        held = {line.split()[-3].rpartition(":")[2] for line in Path("/proc/locks").read_text().splitlines()}
        if any(str(lock.stat().st_ino) in held for lock in DPKG_LOCKS):
            return "a package manager is running"
    return ""
