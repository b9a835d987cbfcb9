"""Counts what the rules match in blocks. A storm is counted in runs, with no Python work per line."""

import re

from sensors import templates, traces
from sensors.logfile import BLOCK, count_lines
from sensors.tally import MAX_SAMPLE, MAX_SAMPLES, Tally
from sensors.watches import Watches

_RUN = 24  # lines from which it pays to learn their shape
_MISSES = 4  # short runs in a row, after which a block is sorted by kind
_ASSERTION = re.compile(rb"[$^]|\\[bB]")
_DIGITS = b"0123456789"
_FIXED_BY_SHAPE = {"status", "method"}


class BlockCounter:
    def __init__(self, watches: Watches, tally: Tally, wrapper: dict[str, str]) -> None:
        self._watches = watches
        self._patterns = watches.patterns
        self._tally = tally
        self.wrapper = wrapper
        self._waiting = bytearray()

    def trace(self, event: bytes, reported: bytes) -> None:
        """The rules that the `reported` start of the event met have counted it already."""
        counted = self._watches.met_by(reported, self.wrapper) if reported else []
        for rule in self._watches.met_by(event, self.wrapper):
            if rule not in counted:
                lines = event.split(b"\n")
                first = next(line for line in lines if rule.match & self._patterns.matching(line))
                parts = dict.fromkeys(
                    templates.template(line) for line in (first, traces.cause(event)) if line
                )
                self._tally.add(rule.name, " | ".join(parts), 1, [event])

    def uniform(self, block: bytes) -> bool:
        """Counts the commonest storms, where all lines match and are alike, with no regexp at all."""
        line = block[: block.find(b"\n")]
        matching = self._patterns.matching(line)
        if not matching or len(block) < _RUN * len(line) or any(map(self._has_assertion, matching)):
            return False
        texts = [line[start:end] for start, end in self._spans(line, matching)]
        alike = _alike_requests if templates.is_request(line) else _alike_but_for_digits
        # The start is tried first, since most blocks fail there.
        start = block[: block.rfind(b"\n", 0, _RUN * (len(line) + 1)) + 1]
        count = alike(start, line, texts) and alike(block, line, texts)
        return count > 0 and self._count_all(block, count, line, matching)

    def lines(self, block: bytes) -> None:
        """Rare matches wait for those of later blocks, or for `finish`, so that they too form runs."""
        self._waiting += self._patterns.candidates(block)
        if len(self._waiting) >= BLOCK // 2:
            self.finish()

    def finish(self) -> None:
        waiting, self._waiting = bytes(self._waiting), bytearray()
        rest = self._runs(waiting)
        for lines in templates.sorted_by_kind(rest) if rest else ():
            if len(lines) >= _RUN:
                lines = self._runs(b"\n".join([*lines, b""])).split(b"\n")[:-1]
            for line in lines:
                self._line(line)

    def _line(self, line: bytes, template: str | None = None) -> None:
        for rule in self._watches.met_by(line, self.wrapper):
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
                self._count_run(block[start:end], line, template, proved)
                return end
        self._line(line, template)
        return start + len(line) + 1

    def _count_run(self, run: bytes, line: bytes, template: str, proved: bool) -> None:
        matching = self._patterns.matching(line)
        proved = proved or all(self._patterns.each_line_matches(index, run) for index in matching)
        if proved and self._count_all(run, count_lines(run), line, matching):
            return
        for matching, group in self._patterns.grouped(run).items():
            if self._decides(line, matching):
                for rule in self._watches.met_by(group[0], self.wrapper):
                    self._tally.add(rule.name, template, len(group), group)
            else:
                for other in group:
                    self._line(other, template)

    def _count_all(self, run: bytes, count: int, line: bytes, matching: frozenset[int]) -> bool:
        """Counts lines that are known to match what `line` does, unless any of them matches more."""
        if not (self._decides(line, matching) and self._patterns.only(matching, run)):
            return False
        samples = run[: MAX_SAMPLES * MAX_SAMPLE].split(b"\n", MAX_SAMPLES)[:-1] or [line]
        for rule in self._watches.met_by(line, self.wrapper):
            self._tally.add(rule.name, templates.template(line), count, samples)
        return True

    def _has_assertion(self, index: int) -> bool:
        return bool(_ASSERTION.search(self._patterns.regexps[index].pattern))

    def _decides(self, line: bytes, matching: frozenset[int]) -> bool:
        """Whether one line of a run stands for all that match the same patterns."""
        names = {name for rule in self._watches.triggered(matching) for name in rule.fields}
        return not names or (names <= _FIXED_BY_SHAPE and templates.is_request(line))

    def _spans(self, line: bytes, matching: frozenset[int]) -> list[tuple[int, int]]:
        spans = []
        for index in matching:
            if match := self._patterns.regexps[index].search(line):
                margin = 1 if self._has_assertion(index) else 0
                spans.append((match.start() - margin, match.end() + margin))
        return spans


def _alike_but_for_digits(block: bytes, line: bytes, texts: list[bytes]) -> int:
    """The number of lines, if all are like `line` and hold the texts; else 0."""
    unit = line.translate(None, _DIGITS) + b"\n"
    bare = block.translate(None, _DIGITS)
    count = len(bare) // len(unit)
    if bare != unit * count:
        return 0
    # Where no line can hold a text twice, the total shows that each holds it once.
    once = all(unit.count(text.translate(None, _DIGITS)) == 1 for text in texts)
    return count if once and all(block.count(text) == count for text in texts) else 0


def _alike_requests(block: bytes, line: bytes, texts: list[bytes]) -> int:
    marks = templates.request_marks(line)
    if not marks or not all(any(text in mark for mark in marks) for text in texts):
        return 0
    count = count_lines(block)
    return count if all(block.count(mark) == count for mark in marks) else 0
