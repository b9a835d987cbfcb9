"""A kind of line as a pattern, with which RE2 proves in one pass that many lines have one template."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import re2

from sensors.logs import templates


class Kind:
    """The lines that differ from `line` only in its slots."""

    def __init__(self, line: bytes) -> None:
        self.line = line
        self.template = templates.template(line)
        self.slots = templates.slots(line)
        starts, ends = [0, *(slot.end for slot in self.slots)], [*(slot.start for slot in self.slots), None]
        # The text before, between and after the slots
        self.fixed = tuple((line + b"\n")[start:end] for start, end in zip(starts, ends, strict=True))

    @functools.cached_property
    def shape(self) -> bytes:
        """The pattern of such a line, with its end."""
        patterns = [*(slot.pattern for slot in self.slots), b""]
        return b"".join(re2.escape(text) + after for text, after in zip(self.fixed, patterns, strict=True))

    def mark(self, others: Sequence["Kind"]) -> bytes:
        """Text that each of these lines holds, and lines of other kinds probably do not. It may be empty."""
        unlike = (other for other in others if (other.fixed, other.template) != (self.fixed, self.template))
        text = b"".join(other.line + b"\n" for other in unlike)
        own = (part for part in self.fixed if part not in text and (self.line + b"\n").count(part) == 1)
        return max(own, key=len, default=b"")


def end_of_run(kinds: Iterable[Kind], block: bytes, start: int) -> int:
    """Where the lines from `start` stop being of those kinds."""
    shapes = frozenset(kind.shape for kind in kinds)
    return int((_run_of_one if len(shapes) == 1 else _run_of_many)(shapes).match(block, start).end())


def _run(shapes: frozenset[bytes]) -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.longest_match = True
    options.log_errors = False
    regexp = re2.compile(rb"(?:%s)*" % b"|".join(sorted(shapes)), options)
    re2.purge()  # or its own cache would keep 128 automata
    return regexp


_run_of_one = functools.lru_cache(maxsize=32)(_run)
_run_of_many = functools.lru_cache(maxsize=4)(_run)  # these take up to a megabyte each
