"""Runs many patterns over blocks of lines. RE2 decides every match; Hyperscan only narrows the search."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import re2

from sensors.logs.kinds import Kind

ACCELERATE_FROM = 64 * 1024  # bytes in a block; a quiet daemon never pays Hyperscan's memory
SPARSE_GAP = 400  # bytes between hits, below which looking at each hit costs more than it saves

_SPARSE_HITS = 64  # that are looked at in any case
_ESCAPE = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\(.)|\(\?[a-zA-Z]*-[a-zA-Z]*m", re.DOTALL)
# The syntax that means the same to both engines, on lines without _ODD_BYTE.
_COMMON_SYNTAX = re.compile(rb"(?:\\[dDsSwWbBt]|\\[ -/:-@\[-`{-~]|(?!\[[:.=])[ -\[\]-~])*+")
_ASSERTION = re.compile(rb"[$^]|\\[bB]")  # these look at the byte beside a match
_PLAIN_WORDS = re.compile(rb"""\(\?m:([\w \"'/:;,=<>!#%&@~-]+)\)""")
_ODD_BYTE = rb"[\x0b\x80-\xff]"
_MAY_MATCH_NEWLINE = re.compile(rb"\[\^|\\[sWDt]|\(\?[a-zA-Z]*s")  # within the common syntax


def _options(*, never_nl: bool = True) -> Any:
    options = re2.Options()
    options.never_nl = never_nl
    options.never_capture = True
    options.log_errors = False
    return options


def compiled(pattern: str) -> Any:
    """An RE2 regexp for bytes that cannot match across lines. Raises ValueError with the reason."""
    source = _ESCAPE.sub(_within_line, pattern).encode()
    try:
        re2.compile(source, _options())  # alone too, or "a)(b" would pass
        return re2.compile(b"(?m:%s)" % source, _options())
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None


def _within_line(escape: re.Match[str]) -> str:
    if escape[1] is not None:
        return str(re2.escape(escape[1]))
    if escape[2] in (None, "C"):
        raise ValueError(f"{escape[0]} would look beyond one line")
    return {"A": "^", "z": "$"}.get(escape[2], escape[0])


@lru_cache(maxsize=32)  # many sensors may have the same patterns, and RE2 is safe between threads
def _together(sources: tuple[bytes, ...]) -> tuple[Any, Any]:
    """A set that says which of the patterns match, and a regexp that says where any does."""
    which = re2.Set.SearchSet(_options())
    try:
        for source in sources:
            which.Add(source)
        which.Compile()
        return which, re2.compile(b"|".join(sources), _options())
    except re2.error:
        raise ValueError("the patterns are too large to run together") from None


class Patterns:
    """Patterns are known by their index. Not safe to share between threads."""

    def __init__(self, regexps: Sequence[Any]) -> None:
        self.regexps = regexps
        self._databases: dict[tuple[bool, bool], Any] = {}
        self._wholes: dict[int, Any] = {}
        self._set, self._any = _together(tuple(regexp.pattern for regexp in regexps))

    def matching(self, text: bytes) -> frozenset[int]:
        return frozenset(self._set.Match(text) or ())

    def grouped(self, block: bytes) -> dict[frozenset[int], list[bytes]]:
        """The lines that match, by the patterns that they match."""
        lines = block.split(b"\n")[:-1]
        groups = defaultdict(list)
        for line, indexes in zip(lines, map(self._set.Match, lines), strict=True):
            if indexes:
                groups[frozenset(indexes)].append(line)
        return groups

    def always_matches(self, index: int, kind: Kind) -> bool:
        """Whether it matches text that all lines of the kind share."""
        if not (match := self.regexps[index].search(kind.line)):
            return False
        margin = bool(_ASSERTION.search(self.regexps[index].pattern))
        return not any(slot.overlaps([(match.start() - margin, match.end() + margin)]) for slot in kind.slots)

    def most_matching(self, indexes: Collection[int], block: bytes) -> Mapping[int, float]:
        """For each of these patterns, a number that the lines which match it cannot exceed."""
        words = {index: _PLAIN_WORDS.fullmatch(self.regexps[index].pattern) for index in indexes}
        if all(words.values()):
            return {index: block.count(found[1]) for index, found in words.items() if found}
        hits: list[int] = []
        if database := self._database(block, once=False):
            database.scan(block, match_event_handler=lambda index, *_: hits.append(index))
        is_sure = database and len(self.regexps) not in hits  # which stands for an odd byte
        return {index: hits.count(index) if is_sure else math.inf for index in indexes}

    def each_line_matches(self, index: int, block: bytes) -> bool:
        """False also where one pass cannot tell."""
        if index not in self._wholes:
            source = self.regexps[index].pattern
            safe = _COMMON_SYNTAX.fullmatch(source) and not _MAY_MATCH_NEWLINE.search(source)
            self._wholes[index] = safe and re2.compile(rb"(?:.*%s.*\n)*" % source, _options(never_nl=False))
        return bool(self._wholes[index] and self._wholes[index].fullmatch(block))

    def only(self, expected: frozenset[int], block: bytes) -> bool:
        """Whether no line of the block matches any other pattern."""
        if len(expected) == len(self.regexps):
            return True
        if database := self._database(block, once=True):
            suspects: set[int] = set()
            database.scan(block, match_event_handler=lambda index, *_: suspects.add(index))
            if suspects <= expected:
                return True
        return self.matching(block) <= expected

    def candidates(self, block: bytes) -> bytes:
        """The lines that may match, which is the whole block where most do."""
        lines: dict[int, bytes] = {}
        hits = 0

        def too_many(_index: int, _start: int, end: int, *_: object) -> bool:
            nonlocal hits
            hits += 1
            start = block.rfind(b"\n", 0, end) + 1
            if start not in lines:
                lines[start] = block[start : block.find(b"\n", end) + 1]
            return hits > _SPARSE_HITS + end // SPARSE_GAP

        database = self._database(block, once=False)
        finished = _scan(database, block, too_many) if database else self._search(block, too_many)
        return b"".join([lines[start] for start in sorted(lines)]) if finished else block

    def _search(self, block: bytes, stop: Callable[[int, int, int], bool]) -> bool:
        position = 0
        while position < len(block) and (match := self._any.search(block, position, len(block) - 1)):
            end = match.end()
            if stop(0, 0, end):
                return False
            position = block.find(b"\n", end) + 1
        return True

    def _database(self, block: bytes, *, once: bool) -> Any:
        if len(block) < ACCELERATE_FROM:
            return None
        odd = not block.isascii() or b"\x0b" in block
        if (once, odd) not in self._databases:
            self._databases[once, odd] = _build([regexp.pattern for regexp in self.regexps], once, odd)
        return self._databases[once, odd]


def _build(sources: list[bytes], once: bool, odd: bool) -> Any:
    """None where Hyperscan is absent, or cannot be trusted to find all that RE2 would."""
    if not all(map(_COMMON_SYNTAX.fullmatch, sources)):
        return None
    try:
        import hyperscan
    except ImportError:
        return None
    sources = [*sources, _ODD_BYTE] if odd else sources
    flags = hyperscan.HS_FLAG_SINGLEMATCH if once else 0
    database = hyperscan.Database()
    try:
        database.compile(expressions=sources, ids=list(range(len(sources))), flags=flags)
    except hyperscan.error:
        return None
    return database


def _scan(database: Any, block: bytes, stop: Callable[..., bool]) -> bool:
    import hyperscan

    try:
        database.scan(block, match_event_handler=stop)
    except hyperscan.ScanTerminated:
        return False
    return True
