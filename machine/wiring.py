"""What each service listens on, is connected to and has open, from /proc. It connects to nothing."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
from msgspec import Struct

from machine import engine, sockets, units
from machine.container import Container

MOST_LOGS = 8  # for one service
_LOG = re.compile(r"/(?!proc/|sys/|dev/).*(\.log|\.err|\.out|[_/]log)|/var/log/(?!journal/).*")
# Nearly every service talks to these, and fails for other reasons.
_PLUMBING = "socket:/run/systemd/", "socket:/run/dbus/", "socket:/run/user/", "socket:@", "socket:/dev/log"


class Wiring(Struct):
    listens: set[str] = set()  # addresses
    uses: set[str] = set()
    logs: list[str] = []


class Owners:
    """Which subject a process or a listener belongs to."""

    def __init__(self) -> None:
        self.containers: list[Container] = []
        with suppress(OSError):
            self.containers = [each for each in engine.containers() if each.pid]
        self._by_pid = {each.pid: each.subject for each in self.containers}
        self._published = {
            f"port:{port.port}": each.subject for each in self.containers for port in each.ports
        }
        self.of = cache(self._of)

    def _of(self, pid: int) -> str:
        with suppress(psutil.Error):
            for each in (
                [pid, *(parent.pid for parent in psutil.Process(pid).parents())] if self._by_pid else ()
            ):
                if each in self._by_pid:
                    return self._by_pid[each]
        return units.subject_of(pid)

    def of_listener(self, listener: sockets.Listener) -> str:
        return self._published.get(listener.address) or (self.of(listener.pid) if listener.pid else "")


def survey() -> dict[str, Wiring]:
    """By subject."""
    owners, found = Owners(), defaultdict[str, Wiring](Wiring)
    for container in owners.containers:
        found[container.subject].listens |= {f"port:{port.port}" for port in container.ports}
    for listener in sockets.listeners():
        if listener.protocol != "udp" and not listener.address.startswith(_PLUMBING):
            found[owners.of_listener(listener)].listens.add(listener.address)
    for connection in sockets.connections():
        if not connection.address.startswith(_PLUMBING):
            found[owners.of(connection.pid)].uses.add(connection.address)
    for pid in psutil.pids():
        if (logs := open_logs(pid)) and (subject := owners.of(pid)).startswith("unit:"):
            found[subject].logs = sorted({*found[subject].logs, *logs})[:MOST_LOGS]
    found.pop("", None)
    return found


def open_logs(pid: int) -> set[str]:
    """Those that it writes. It reads only links, so a dead mount holds nothing up."""
    logs = set()
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as files:
        for file in files:
            with suppress(OSError):
                target = str(Path(file.path).readlink())
                if _LOG.fullmatch(target) and file.stat(follow_symlinks=False).st_mode & 0o200:
                    logs.add(target.removesuffix(" (deleted)"))
    return logs
