"""Adds up matched events into a bounded number of findings, and masks what it keeps of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from sensors.base import Finding
from sensors.logs import templates, traces
from sensors.logs.watches import CompiledRule

MAX_TEMPLATES = 100  # for one pattern in one poll; as many again by their first words, and then one for all
MAX_SAMPLES = 3
MAX_SAMPLE = 4000  # bytes
OTHERS = "(other lines)"

_FIRST_WORDS = 4

Mask = Callable[[str], str]
_Key = tuple[str, str, str]  # rule, pattern, template


@dataclass
class _Group:
    """Nothing here is masked yet."""

    label: str
    telling: Sequence[bytes]  # the lines of its first event that make the template
    fold: Callable[[str], str]  # what is left of a template past the limit
    count: int = 0
    events: list[tuple[str, bytes]] = field(default_factory=list)  # each with its label
    sources: set[str] = field(default_factory=set)


class Tally:
    """Masking is slow, so events are grouped as they are, and only those that are kept are masked."""

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._groups: dict[_Key, _Group] = {}
        self._templates: Counter[tuple[str, str]] = Counter()
        self.events = 0  # once for each rule that they met
        self.folded = 0  # events that did not get their own template
        self.active: set[str] = set()  # the sources that gave any line
        self.source = ""  # of the events that are added
        self.label = ""  # goes before their templates and samples

    def add(self, rule: CompiledRule, telling: Sequence[bytes], count: int, events: Iterable[bytes]) -> None:
        """Counts events that share the template of the lines `telling`."""
        template, used = self.label + _template(telling), self._templates[rule.name, rule.pattern]
        for fold, limit in _FOLDS:
            key = (rule.name, rule.pattern, fold(template))
            if key in self._groups or used < limit:
                break
        if (group := self._groups.get(key)) is None:
            group = self._groups[key] = _Group(self.label, telling, fold)
            self._templates[rule.name, rule.pattern] += 1
        if fold is not str:
            self.folded += count
        self.events += count
        group.count += count
        group.sources.add(self.source)
        if room := MAX_SAMPLES - len(group.events):
            group.events += [(self.label, event) for event in islice(events, room)]

    @contextmanager
    def in_order_of(self, block: bytes) -> Iterator[None]:
        """Groups that begin meanwhile are reported as their lines came: the first is often the cause."""
        before = len(self._groups)
        yield
        begun = list(islice(self._groups, before, None))
        for key in sorted(begun, key=lambda key: block.find(self._groups[key].events[0][1])):
            self._groups[key] = self._groups.pop(key)

    def findings(self) -> list[Finding]:
        found: dict[_Key, Finding] = {}
        for (rule, pattern, _), group in self._groups.items():
            template = group.fold(group.label + _template([self._masked(line) for line in group.telling]))
            # Groups that differed only in a secret become one here.
            same = found.get((rule, pattern, template)) or Finding(rule, template, 0, (), pattern)
            events = group.events[: MAX_SAMPLES - len(same.samples)]
            found[rule, pattern, template] = replace(
                same,
                count=same.count + group.count,
                samples=(*same.samples, *(label + _sample(self._masked(event)) for label, event in events)),
                sources=tuple(sorted(group.sources.union(same.sources))),
            )
        return list(found.values())

    def _masked(self, text: bytes) -> bytes:
        return self._mask(text.decode(errors="replace")).encode()


def shown(lines: Iterable[str], mask: Mask) -> list[str]:
    """The lines masked together, since a secret may span several, and only then cut."""
    text = "".join(f"{line}\n" for line in lines)
    return [_sample(line) for line in mask(text).encode().splitlines()]


def _sample(event: bytes) -> str:
    return traces.shortened(event, MAX_SAMPLE).decode(errors="ignore").rstrip("\n")


def _template(lines: Sequence[bytes]) -> str:
    return " | ".join(dict.fromkeys(map(templates.template, lines)))


def _first_words(template: str) -> str:
    return " ".join([*template.split()[:_FIRST_WORDS], "..."])


_FOLDS: list[tuple[Callable[[str], str], int]] = [
    (str, MAX_TEMPLATES),
    (_first_words, 2 * MAX_TEMPLATES),
    (lambda _: OTHERS, 0),
]
