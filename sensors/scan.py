"""Turns blocks of log lines into findings, with no work per line in a storm."""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sensors import formats, templates, traces
from sensors.base import Watch
from sensors.logfile import count_lines
from sensors.patterns import Patterns, compiled
from sensors.tally import MAX_SAMPLES, Tally
from sensors.watches import Watches

PATIENCE = 0.5  # seconds that an unfinished traceback is held back
CONTINUES_WITHIN = 10.0  # seconds in which more lines of a trace still join the event before them

_RUN = 24  # lines from which it pays to learn their shape
_MISSES = 4  # short runs in a row, after which a block is sorted by kind
_REMEMBERED = 16 * 1024  # bytes of the last event
_ASSERTION = re.compile(rb"[$^]|\\[bB]")
_FIXED_BY_SHAPE = {"status", "method"}


class _Last(NamedTuple):
    event: bytes
    at: float


class Scanner:
    """A source is a file or a unit: lines of different sources never join."""

    def __init__(self, watches: Sequence[Watch], now: Callable[[], float]) -> None:
        self._watches = Watches(watches) if watches else None
        self._now = now
        self._hint = Patterns([compiled(traces.HINT)])
        self._last: dict[str, _Last] = {}
        self._held_since: dict[str, float] = {}
        self._tally = Tally()

    def hold(self, source: str, block: bytes) -> int:
        """How many last lines to offer again later, in the hope that their traceback ends."""
        since = self._held_since.pop(source, math.inf)
        count = traces.unfinished_lines(formats.unwrap(block)) if self._watches else 0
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
        self._tally.label = label
        if not (self._watches.needs_wrapper and block.startswith(formats.WRAPPED)):
            self._feed(self._watches, source, formats.unwrap(block), {})
            return
        for wrapper, lines in itertools.groupby(block.splitlines(keepends=True), formats.wrapper):
            self._feed(self._watches, source, formats.unwrap(b"".join(lines)), wrapper)

    def take(self) -> Tally:
        """All that was found since the last call."""
        tally, self._tally = self._tally, Tally()
        recent = self._now() - CONTINUES_WITHIN
        self._last = {source: last for source, last in self._last.items() if last.at >= recent}
        return tally

    def _feed(self, watches: Watches, source: str, block: bytes, wrapper: dict[str, str]) -> None:
        now = self._now()
        before, at = self._last.get(source, (b"", now))
        if now - at > CONTINUES_WITHIN:
            before = b""
        counter = _Counter(watches, self._tally, wrapper)
        last = block[block.rfind(b"\n", 0, -1) + 1 :]
        if before.count(b"\n") > 1 or not self._hint.only(frozenset(), block):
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


class _Counter:
    """Counts what the rules match in one block."""

    def __init__(self, watches: Watches, tally: Tally, wrapper: dict[str, str]) -> None:
        self._watches = watches
        self._patterns = watches.patterns
        self._tally = tally
        self._wrapper = wrapper

    def trace(self, event: bytes, reported: bytes) -> None:
        """The rules that the `reported` start of the event met have counted it already."""
        counted = self._watches.met_by(reported, self._wrapper) if reported else []
        for rule in self._watches.met_by(event, self._wrapper):
            if rule not in counted:
                lines = event.split(b"\n")
                first = next(line for line in lines if rule.match & self._patterns.matching(line))
                parts = dict.fromkeys(
                    templates.template(line) for line in (first, traces.cause(event)) if line
                )
                self._tally.add(rule.name, " | ".join(parts), 1, [event])

    def lines(self, block: bytes) -> None:
        rest = self._runs(self._patterns.candidates(block))
        for lines in templates.sorted_by_kind(rest) if rest else ():
            if len(lines) >= _RUN:
                lines = self._runs(b"\n".join([*lines, b""])).split(b"\n")[:-1]
            for line in lines:
                self._line(line)

    def _line(self, line: bytes, template: str | None = None) -> None:
        for rule in self._watches.met_by(line, self._wrapper):
            template = template or templates.template(line)
            self._tally.add(rule.name, template, 1, [line])

    def _runs(self, block: bytes) -> bytes:
        """Counts runs of like lines for as long as that pays. Returns the rest."""
        position = misses = 0
        while misses < _MISSES:
            first = block.find(b"\n", position)
            size = _RUN * (first + 1 - position)
            if first < 0 or position + size > len(block):
                break
            line, following = block[position:first], block[first + 1 : block.find(b"\n", first + 1)]
            end = self._run(block, position, line, following)
            misses = misses + 1 if end - position < size else 0
            position = end
        return block[position:]

    def _run(self, block: bytes, start: int, line: bytes, following: bytes) -> int:
        template = templates.template(line)
        if template == templates.template(following):
            matching = self._patterns.matching(line)
            # A shape that keeps the matched text proves that each of its lines matches too.
            proving = templates.shape(line, self._spans(line, matching))
            proved = proving == templates.shape(following, self._spans(following, matching))
            end = templates.end_of_run(proving if proved else templates.shape(line), block, start)
            if end > start:
                self._count_run(block[start:end], line, template, matching if proved else None)
                return end
        self._line(line, template)
        return start + len(line) + 1

    def _count_run(self, run: bytes, line: bytes, template: str, proved: frozenset[int] | None) -> None:
        if proved is not None and self._decides(line, proved) and self._patterns.only(proved, run):
            count, samples = count_lines(run), run[:_REMEMBERED].split(b"\n", MAX_SAMPLES)[:-1] or [line]
            for rule in self._watches.met_by(line, self._wrapper):
                self._tally.add(rule.name, template, count, samples)
            return
        for matching, group in self._patterns.grouped(run).items():
            if self._decides(line, matching):
                for rule in self._watches.met_by(group[0], self._wrapper):
                    self._tally.add(rule.name, template, len(group), group)
            else:
                for other in group:
                    self._line(other, template)

    def _decides(self, line: bytes, matching: frozenset[int]) -> bool:
        """Whether one line of a run stands for all that match the same patterns."""
        names = {name for rule in self._watches.triggered(matching) for name in rule.fields}
        return not names or (names <= _FIXED_BY_SHAPE and templates.is_request(line))

    def _spans(self, line: bytes, matching: frozenset[int]) -> list[tuple[int, int]]:
        spans = []
        for regexp in (self._patterns.regexps[index] for index in matching):
            if match := regexp.search(line):
                margin = 1 if _ASSERTION.search(regexp.pattern) else 0
                spans.append((match.start() - margin, match.end() + margin))
        return spans
