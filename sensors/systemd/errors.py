"""Tells a burst of errors from what a unit always writes.

Errors are counted by the seconds in which they come, so that one long traceback is no burst.
"""

import bisect
import re
import statistics
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from machine import unit_log
from machine.unit_log import Line
from sensors.logs.templates import template

WINDOW = 120  # seconds
LEAST_SECONDS = 5  # with an error, in one window
LEAST_SPAN = 10  # seconds from the first to the last
TIMES_USUAL = 3
PER_SECOND = 4  # of a unit's errors are looked at

# What is usual comes from the half hours that ended so long ago. A nightly job shows in the last two.
_SAMPLES = 3600, 6 * 3600, 24 * 3600 - WINDOW, 48 * 3600 - WINDOW
_SAMPLE_SECONDS, _SAMPLE_LINES = 1800, 1000
_RARE = ""  # stands for all the kinds of error that the unit does not usually write
_ERROR_PRIORITY = 3

WORDS = "err|fatal|panic|crit|emerg|exception|traceback|fail|can't|cannot|could not|unable to|refused|denied"
_ERROR = re.compile(
    r"(?<![\w/.=-])(?:err|[\w.]*(?:error|exception)|errno|fatal|panic|crit|critical|emerg|traceback|failed"
    r"|can't|cannot|could not|unable to|refused|denied)\b"
    r"(?![/.-]\w|\"?[=:] ?\"?(?:0|nil|null|none|false|<nil>)\b)"
    r"|\b(?:level|lvl)=(?:err|fatal|crit)",
    re.I,
)
_LEVEL = re.compile(
    r"\b(?:DEBUG|DBG|INFO|INF|NOTICE|WARN|WARNING|WRN|LOG|DETAIL|STATEMENT)\b"
    r"|(?i:(?:\[|\b(?:level|lvl|severity)\"?[=:] ?\"?)(?:debug|info|notice|warn))"
)
_SERVED = re.compile(r' HTTP/[\d.]+" [1-4]\d\d\b')


class Error(NamedTuple):
    subject: str
    second: int  # a date
    kind: str  # its template
    text: str  # masked


def is_error(line: Line) -> bool:
    """Most programs write all at the priority info, so the words count unless a milder level comes first."""
    if line.by_systemd or line.is_relayed:
        return False
    text = line.text[:1000]
    found, level = _ERROR.search(text), _LEVEL.search(text)
    if level and not (found and found.start() < level.start()):
        return False
    return line.priority <= _ERROR_PRIORITY or (found is not None and not _SERVED.search(text))


def error_in(line: Line, mask: Callable[[str], str]) -> Error:
    text = mask(line.text)[:300]
    return Error(line.subject, int(line.at), template(text.encode(errors="replace"))[:80], text)


@dataclass
class _Unit:
    errors: deque[Error] = field(default_factory=lambda: deque(maxlen=WINDOW * PER_SECOND))
    usual: dict[str, int] | None = None  # for each kind, the seconds of a window in which it comes
    learned_at: float = 0
    is_bursting: bool = False


class Bursts:
    def __init__(self, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self._units: dict[str, _Unit] = defaultdict(_Unit)

    def add(self, error: Error) -> None:
        self._units[error.subject].errors.append(error)

    def look(self, date: float) -> dict[str, str]:
        """The latest new error of each unit that is in a burst."""
        found = {}
        for subject, unit in list(self._units.items()):
            while unit.errors and not date - WINDOW <= unit.errors[0].second <= date + WINDOW:
                unit.errors.popleft()
            if sample := self._burst(subject, unit, date):
                found[subject] = sample
            elif unit.is_bursting or not unit.errors:
                del self._units[subject]
            unit.is_bursting = bool(sample)
        return found

    def _burst(self, subject: str, unit: _Unit, date: float) -> str:
        if not _goes_on({each.second for each in unit.errors}, date):
            return ""
        if unit.usual is None or (date - unit.learned_at > _SAMPLES[0] and not unit.is_bursting):
            unit.usual, unit.learned_at = self._usual(subject, date), date
        for kind, errors in _by_kind(unit.errors, unit.usual).items():
            seconds = {each.second for each in errors}
            if len(seconds) > TIMES_USUAL * unit.usual.get(kind, 0) and _goes_on(seconds, date):
                return errors[-1].text
        return ""

    def _usual(self, subject: str, date: float) -> dict[str, int]:
        """What at least two of the samples show, so that one earlier outage does not excuse the next."""
        samples = []
        for age in _SAMPLES:
            with suppress(OSError):
                lines = unit_log.lines(subject, _SAMPLE_LINES, date - age - _SAMPLE_SECONDS, date - age)
                samples.append([error_in(line, self._mask) for line in lines if is_error(line)])
        seen = Counter(kind for sample in samples for kind in {each.kind for each in sample})
        common = {kind for kind, count in seen.items() if count > 1}
        peaks = defaultdict(list)
        for sample in samples:
            for kind, errors in _by_kind(sample, common).items():
                peaks[kind].append(_peak(errors))
        return {kind: sorted(counts)[-2] for kind, counts in peaks.items() if len(counts) > 1}


def _by_kind(errors: Iterable[Error], common: Iterable[str]) -> dict[str, list[Error]]:
    found: dict[str, list[Error]] = {kind: [] for kind in (_RARE, *common)}
    for each in errors:
        found.get(each.kind, found[_RARE]).append(each)
    return found


def _peak(errors: list[Error]) -> int:
    """The most seconds of a window. A sample that is shorter than one, as its lines ran out, is scaled up."""
    seconds = sorted({each.second for each in errors})
    if len(errors) >= _SAMPLE_LINES / 10 and (length := seconds[-1] - seconds[0] + 1) < WINDOW:
        return len(seconds) * WINDOW // length
    return max((bisect.bisect(seconds, first + WINDOW) - n for n, first in enumerate(seconds)), default=0)


def _goes_on(seconds: set[int], date: float) -> bool:
    """Whether they are enough for a burst, and the next one is not yet overdue."""
    if len(seconds) < LEAST_SECONDS or max(seconds) - min(seconds) < LEAST_SPAN:
        return False
    gap = statistics.median(later - earlier for earlier, later in pairwise(sorted(seconds)))
    return date - max(seconds) <= max(LEAST_SPAN, 3 * gap)
