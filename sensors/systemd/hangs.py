"""Finds services that run but do no work, without sending them anything."""

import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from machine import sockets
from machine.socket_table import ESTABLISHED, LISTENING, inet_rows, unix_rows
from machine.units import subject_of
from plumbing.words import span
from sensors.systemd.watcher import MAX_UNITS

STOPPED_FOR = 2.0  # seconds, since a throttle or a debugger stops a process for moments
UNDRAINED_FOR = 8.0
AT_ONCE = 40  # processes that each look reads. More take turns, a third at a time.
TURNS = 3
_NEVER_ACCEPTS = "conmon"  # it only keeps a container's port reserved


@dataclass
class _Queue:
    since: float
    length: int
    accepted: frozenset[int]  # the inodes of its connections
    subject: str | None = None  # looked up once it matters


class Hangs:
    def __init__(self, stuck_after: float) -> None:
        self._stuck_after = stuck_after
        self._still: dict[int, tuple[bytes, float]] = {}  # by pid: its state and CPU time, and since when
        self._queues: dict[int, _Queue] = {}  # by the listener's inode
        self._listening: set[int] = set()
        self._asked: set[int] = set()  # the processes that were looked at since the last new listener
        self._turn = 0
        self.is_in_doubt = False  # another look should follow soon

    def look(self, pids: Mapping[str, int], now: float) -> dict[str, str]:
        """What is wrong with each of these subjects that hangs. `pids` has their main processes."""
        found = self._undrained(now) | self._stuck(pids, now)
        young = [since for _, since in self._still.values()] + [each.since for each in self._queues.values()]
        self.is_in_doubt = any(now - since < 2 * UNDRAINED_FOR for since in young)
        return {subject: why for subject, why in found.items() if subject in pids}

    def listens(self, pid: int) -> bool:
        """Whether it holds one of the listening sockets of the last look. Only a new one changes a no."""
        if pid in self._asked:
            return False
        self._asked.add(pid)
        with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as files:
            links = (str(Path(file.path).readlink()) for file in files)
            return any(int(link[8:-1]) in self._listening for link in links if link.startswith("socket:["))
        return False

    def _stuck(self, pids: Mapping[str, int], now: float) -> dict[str, str]:
        before, self._still, found = self._still, {}, {}
        turns, self._turn = TURNS if len(pids) > AT_ONCE else 1, self._turn + 1
        for subject, pid in pids.items():
            is_due = pid in before or (pid + self._turn) % turns == 0
            if not (is_due and (state := _halted(pid))):
                continue
            last, since = before.get(pid, (state, now))
            self._still[pid] = state, (since := since if last == state else now)
            if state.startswith(b"T") and now - since >= STOPPED_FOR:
                found[subject] = f"its process {pid} was stopped by a signal"
            elif now - since >= self._stuck_after:
                found[subject] = (
                    f"its process {pid} has waited on I/O for more than {span(self._stuck_after)}"
                )
        return found

    def _undrained(self, now: float) -> dict[str, str]:
        tcp, unix = list(inet_rows(socket.IPPROTO_TCP, LISTENING)), list(unix_rows(LISTENING))
        known, self._listening = self._listening, {row.inode for rows in (tcp, unix) for row in rows}
        if self._listening - known or len(self._asked) > MAX_UNITS:
            self._asked.clear()
        waiting: dict[int, tuple[int | str, int]] = {
            row.inode: (row.port, row.queue) for row in tcp if row.queue
        }
        waiting |= {row.inode: (row.path, row.queue) for row in unix if row.queue}
        before, self._queues, found = self._queues, {}, {}
        connections = _accepted() if waiting else {}
        for inode, (place, length) in waiting.items():
            queue, accepted = before.get(inode), frozenset(connections.get(place, ()))
            # A busy server's queue is never empty either, but it keeps taking connections from it.
            if queue is None or length < queue.length or accepted - queue.accepted:
                queue = _Queue(now, length, accepted)
            self._queues[inode], queue.length = queue, length
            if now - queue.since >= UNDRAINED_FOR:
                if queue.subject is None:
                    queue.subject = _holder(inode)
                where = f"port {place}" if isinstance(place, int) else place
                found[queue.subject] = f"it does not accept the connections that wait on {where}"
        return found


def _halted(pid: int) -> bytes:
    """The state and the CPU time of a process that is stopped or cannot be interrupted; otherwise empty."""
    try:
        file = os.open(f"/proc/{pid}/stat", os.O_RDONLY)  # a file object would double the cost
        try:
            stat = os.read(file, 512).rpartition(b") ")[2]
        finally:
            os.close(file)
    except OSError:
        return b""
    return b" ".join([stat[:1], *stat.split()[11:13]]) if stat.startswith((b"T", b"D")) else b""


def _accepted() -> dict[int | str, set[int]]:
    """By port or path. A connection has no inode until it is accepted."""
    found: dict[int | str, set[int]] = {}
    ends: list[tuple[int | str, int]] = [
        (r.port, r.inode) for r in inet_rows(socket.IPPROTO_TCP, ESTABLISHED)
    ]
    for place, inode in ends + [(row.path, row.inode) for row in unix_rows(ESTABLISHED)]:
        if inode:
            found.setdefault(place, set()).add(inode)
    return found


def _holder(inode: int) -> str:
    pid = next((each.pid for each in sockets.listeners() if each.inode == inode), 0)
    with suppress(OSError):
        if Path(f"/proc/{pid}/comm").read_text(errors="replace").strip() != _NEVER_ACCEPTS:
            return subject_of(pid)
    return ""
