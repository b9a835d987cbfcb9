"""Adds up matched events into a bounded number of findings."""

from collections import Counter
from collections.abc import Iterable

from sensors import traces
from sensors.base import Finding

MAX_TEMPLATES = 100  # for one rule in one poll; as many again by their first words, and then one for all
MAX_SAMPLES = 3
MAX_SAMPLE = 4000  # bytes
OTHERS = "(other lines)"

_FIRST_WORDS = 4


class Tally:
    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._samples: dict[tuple[str, str], list[str]] = {}
        self._templates: Counter[str] = Counter()
        self.folded = 0  # events that did not get their own template
        self.label = ""  # goes before the templates and samples that are added

    def add(self, rule: str, template: str, count: int, events: Iterable[bytes]) -> None:
        key = (rule, self.label + template)
        if key not in self._samples and self._templates[rule] >= MAX_TEMPLATES:
            self.folded += count
            key = (rule, " ".join([*key[1].split()[:_FIRST_WORDS], "..."]))
            if key not in self._samples and self._templates[rule] >= 2 * MAX_TEMPLATES:
                key = (rule, OTHERS)
        if key not in self._samples:
            self._templates[rule] += 1
        self._counts[key] += count
        samples = self._samples.setdefault(key, [])
        for event in events:
            if len(samples) == MAX_SAMPLES:
                break
            samples.append(
                self.label + traces.shortened(event, MAX_SAMPLE).decode(errors="ignore").rstrip("\n")
            )

    def findings(self) -> list[Finding]:
        return [Finding(*key, count, tuple(self._samples[key])) for key, count in self._counts.items()]
