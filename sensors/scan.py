"""Turns blocks of log lines into findings, keeping each stack trace one event."""

import itertools
import math
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sensors import formats, traces
from sensors.base import Watch
from sensors.counting import BlockCounter
from sensors.logfile import count_lines
from sensors.patterns import Patterns, compiled
from sensors.tally import Tally
from sensors.watches import Watches

PATIENCE = 0.5  # seconds that an unfinished traceback is held back
CONTINUES_WITHIN = 10.0  # seconds in which more lines of a trace still join the event before them

_REMEMBERED = 16 * 1024  # bytes of the last event
_HINT, _HINT_LOCK = Patterns([compiled(traces.HINT)]), threading.Lock()  # one for all sensors


class _Last(NamedTuple):
    event: bytes
    at: float


class Scanner:
    """A source is a file or a unit: lines of different sources never join."""

    def __init__(self, watches: Sequence[Watch], now: Callable[[], float]) -> None:
        self._watches = Watches(watches) if watches else None
        self._now = now
        self._last: dict[str, _Last] = {}
        self._held_since: dict[str, float] = {}
        self._tally = Tally()
        self._counter: BlockCounter | None = None

    def hold(self, source: str, block: bytes) -> int:
        """How many last lines to offer again later, in the hope that their traceback ends."""
        since = self._held_since.pop(source, math.inf)
        if not self._watches or not traces.may_be_inside(formats.unwrap(traces.last_line(block))):
            return 0
        count = traces.unfinished_lines(formats.unwrap(block))
        if not count:
            return 0
        if since == math.inf or count < count_lines(block):
            since = self._now()
        elif self._now() - since >= PATIENCE:
            return 0
        self._held_since[source] = since
        return count

    def again_in(self) -> float | None:
        """Seconds until lines that are held back are due."""
        now = self._now()
        waits = [since + PATIENCE - now for since in self._held_since.values()]
        return max(0.0, min(due)) if (due := [wait for wait in waits if wait > -PATIENCE]) else None

    def feed(self, source: str, block: bytes, label: str = "") -> None:
        if not block or not self._watches:
            return
        if label != self._tally.label:
            self._finish()
            self._tally.label = label
        if not (self._watches.needs_wrapper and block.startswith(formats.WRAPPED)):
            self._feed(self._watches, source, formats.unwrap(block), {})
            return
        for wrapper, lines in itertools.groupby(block.splitlines(keepends=True), formats.wrapper):
            self._feed(self._watches, source, formats.unwrap(b"".join(lines)), wrapper)

    def take(self) -> Tally:
        """All that was found since the last call."""
        self._finish()
        tally, self._tally = self._tally, Tally()
        recent = self._now() - CONTINUES_WITHIN
        self._last = {source: last for source, last in self._last.items() if last.at >= recent}
        return tally

    def _finish(self) -> None:
        if self._counter:
            self._counter.finish()
        self._counter = None

    def _feed(self, watches: Watches, source: str, block: bytes, wrapper: dict[str, str]) -> None:
        now = self._now()
        before, at = self._last.get(source, (b"", now))
        if now - at > CONTINUES_WITHIN:
            before = b""
        if self._counter and self._counter.wrapper != wrapper:
            self._finish()
        counter = self._counter = self._counter or BlockCounter(watches, self._tally, wrapper)
        last = traces.last_line(block)
        in_trace = before.count(b"\n") > 1 or traces.may_be_inside(last)
        if not in_trace and counter.uniform(block):
            self._last[source] = _Last(last, now)
            return
        if in_trace or _may_hold_trace(block):
            text, position, plain = before + block, len(before), []
            for start, end in traces.spans(text):
                if end > position:
                    plain.append(text[position:start])
                    counter.trace(text[start:end], reported=text[start : len(before)])
                    position = end
                    last = text[start:] if end == len(text) else last
            block = b"".join([*plain, text[position:]])
        self._last[source] = _Last(traces.shortened(last, _REMEMBERED), now)
        counter.lines(block)


def _may_hold_trace(block: bytes) -> bool:
    with _HINT_LOCK:
        return not _HINT.only(frozenset(), block)
