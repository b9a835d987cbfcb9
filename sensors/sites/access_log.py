"""Finds a burst of 5xx in an access log, in the common or the combined format."""

import re
from collections import Counter, deque
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from machine.known.reading import status_of
from machine.site import AGENT
from sensors.logs.logfile import BLOCK, LogFile

WINDOW = 60.0  # seconds within which errors count together
LEAST_ERRORS = 5
LEAST_SHARE = 0.05  # of the requests
LEAST_SPAN = 10.0  # seconds; a restart gives a shorter burst
OVER_AFTER = 25.0  # seconds without an error
MENDED_BY = 3  # good replies in a row, for a path that failed
MOST_ERRORS = 1000
NO_FAULT = b"501", b"505"  # the answers to a scanner's nonsense

_REQUEST = re.compile(rb'\[([^]\n]{26})\] "[A-Z]+ ([^ ?"\n]*)[^"\n]*" (\d{3}) ([^\n]*)')


class Error(NamedTuple):
    at: float  # when it was read
    logged: bytes  # the date in its line
    path: bytes
    status: int


class Burst(NamedTuple):
    errors: int
    status: int
    path: str  # the commonest; a visitor chose it


class AccessLog:
    """It holds no file open, and of a busy log it reads only the newest part each time."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._place: tuple[int, int] | None = None  # inode and size
        self._errors: deque[Error] = deque(maxlen=MOST_ERRORS)
        self._requests: deque[tuple[float, int]] = deque()
        self._good_since: Counter[bytes] = Counter()  # for each path that failed

    def forget(self) -> None:
        """The errors so far have another explanation."""
        self._errors.clear()

    def read(self, now: float) -> None:
        requests = [each for each in _REQUEST.findall(self._new_lines()) if not _is_own(each[3])]
        self._requests.append((now, len(requests)))
        while self._requests[0][0] < now - WINDOW:
            self._requests.popleft()
        for logged, path, status, _ in requests:
            if status.startswith(b"5") and status not in NO_FAULT:
                self._errors.append(Error(now, logged, path, int(status)))
                self._good_since[path] = 0
            elif path in self._good_since and status < b"400":
                self._good_since[path] += 1
        lasting = [each for each in self._errors if each.at >= now - WINDOW]
        self._errors = deque(
            (each for each in lasting if self._good_since[each.path] < MENDED_BY), MOST_ERRORS
        )
        self._good_since = Counter({each.path: self._good_since[each.path] for each in self._errors})

    def burst(self, now: float) -> Burst | None:
        errors, requests = self._errors, sum(count for _, count in self._requests)
        is_many = len(errors) == MOST_ERRORS or len(errors) >= max(LEAST_ERRORS, LEAST_SHARE * requests)
        if not is_many or errors[-1].at < now - OVER_AFTER:
            return None
        if (
            _date(errors[-1]) - _date(errors[0]) < LEAST_SPAN
            and errors[-1].at - errors[0].at < 2 * LEAST_SPAN
        ):
            return None
        (path, status), _ = Counter((each.path, each.status) for each in errors).most_common(1)[0]
        return Burst(len(errors), status, path.decode(errors="replace"))

    def _new_lines(self) -> bytes:
        with suppress(OSError):
            if not (found := status_of(self._path, follow=True)):
                return b""
            last, self._place = self._place, (found.st_ino, found.st_size)
            if last not in (None, self._place) and found.st_size:  # a pipe or a device has no size
                start = last[1] if last and last[0] == found.st_ino and last[1] < found.st_size else 0
                with closing(LogFile(Path(self._path))) as file:
                    file.skip_to(max(start, found.st_size - BLOCK // 2))
                    lines = file.read().lines
                    self._place = found.st_ino, file.place.offset
                    return lines
        return b""


def _is_own(rest: bytes) -> bool:
    return f'"{AGENT}"'.encode() in rest


def _date(error: Error) -> float:
    try:
        return datetime.strptime(error.logged.decode(), "%d/%b/%Y:%H:%M:%S %z").timestamp()
    except ValueError:
        return 0
