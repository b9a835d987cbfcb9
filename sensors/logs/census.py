"""Divides a block into crowds of lines that have one template, without looking at each line in Python."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import compress
from typing import NamedTuple

from sensors.logs import templates
from sensors.logs.kinds import Kind, end_of_run
from sensors.logs.logfile import count_lines
from sensors.logs.templates import NO_REQUEST, RUN

MOST_KINDS = 24  # that are remembered; each costs a search of every block

_FORGOTTEN_AFTER = 32  # blocks without a line of that kind
_LONG_RUN = 4 * RUN  # lines; shorter runs are cheaper to count once they are sorted together
_MISSES = 4  # short runs in a row, after which a block is sorted by kind
_STRANGERS = 16  # lines of unknown kinds that are passed over in any case, and then one in every kilobyte


class Crowd(NamedTuple):
    kind: Kind
    size: int
    first: bytes
    telling: bytes  # a line with their template; one that comes again has its template cached
    lines: Callable[[], Iterator[bytes]]


class Part(NamedTuple):
    text: bytes
    crowds: list[Crowd]  # each line of the text is in one of them


class Census:
    """Remembers the kinds of line in a storm. That saves time, and changes no result."""

    def __init__(self) -> None:
        self._blocks = 0
        self._seen: dict[Kind, int] = {}  # the last block that held it
        self._marks: dict[Kind, bytes] = {}  # of the kinds that can be told from the others

    def take(self, block: bytes) -> tuple[list[Part], list[bytes]]:
        """The parts of the block that form crowds, and its other lines."""
        parts: list[Part] = []
        if len(block) < RUN * templates.LOOKED_AT and count_lines(block) < RUN:
            return parts, _split(block)
        self._blocks += 1
        known = list(self._seen)
        rest = _requests(block, parts)
        rest = self._runs(self._known_kinds(rest, parts), _LONG_RUN, parts)
        loners = []
        for lines in templates.sorted_by_kind(rest) if rest else ():
            loners += _split(self._runs(joined(lines), RUN // 2, parts)) if len(lines) >= RUN else lines
        self._seen = {kind: at for kind, at in self._seen.items() if at > self._blocks - _FORGOTTEN_AFTER}
        if (kinds := list(self._seen)) != known:
            self._marks = {kind: mark for kind in kinds if (mark := kind.mark(kinds))}
        return parts, loners

    def _known_kinds(self, block: bytes, parts: list[Part]) -> bytes:
        """Takes the lines of known kinds, however they are mixed. Returns the rest."""
        if not (block and self._marks):
            return block
        text, rest = _sifted(list(self._marks), block)
        kinds, lines = {mark: kind for kind, mark in self._marks.items()}, count_lines(text)
        sizes = {mark: text.count(mark) if len(kinds) > 1 else lines for mark in kinds}
        # Each line holds its own mark. If there are no more marks than lines, then none holds another.
        if sum(sizes.values()) != lines:
            return block
        crowds = [_crowd(kinds[mark], size, text, mark) for mark, size in sizes.items() if size]
        self._seen |= {kind: self._blocks for kind, mark in self._marks.items() if sizes[mark]}
        parts += [Part(text, crowds)] if crowds else []
        return rest

    def _runs(self, block: bytes, shortest: int, parts: list[Part]) -> bytes:
        """Takes runs of like lines for as long as that pays, and learns their kinds. Returns the rest."""
        position, misses, odd = 0, 0, []
        while misses < _MISSES:
            first = block.find(b"\n", position) + 1
            least = shortest * (first - position)
            if not first or position + least > len(block):
                break
            line, following = block[position : first - 1], block[first : block.find(b"\n", first)]
            kind = Kind(line) if templates.template(line) == templates.template(following) else None
            end = end_of_run([kind], block, position) if kind else position
            if kind and end - position >= least:
                run, misses = block[position:end], 0
                parts.append(Part(run, [_crowd(kind, count_lines(run), run, b"\n")]))
                self._learn(kind)
            else:
                end, misses = max(end, first), misses + 1
                odd.append(block[position:end])
            position = end
        return b"".join([*odd, block[position:]])

    def _learn(self, kind: Kind) -> None:
        kind = next((known for known in self._seen if known.shape == kind.shape), kind)
        is_short = len(kind.line) <= templates.LOOKED_AT
        if kind in self._seen or (is_short and len(self._seen) < MOST_KINDS):
            self._seen[kind] = self._blocks


def joined(lines: Iterable[bytes]) -> bytes:
    return b"\n".join([*lines, b""])


def _split(block: bytes) -> list[bytes]:
    return block.split(b"\n")[:-1]


def _sifted(kinds: list[Kind], block: bytes) -> tuple[bytes, bytes]:
    """Lines of those kinds, and the others. It gives up where the others are many."""
    known, others, position = [], list[bytes](), 0
    while position < len(block) and len(others) < _STRANGERS + position // 1024:
        end = end_of_run(kinds, block, position)
        known.append(block[position:end])
        position = block.find(b"\n", end) + 1 or end
        others.append(block[end:position])
    return b"".join(known), b"".join([*others, block[position:]])


def _crowd(kind: Kind, size: int, text: bytes, mark: bytes) -> Crowd:
    return Crowd(kind, size, next(_holding(mark, text)), kind.line, partial(_holding, mark, text))


def _holding(mark: bytes, text: bytes) -> Iterator[bytes]:
    position = 0
    while (at := text.find(mark, position)) >= 0:
        position = text.find(b"\n", at) + 1
        yield text[text.rfind(b"\n", 0, at) + 1 : position - 1]


def _requests(block: bytes, parts: list[Part]) -> bytes:
    """Takes the ordinary requests of an access log. Returns the rest."""
    if not (keys := templates.request_keys(block)):
        return block

    def with_key(key: tuple[bytes, bytes]) -> Iterator[bytes]:
        yield from compress(_split(block), map(key.__eq__, keys))

    sizes, first_at, at = Counter(keys), {}, 0
    for key in sizes:  # in the order of their first lines
        at = first_at[key] = keys.index(key, at)
    lines, text, rest = block.split(b"\n", at + 1), block, b""
    if sizes.pop(NO_REQUEST, 0):
        text, rest = (
            joined(compress(_split(block), map(NO_REQUEST.__ne__, keys))),
            joined(with_key(NO_REQUEST)),
        )
    firsts = ((key, lines[first_at[key]]) for key in sizes)
    if crowds := [Crowd(_bare(*key), sizes[key], line, line, partial(with_key, key)) for key, line in firsts]:
        parts.append(Part(text, crowds))
    return rest


@lru_cache(maxsize=256)
def _bare(start: bytes, end: bytes) -> Kind:
    """A request with nothing but its key."""
    return Kind(b'] "' + start + end)
