"""One journalctl for all the units, whose errors are picked out on a thread."""

import os
import re
import subprocess
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Container
from pathlib import Path
from typing import IO

from machine import unit_log
from sensors.systemd.errors import PER_SECOND, WORDS, Bursts, Error, error_in, is_error

MAX_WAITING = 10_000  # errors between two polls; the oldest go
MAX_ENTRY = 64 * 1024  # bytes
RETRY = 120  # seconds between two starts of journalctl

# It spares most lines from being decoded.
_WORTH_A_LOOK = re.compile(rf'{WORDS}|"priority" ?: ?"[0-3]"|"message" ?: ?\['.encode())


class Errors:
    def __init__(self, mask: Callable[[str], str]) -> None:
        self.unseen: list[str] = []
        self._mask, self._bursts = mask, Bursts(mask)
        self._follower: _Follower | None = None
        self._retry_at = 0.0

    def look(self, subjects: Container[str]) -> dict[str, str]:
        """The latest new error of each of these that is in a burst."""
        while self._follower and self._follower.errors:
            if (error := self._follower.errors.popleft()).subject in subjects:
                self._bursts.add(error)
        if (self._follower is None or self._follower.has_ended) and time.monotonic() >= self._retry_at:
            self._retry_at = time.monotonic() + RETRY
            self._follow()
        return {
            subject: error for subject, error in self._bursts.look(time.time()).items() if subject in subjects
        }

    def close(self) -> None:
        if self._follower:
            self._follower.stop()

    def _follow(self) -> None:
        try:
            self._follower = _Follower(self._mask)
            why = "" if _can_read_journal() else "that takes the group systemd-journal, and a journal"
        except OSError as error:
            why = f"journalctl cannot be run ({error.strerror})"
        self.unseen = (
            [f"errors in the logs of the system's services are not watched, as {why}"] if why else []
        )


class _Follower:
    def __init__(self, mask: Callable[[str], str]) -> None:
        """Raises OSError."""
        self.errors: deque[Error] = deque(maxlen=MAX_WAITING)
        self._mask = mask
        self._process = subprocess.Popen(
            [*unit_log.JOURNALCTL, "--follow", "--lines=0"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=unit_log.environment(),
        )
        threading.Thread(target=self._read, args=(self._process.stdout,), name="errors", daemon=True).start()

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def _read(self, output: IO[bytes]) -> None:
        second, taken = 0, Counter[str]()
        with output:
            while entry := output.readline(MAX_ENTRY):
                if not (_WORTH_A_LOOK.search(entry.lower()) and (line := unit_log.parse(entry))):
                    continue
                if int(line.at) != second:
                    second, taken = int(line.at), Counter()
                if taken[line.subject] < PER_SECOND and is_error(line):
                    taken[line.subject] += 1
                    self.errors.append(error_in(line, self._mask))


def _can_read_journal() -> bool:
    """That of the system's units. Every account may read its own."""
    files = (file for top in ("/var", "/run") for file in Path(top).glob("log/journal/*/system.journal"))
    return any(os.access(file, os.R_OK) for file in files)
