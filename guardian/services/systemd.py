"""Tells systemd that Guardian is ready, how it is, and that its loop still turns. See sd_notify(3)."""

import math
import os
import socket
from contextlib import suppress

from guardian.loop import Loop
from guardian.services.topics import Status
from guardian.services.watching import Summary, is_progressing

PINGS_PER_PERIOD = 3


def _watchdog_period() -> float:
    microseconds, own = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    is_for_us = microseconds.isdecimal() and os.environ.get("WATCHDOG_PID", own) == own
    return (is_for_us and int(microseconds) / 1e6) or math.inf


class Systemd:
    def __init__(self, loop: Loop, address: str) -> None:
        self._loop, self._summary = loop, Summary(loop)
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._gap = _watchdog_period() / PINGS_PER_PERIOD
        self._ping_at = math.inf if self._gap == math.inf else 0.0
        self._said: Status | None = None
        loop.duties.append(self._attend)

    def _send(self, text: str) -> bool:
        with suppress(OSError):
            return bool(self._socket.sendto(text.encode(), self._address))
        return False

    def _attend(self) -> float:
        loop, due = self._loop, math.inf
        if loop.has_started:
            due, status = self._summary.update(), self._summary.status
            ready = "READY=1\n" if self._said is None else ""
            if status != self._said and self._send(f"{ready}STATUS={_line(status)}"):
                self._said = status
            if not is_progressing(loop):
                return due
        if loop.book.now >= self._ping_at:
            self._ping_at = loop.book.now + self._gap
            self._send("WATCHDOG=1")
        return min(due, self._ping_at)

    def close(self) -> None:
        """Sends no STOPPING=1: a reload closes the services too, and systemd would then end the process."""
        self._socket.close()


def _line(status: Status) -> str:
    counts = f"{status.health}: {status.incidents} open, {status.pending} to approve"
    return "; ".join([counts, *status.remarks()])
