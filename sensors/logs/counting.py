"""Counts what the rules match in blocks. A storm is counted in crowds, with no Python work per line."""

from collections import defaultdict
from functools import lru_cache

from sensors.logs import templates, traces
from sensors.logs.census import Census, Crowd, joined
from sensors.logs.logfile import BLOCK
from sensors.logs.patterns import SPARSE_GAP
from sensors.logs.tally import Tally
from sensors.logs.watches import Watches

_FIXED_IN_A_CROWD = {"status", "method"}


class BlockCounter:
    def __init__(self, watches: Watches, census: Census, tally: Tally, wrapper: dict[str, str]) -> None:
        self._watches = watches
        self._patterns = watches.patterns
        self._census = census
        self._tally = tally
        self.wrapper = wrapper
        self._waiting = b""
        self._always_matches = lru_cache(256)(self._patterns.always_matches)
        self._is_storm = False  # so many lines match that picking them out would not pay

    def trace(self, event: bytes, reported: bytes) -> None:
        """The rules that the `reported` start of the event met have counted it already."""
        counted = self._names_met_by(reported) if reported else set()
        for rule in self._watches.met_by(event, self.wrapper):
            if rule.name not in counted:
                first = next(
                    line for line in event.split(b"\n") if rule.match & self._patterns.matching(line)
                )
                self._tally.add(rule, [line for line in (first, traces.cause(event)) if line], 1, [event])

    def continued(self, line: bytes, reported: bytes) -> None:
        """A line has grown since its `reported` start was counted."""
        counted = self._names_met_by(reported)
        for rule in self._watches.met_by(line, self.wrapper):
            if rule.name not in counted:
                self._tally.add(rule, [line], 1, [line])
        # A program that dies with no newline each time writes all its last words on one line.
        rest = line[len(reported) :] if line.startswith(reported) else b""
        again = self._patterns.matching(reported) & self._patterns.matching(rest)
        for rule in self._watches.met_by(rest, self.wrapper) if rest else ():
            if rule.name in counted and rule.match & again:
                self._tally.add(rule, [rest], 1, [rest])

    def repeated(self, line: bytes, times: int, notice: bytes) -> None:
        """Counts the lines that a notice stands for. Only a rule that looks for notices sees the notice."""
        for rule in self._watches.met_by(line, self.wrapper) if line and times else ():
            self._tally.add(rule, [line], times, [line])
        for rule in self._watches.met_by(notice, self.wrapper):
            if not (line and rule.match & self._patterns.matching(line)):
                self._tally.add(rule, [notice], 1, [notice])

    def lines(self, block: bytes) -> None:
        """Rare matches wait for those of later blocks, or for `finish`, so that they too form crowds."""
        self._waiting += block if self._is_storm else self._patterns.candidates(block)
        if len(self._waiting) >= BLOCK // 2:
            before, is_whole = self._tally.events, len(self._waiting) == len(block)
            self.finish()
            self._is_storm = is_whole and self._tally.events - before > len(block) // SPARSE_GAP

    def finish(self) -> None:
        waiting, self._waiting = self._waiting, b""
        with self._tally.in_order_of(waiting):
            self._count(waiting, all_match_alike=False)

    def _names_met_by(self, event: bytes) -> set[str]:
        return {rule.name for rule in self._watches.met_by(event, self.wrapper)}

    def _count(self, block: bytes, *, all_match_alike: bool) -> None:
        parts, loners = self._census.take(block)
        for text, crowds in parts:
            if all_match_alike or self._match_as_their_first(crowds, text):
                for crowd in crowds:
                    self._crowd(crowd)
            else:
                for lines in self._patterns.grouped(text).values():
                    self._count(joined(lines), all_match_alike=True)
        for line in loners:
            for rule in self._watches.met_by(line, self.wrapper):
                self._tally.add(rule, [line], 1, [line])

    def _match_as_their_first(self, crowds: list[Crowd], text: bytes) -> bool:
        """Whether each line is proved to match just the patterns that the first of its crowd does."""
        patterns, matched = self._patterns, defaultdict(list)
        for crowd in crowds:
            for index in patterns.matching(crowd.first):
                matched[index].append(crowd)
        of_some = {}  # patterns that only some crowds match, each with the number of their lines
        for index, having in matched.items():
            is_certain = all(self._always_matches(index, crowd.kind) for crowd in having)
            if len(having) < len(crowds):
                of_some[index] = sum(crowd.size for crowd in having)
            if not is_certain and (index in of_some or not patterns.each_line_matches(index, text)):
                return False
        return patterns.only(frozenset(matched), text) and patterns.most_matching(of_some, text) == of_some

    def _crowd(self, crowd: Crowd) -> None:
        telling, rules = [crowd.telling], self._watches.triggered(self._patterns.matching(crowd.first))
        names = {name for rule in rules for name in rule.fields}
        if not names or (names <= _FIXED_IN_A_CROWD and templates.is_request(crowd.first)):
            for rule in self._watches.met_by(crowd.first, self.wrapper):
                self._tally.add(rule, telling, crowd.size, crowd.lines())
            return
        accepted = defaultdict(list)
        for line in crowd.lines():
            for rule in self._watches.accepting(rules, line, self.wrapper):
                accepted[rule.name].append(line)
        for rule in rules:
            if lines := accepted[rule.name]:
                self._tally.add(rule, telling, len(lines), lines)
