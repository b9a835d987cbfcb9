"""How the terminal, the web page and notifications write an amount or a long text."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from plumbing.words import span
from state.events import Event
from state.history import DAY
from state.ledger import NANO, dollars


def money(usd: float) -> str:
    return dollars(round(usd * NANO))


def one_line(text: str, most: int = 160) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else text[: most - 1] + "…"


@lru_cache(4096)
def natural(name: str) -> str:
    """A key to sort by, so that room2 comes before room10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold())


def lasting(seconds: float) -> str:
    return f"{seconds / DAY:.0f} days" if seconds >= 2 * DAY else span(seconds)


def dry_runs(seconds_left: dict[str, float]) -> str:
    """Such as "fan, restart: a dry run for 47h more; patch: a dry run for 2h more"."""
    by_span: dict[str, list[str]] = {}
    for action, left in seconds_left.items():
        by_span.setdefault(span(left), []).append(action)
    return "; ".join(f"{', '.join(actions)}: a dry run for {left} more" for left, actions in by_span.items())


def said(event: Event) -> str:
    """An event's text. A model's verdict comes as JSON, and is put into words."""
    text: str = event.get("text", "")
    if event["kind"] == "thought" and (found := re.fullmatch(r"\s*(?:```\w*)?\s*(\{.*\})[\s`]*", text, re.S)):
        with suppress(ValueError, RecursionError):
            return in_words(json.loads(found[1]))
    return "" if text == "(no words)" else text


def in_words(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name.replace('_', ' ')}: {in_words(each)}" for name, each in value.items())
    return ", ".join(map(in_words, value)) if isinstance(value, list) else str(value)


def diff_rows(diff: str) -> Iterator[tuple[str, str]]:
    """Each line with its kind. Only a hunk's length tells a file's header from a removed "-- comment"."""
    old = new = 0
    for line in diff.removesuffix("\n").split("\n") if diff else ():
        if hunk := re.match(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@", line):
            kind, old, new = "hunk", int(hunk[1] or 1), int(hunk[2] or 1)
        elif max(old, new) <= 0 and line.startswith(("--- ", "+++ ", "diff ", "index ")):
            kind = "header"
        else:
            kind = {"+": "added", "-": "removed", "\\": "header"}.get(line[:1], "")
            old, new = old - (kind in ("", "removed")), new - (kind in ("", "added"))
        yield kind, line.removesuffix("\r")
