"""Compiles the rules that watch one log, and says which of them an event meets."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from sensors.base import Watch
from sensors.logs import formats
from sensors.logs.patterns import Patterns, compiled

_ANY_LINE = "^."
_STATUS = re.compile(r"(?:[0-9\[\]|().-]|\\d|\{\d\})+")
_WORDS = re.compile(r"(?:\(\?i\))?[A-Za-z_|()-]+")
_OF_WRAPPER = {"log", "stream", "unit", "identifier", "priority"}


class CompiledRule(NamedTuple):
    name: str
    match: frozenset[int]
    ignore: frozenset[int]
    fields: dict[str, Any]
    written: dict[int, str]  # its `match` patterns, as the config has them
    pattern: str = ""  # those that found the event at hand

    def found_by(self, matching: frozenset[int]) -> "CompiledRule":
        """Names two patterns where several match, so that a common one does not stand for a rare one."""
        texts = [text for index, text in self.written.items() if index in matching]
        return self._replace(pattern=" & ".join(sorted(texts, key=lambda text: (-len(text), text))[:2]))

    def accepts(self, fields: dict[str, str]) -> bool:
        return all(
            name in fields and regexp.fullmatch(fields[name].replace("\n", " ").encode())
            for name, regexp in self.fields.items()
        )


class Watches:
    def __init__(self, watches: Sequence[Watch]) -> None:
        self._indexes: dict[str, int] = {}
        self._regexps: list[Any] = []
        self._rules = [self._rule(watch) for watch in watches]
        self.triggered = lru_cache(1000)(partial(_triggered, self._rules))
        self.needs_wrapper = any(_OF_WRAPPER & rule.fields.keys() for rule in self._rules)
        try:
            self.patterns = Patterns(self._regexps)
        except ValueError as error:
            raise ValueError(f"rules {', '.join(watch.rule for watch in watches)}: {error}") from None

    def met_by(self, event: bytes, wrapper: dict[str, str]) -> list[CompiledRule]:
        return self.accepting(
            self.triggered(self.patterns.matching(event.removesuffix(b"\n"))), event, wrapper
        )

    @staticmethod
    def accepting(rules: list[CompiledRule], event: bytes, wrapper: dict[str, str]) -> list[CompiledRule]:
        """Those of the rules whose `fields` the event has."""
        if not any(rule.fields for rule in rules):
            return rules
        head = event.partition(b"\n")[0]
        fields = wrapper | {"log": head.decode()} | formats.fields(head) if wrapper else formats.fields(head)
        return [rule for rule in rules if rule.accepts(fields)]

    def _rule(self, watch: Watch) -> CompiledRule:
        fields = {name: _checked(watch, pattern) for name, pattern in watch.fields}
        match, ignore = (
            frozenset(self._index(watch, pattern) for pattern in patterns)
            for patterns in (watch.match or (_prefilter(watch),), watch.ignore)
        )
        return CompiledRule(
            watch.rule, match, ignore, fields, {self._indexes[text]: text for text in watch.match}
        )

    def _index(self, watch: Watch, pattern: str) -> int:
        if pattern not in self._indexes:
            self._indexes[pattern] = len(self._regexps)
            self._regexps.append(_checked(watch, pattern))
        return self._indexes[pattern]


def _triggered(rules: list[CompiledRule], matching: frozenset[int]) -> list[CompiledRule]:
    """The rules that hold when just these patterns match, if their fields do too."""
    return [rule.found_by(matching) for rule in rules if rule.match & matching and not rule.ignore & matching]


def _checked(watch: Watch, pattern: str) -> Any:
    try:
        return compiled(pattern)
    except ValueError as error:
        raise ValueError(
            f"rule {watch.rule}: the pattern '{pattern}' cannot run (RE2 syntax): {error}"
        ) from None


def _prefilter(watch: Watch) -> str:
    """A pattern that every line with these fields matches, so that the others need no parsing."""
    for name, pattern in watch.fields:
        if name == "status" and _STATUS.fullmatch(pattern):
            return rf'"(?: |\s*:[\s\["]*)(?:{pattern})'
    for name, pattern in watch.fields:
        if name not in _OF_WRAPPER and _WORDS.fullmatch(pattern):
            return pattern
    return _ANY_LINE
