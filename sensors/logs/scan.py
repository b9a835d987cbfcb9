"""Turns blocks of log lines into findings, keeping each stack trace one event."""

import itertools
import math
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sensors.base import Watch
from sensors.logs import formats, repeats, traces
from sensors.logs.census import Census
from sensors.logs.counting import BlockCounter
from sensors.logs.logfile import count_lines
from sensors.logs.patterns import Patterns, compiled
from sensors.logs.tally import Mask, Tally
from sensors.logs.watches import Watches

PATIENCE = 0.5  # seconds that an unfinished traceback is held back
CONTINUES_WITHIN = 10.0  # seconds in which more lines of a trace still join the event before them

_REMEMBERED = 16 * 1024  # bytes of the last event
_MOST_SOURCES = 1000  # whose last line is remembered
_HINTS, _HINTS_LOCK = Patterns([compiled(traces.HINT), compiled(repeats.HINT)]), threading.Lock()  # shared


class _Last(NamedTuple):
    event: bytes
    at: float


class Scanner:
    """A source is a file or a unit: lines of different sources never join."""

    def __init__(self, watches: Sequence[Watch], now: Callable[[], float], mask: Mask = str) -> None:
        self._watches = Watches(watches) if watches else None
        self._now = now
        self._mask = mask
        self._last_line: dict[str, bytes] = {}  # which a notice of repeats may refer to, much later
        self._last: dict[str, _Last] = {}
        self._held_since: dict[str, float] = {}
        self._tally = Tally(self._mask)
        self._census = Census()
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

    def feed(self, source: str, block: bytes, label: str = "", reported: bytes = b"") -> None:
        """`reported` is the start of the first line, if that was fed before it had ended."""
        if not block:
            return
        self._tally.active.add(source)
        if not self._watches:
            return
        if (source, label) != (self._tally.source, self._tally.label):
            self._finish()
            self._tally.source, self._tally.label = source, label
        if reported:
            line, _, block = block.partition(b"\n")
            wrapper = formats.wrapper(line) if line.startswith(formats.WRAPPED) else {}
            line, reported = (formats.unwrap(each + b"\n")[:-1] for each in (line, reported))
            self._counter_for(self._watches, wrapper).continued(line, reported)
            self._remember(source, line + b"\n")
        if not (self._watches.needs_wrapper and block.startswith(formats.WRAPPED)):
            self._feed(self._counter_for(self._watches, {}), source, _unwrapped(block))
            return
        for wrapper, lines in itertools.groupby(block.splitlines(keepends=True), formats.wrapper):
            self._feed(self._counter_for(self._watches, wrapper), source, _unwrapped(b"".join(lines)))

    def recall(self, source: str, block: bytes) -> None:
        """Takes the lines that came before the first that will be fed."""
        block, position = _unwrapped(block), 0
        for notice in repeats.notices(block):
            self._remember(source, block[position : notice.start])
            position = notice.end
        self._remember(source, block[position:])

    def take(self) -> Tally:
        """All that was found since the last call."""
        self._finish()
        tally, self._tally = self._tally, Tally(self._mask)
        recent = self._now() - CONTINUES_WITHIN
        self._last = {source: last for source, last in self._last.items() if last.at >= recent}
        return tally

    def _finish(self) -> None:
        if self._counter:
            self._counter.finish()
        self._counter = None

    def _counter_for(self, watches: Watches, wrapper: dict[str, str]) -> BlockCounter:
        if self._counter and self._counter.wrapper != wrapper:
            self._finish()
        self._counter = self._counter or BlockCounter(watches, self._census, self._tally, wrapper)
        return self._counter

    def _remember(self, source: str, block: bytes) -> None:
        if block:
            self._last_line.pop(source, None)
            self._last_line[source] = traces.last_line(block)[:-1]
            if len(self._last_line) > _MOST_SOURCES:
                del self._last_line[next(iter(self._last_line))]

    def _feed(self, counter: BlockCounter, source: str, block: bytes) -> None:
        with _HINTS_LOCK:
            is_plain = _HINTS.only(frozenset(), block)
        position = 0
        for notice in () if is_plain else repeats.notices(block):
            self._feed_events(counter, source, block[position : notice.start], is_plain)
            line = self._last_line.get(source, b"") if notice.line is None else notice.line
            counter.repeated(line, notice.times, block[notice.start : notice.end - 1])
            position = notice.end
        self._feed_events(counter, source, block[position:], is_plain)

    def _feed_events(self, counter: BlockCounter, source: str, block: bytes, is_plain: bool) -> None:
        if not block:
            return
        now = self._now()
        before, at = self._last.get(source, (b"", now))
        if now - at > CONTINUES_WITHIN:
            before = b""
        last = traces.last_line(block)
        self._remember(source, last)
        if not is_plain or before.count(b"\n") > 1 or traces.may_be_inside(last):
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


def _unwrapped(block: bytes) -> bytes:
    """The lines inside Docker's, which may each hold many redrawings of a progress bar."""
    return formats.unwrap(block).replace(b"\r", b"\n") if block.startswith(formats.WRAPPED) else block
