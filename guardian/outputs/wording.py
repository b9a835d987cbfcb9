"""What every message says of an incident: what broke, why Guardian thinks so, and what to do."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from guardian.config.tables import Config
from guardian.outputs.page import link
from plumbing.terminal_text import plain
from state.records import Case
from state.store import Store

MOST_GROUNDS, MOST_AFFECTED = 4, 5
_SYMPTOMS = "SELECT body FROM cases WHERE live AND json_extract(CAST(body AS TEXT), '$.joined_to') = ?"


class Account(NamedTuple):
    title: str
    cause: str
    grounds: tuple[str, ...]
    advice: str
    affected: tuple[str, ...]  # what fails because of it

    def lines(self, detail: int) -> Iterator[str]:
        """`detail` is about how many characters each part may take."""
        if self.title:
            yield line(self.title, min(detail, 300))
        if self.cause:
            yield f"Cause: {line(self.cause, min(detail, 400) + 80)}"
        yield from (
            f"  | {line(each, detail // 4 + 80)}"
            for each in self.grounds[: min(1 + detail // 200, MOST_GROUNDS)]
        )
        if self.advice:
            yield f"What to do: {line(self.advice, min(detail, 400) + 80)}"
        if self.affected:
            more = f" and {len(self.affected) - MOST_AFFECTED} more" * (len(self.affected) > MOST_AFFECTED)
            yield f"Also failing because of it: {line(', '.join(self.affected[:MOST_AFFECTED]), 200)}{more}"


def account(store: Store, case: Case, shows_a_diff: bool = False) -> Account:
    title = case.title if case.subject else f"{case.rule}: {case.title}".removeprefix(": ")
    quoted = [line for ground in store.mask(case.grounds) for line in _telling_lines(ground, shows_a_diff)]
    grounds = [each for each in quoted or case.evidence if each not in case.title]
    affected = [each.key or each.rule for each in store.load(Case, _SYMPTOMS, case.id)]
    title, cause, grounds, advice, affected = map(
        store.mask, (title, case.cause, grounds, case.advice, affected)
    )
    return Account(title, cause, tuple(grounds), advice, tuple(affected))


def _telling_lines(ground: str, shows_a_diff: bool) -> list[str]:
    """Of a diff, only what changed; and nothing, if the message has the way back in full."""
    lines = ground.splitlines()
    if not ground.startswith("--- "):
        return lines
    return [] if shows_a_diff else [each for each in lines[2:] if each.startswith(("+", "-"))]


def reason_for(reason: str, case: Case | None) -> str:
    """A change's reason, without the problem with which it begins."""
    return reason.removeprefix(f"{(case.cause or case.title).rstrip('.')}; ") if case else reason


def name_of(case: Case) -> str:
    """For a title, which services do not escape: so a discovered name only if it is a plain one."""
    return case.key if case.subject and re.fullmatch(r"[\w./:-]{1,60}", case.key, re.A) else case.rule


def link_to(config: Config, incident: str) -> str:
    return link(config, f"/incident/{incident}") if config.file.web else ""


def diff_lines(diff: str, change: str, most: int) -> Iterator[str]:
    if diff := plain(diff).rstrip():
        yield diff[:most]
        if len(diff) > most:
            yield f"[the diff is cut; all of it: guardian explain {change}]"


def line(text: str, most: int) -> str:
    """On one line, so that a log's text cannot pass for a line of ours. The end often says what to do."""
    text = plain(" ".join(text.split()))
    return text if len(text) <= most else f"{text[: most * 2 // 3]} … {text[-(most // 3) :]}"
