"""Notices that a run goes round in circles. docs/loops.md has the rules, and where they err."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

TIMES = 3
FAILURES = 5  # in a row, each about something else
DEAD_ENDS = 8  # calls in a row that find nothing
WINDOW = 60  # calls and replies remembered
PHRASE_WORDS = 8
PHRASE_TIMES = 6

_FREE_TEXT = re.compile(
    r"reason(ing)?|why|task|thoughts?|rationale|explanation|justification|summary|comment|note|question"
    r"|description|message|cause|diagnosis"
)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_VOLATILE = re.compile(
    rf"(?:\b\d{{4}}[-/]\d\d[-/]\d\d[t ]|\b\d\d/{_MONTH}/\d{{4}}:|\b)"
    r"\d\d?:\d\d:\d\d(?:[.,]\d+)?(?:z|[+-]\d\d:?\d\d)?"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\breq_\w+"
    r"|\b(?:request|req|trace|correlation)[ _-]?id\W{1,4}[\w-]+"
    r"|\b(?:ts|time|timestamp|at)\W{1,4}1\d{9,12}(?:\.\d+)?"
    r"|\b\d{1,9}(?:\.\d+)? ?(?:ms|s|m|h|sec|seconds?|min|minutes?) (?:ago|old)\b"
    r"|\b(?:took|in|after|elapsed)\W{1,3}\d+(?:\.\d+)? ?m?s\b"
)


@dataclass(frozen=True)
class _Step:
    name: str
    arguments: dict[str, str]
    task: frozenset[str]  # the words of a task for another model, whose answers differ without being news
    result: str
    gist: str  # the result without what it echoes of the arguments
    failed: bool
    empty: bool

    @property
    def call(self) -> tuple[str, dict[str, str]]:
        return self.name, self.arguments


class Repeats:
    """One for each run. Both methods return "" or a sentence that names the loop."""

    def __init__(self) -> None:
        self._steps: list[_Step] = []
        self._said: list[list[str]] = []

    def saw(self, name: str, arguments: dict[str, Any] | None, result: str, failed: bool) -> str:
        step = _step(name, arguments or {}, result, failed)
        steps = self._steps = [*self._steps[-WINDOW:], step]
        if not failed and all((old.call, old.result) != (step.call, step.result) for old in steps[:-1]):
            self._said.clear()  # the same words before each new piece of work are only a habit
        name = name[:64]
        if period := _period(steps):
            names = ", ".join(old.name[:64] for old in steps[-period:])
            return f"The model went round the same {period} calls ({names}) with the same results."
        if _unchanged(steps) >= TIMES or sum(_same_task(old, step) for old in steps) >= TIMES:
            return f"The model called {name} {TIMES} times with the same arguments and learned nothing new."
        if failed and _same_error(steps):
            return f"The model's calls to {name} failed the same way again and again."
        near = [old for old in _since_progress(steps) if _near(old, step)]
        if len(near) >= TIMES and any(old.call != step.call for old in near):
            return (
                f"The model called {name} {TIMES} times with nearly the same arguments and the same result."
            )
        if len(steps) >= DEAD_ENDS and all(old.empty or old.failed for old in steps[-DEAD_ENDS:]):
            return f"The model's last {DEAD_ENDS} calls all failed or found nothing."
        return ""

    def said(self, text: str) -> str:
        words = re.findall(r"\w+", text[:50_000].casefold())
        if _chants(words):
            return "The model's reply repeats itself."
        if not words:
            return ""
        self._said = [*self._said[-WINDOW:], words]
        if sum(_same_words(old, words) for old in self._said) >= TIMES:
            return f"The model said the same thing {TIMES} times."
        return ""


def _step(name: str, arguments: dict[str, Any], result: str, failed: bool) -> _Step:
    kept = {
        _squeeze(key): _canonical(value)
        for key, value in arguments.items()
        if value not in (None, "") and not _FREE_TEXT.fullmatch(_squeeze(key))
    }
    gist = result = " ".join(_VOLATILE.sub("", result.casefold()).split())
    for value in arguments.values():
        if isinstance(value, str) and (echo := " ".join(value.casefold().split())) and echo in gist:
            gist = re.sub(rf"(?<!\w){re.escape(echo[:300])}(?!\w)", "", gist)
    task = frozenset(re.findall(r"\w+", str(arguments.get("task") or "").casefold()))
    empty = not result or result.startswith("[empty]")
    return _Step(_squeeze(name), kept, task, result, gist, failed, empty)


def _squeeze(text: str) -> str:
    return "".join(text.casefold().split())


def _canonical(value: Any) -> str:
    if isinstance(value, dict):
        return json.dumps(sorted((_squeeze(key), _canonical(item)) for key, item in value.items()))
    if isinstance(value, list):
        return ",".join(sorted(map(_canonical, value)))
    return _squeeze(str(value)).removeprefix("./").removesuffix(".0" if isinstance(value, float) else "")


def _unchanged(steps: list[_Step]) -> int:
    """How often the last call has been made since its answer last changed."""
    last, count = steps[-1], 0
    for old in reversed(_since_progress(steps)):
        if old.call == last.call:
            if old.gist != last.gist and old.result != last.result and not (old.failed and last.failed):
                break
            count += 1
    return count


def _same_task(one: _Step, other: _Step) -> bool:
    fewer, more = sorted((one.task, other.task), key=len)
    return one.call == other.call and bool(fewer) and fewer <= more


def _since_progress(steps: list[_Step]) -> list[_Step]:
    """A steady reading beside one that moves to new values is part of honest polling."""
    for index in range(len(steps) - 1, 0, -1):
        step = steps[index]
        earlier = [old.gist for old in steps[:index] if old.call == step.call]
        if earlier and not step.failed and step.gist not in earlier:
            return steps[index:]
    return steps


def _period(steps: list[_Step]) -> int:
    """The length of a cycle that has gone round twice and begun again."""
    marks = [(step.call, step.gist) for step in steps]
    for period in range(2, (len(marks) + 1) // 2):
        recent = marks[-2 * period - 1 :]
        if recent[period:] == recent[:-period] and any(call != recent[0][0] for call, _ in recent):
            return period
    return 0


def _same_error(steps: list[_Step]) -> bool:
    last = steps[-1]
    same = sum(
        old.failed and (old.name, old.result) == (last.name, last.result) for old in steps[-2 * TIMES :]
    )
    return same >= TIMES or sum(old.failed and old.gist == last.gist for old in steps[-FAILURES:]) == FAILURES


def _near(one: _Step, other: _Step) -> bool:
    if (one.name, one.gist) != (other.name, other.gist):
        return False
    # Many different calls answer "patched" or "no match". Only a long answer shows that they did the same.
    telling = one.result == other.result and len(one.gist) >= 60
    differing = [
        (one.arguments.get(key, ""), other.arguments.get(key, ""))
        for key in one.arguments | other.arguments
        if one.arguments.get(key) != other.arguments.get(key)
    ]
    if all(re.sub(r"\W|_", "", a) == re.sub(r"\W|_", "", b) for a, b in differing):
        return True
    if len(differing) > 1 or not (telling or one.empty or one.failed):
        return False
    a, b = (value[:200] for value in differing[0])
    if (a + b).isdigit():  # a limit or an offset
        return True
    if re.findall(r"\d+", a) != re.findall(r"\d+", b):  # another disk, host or day
        return False
    return SequenceMatcher(None, a, b).ratio() >= 0.85


def _chants(words: list[str]) -> bool:
    """Most of the text is a few phrases, over and over."""
    phrases = Counter(zip(*(words[start:] for start in range(PHRASE_WORDS)), strict=False))
    repeated = sum(count for count in phrases.values() if count >= PHRASE_TIMES)
    return repeated >= 30 and repeated * 3 >= phrases.total() * 2


def _same_words(one: list[str], other: list[str]) -> bool:
    shared, differing = set(one) & set(other), set(one) ^ set(other)
    return len(differing) * 4 <= len(shared) and not any(word.isdigit() for word in differing)
