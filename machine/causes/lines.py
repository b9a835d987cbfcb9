"""Finds the lines of a log that tell of a fault, wherever they stand."""

import os
import re
import stat
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from machine.known.reading import status_of

TAIL_BYTES = 128 << 10
UNDATED_LINES = 20  # of a log without times, so many count as written with its last
DAY = 86400

ALARMING = re.compile(
    r"error|fatal|panic|emerg|crit|fail|exception|denied|refused|cannot|can.t|could ?not|unable|invalid"
    r"|unknown"
    r"|no such|not found|timed? ?out|too many|killed|corrupt|bad |missing|unexpected|no space|out of mem"
    r"|locked",
    re.I,
)
_CLOCK = re.compile(r"(?<![\d.])([01]\d|2[0-3]):([0-5]\d):([0-5]\d)|^(1\d{9})\b")


class Line(NamedTuple):
    at: float  # a date
    text: str
    is_new: bool = True  # nothing like it was written before the fault


def tail(path: str) -> list[Line]:
    """The end of a log file. Any account may have chosen the path, so only a plain file is read."""
    if not status_of(path) or Path(path).resolve() != Path(path):
        return []
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
            return []
        start = file.seek(max(status.st_size - TAIL_BYTES, 0))
        texts = file.read(TAIL_BYTES).decode(errors="replace").splitlines()[bool(start) :]
    return _dated([text for text in texts if text.strip("\0 ")], status.st_mtime)


def _dated(texts: list[str], modified: float) -> list[Line]:
    """Counts back from the file's date by the times of day, which needs neither a format nor a zone."""
    clocks = [_clock(text) for text in texts]
    if not any(clock is not None for clock in clocks):
        return [Line(modified * (n < UNDATED_LINES), text) for n, text in enumerate(reversed(texts))][::-1]
    lines, at, later = [], modified, None
    for text, clock in zip(reversed(texts), reversed(clocks), strict=True):
        if clock is not None:
            gap = 0 if later is None else (later - clock) % DAY
            at, later = at - gap * (gap < DAY - 60), clock  # workers write a little out of order
        lines.append(Line(at, text))
    return lines[::-1]


def _clock(text: str) -> int | None:
    if not (found := _CLOCK.search(text[:80])):
        return None
    return int(found[4]) % DAY if found[4] else int(found[1]) * 3600 + int(found[2]) * 60 + int(found[3])


def of_the_fault(lines: Iterable[Line], began: float, template: Callable[[bytes], str]) -> list[Line]:
    """One of each kind since then, the latest first."""
    before, kinds = set[str](), dict[str, Line]()
    for line in sorted(lines, key=lambda each: each.at):
        kind = template(line.text.encode(errors="replace"))
        if line.at < began:
            before.add(kind)
        else:
            kinds.pop(kind, None)
            kinds[kind] = line._replace(is_new=kind not in before)
    return list(reversed(kinds.values()))


def most_telling(lines: list[Line], count: int) -> list[str]:
    """New and alarming ones first. The order is kept otherwise."""
    ranked = sorted(lines, key=lambda each: (not ALARMING.search(each.text), not each.is_new))
    return [each.text for each in ranked[:count]]
