"""Shows how two versions of a service's file differ, without the secrets of either."""

import difflib
import re
from collections.abc import Callable
from typing import NamedTuple

from plumbing.reading import text_and_codec

MASK = "[masked]"
MOST_CHARS = 16_000
MOST_LINES = 2000  # that are compared one by one, as that takes quadratic time
_ASSIGNMENT = re.compile(
    r"(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)[ \t]*=(.*(?:\n(?![ \t]*(?:#|$|(?:export )?\w+=)).*)*)"
)

MaskFile = Callable[[str, str], str]


class Shown(NamedTuple):
    diff: str
    loses_secret: bool  # the first version holds one that the second does not
    gains_secret: bool


def compare(path: str, role: str, before: bytes, after: bytes, mask_file: MaskFile) -> Shown:
    texts = [text_and_codec(data)[0] for data in (before, after)]
    plain = [text.replace("\r\n", "\n") for text in texts]
    masked = [mask_file(path, text) for text in plain]
    old, new = (_hidden(text, shown) for text, shown in zip(plain, masked, strict=True))
    loses, gains = _lacks(plain[1], old - new), _lacks(plain[0], new - old)
    if role == "environment":
        lines = _variables(*plain)
    else:
        # A misspelt name no longer marks its value as a secret, but the other version still does.
        lines = _unified(*(_without(text, old | new) for text in masked))
        lines += ["\\ A value that is masked as a secret differs"] * (loses or gains)
    if ("\r\n" in texts[0]) != ("\r\n" in texts[1]):
        lines.append(f"\\ The line ends change to {'CRLF' if chr(13) in texts[1] else 'LF'}")
    diff = "\n".join(
        [f"--- a{path}", f"+++ b{path}", *(lines or ["\\ Only comments, spacing or encoding differ"]), ""]
    )
    if len(diff) > MOST_CHARS:
        diff = diff[: diff.rfind("\n", 0, MOST_CHARS) + 1] + "[cut]\n"
    return Shown(diff, loses, gains)


def _hidden(text: str, masked: str) -> set[str]:
    """What the masks stand for. Masking keeps the lines."""
    found = set()
    for line, shown in zip(text.split("\n"), masked.split("\n"), strict=False):
        if line == shown:
            continue
        first, *rest = shown.split(MASK)
        at = len(first)
        for number, part in enumerate(rest, 1):
            end = len(line) - len(part) if number == len(rest) else line.find(part, at + 1)
            found.add(line[at:end].strip("\"' ;"))
            at = end + len(part)
    return found - {""}


def _whole(secret: str) -> str:
    return rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])"


def _lacks(text: str, secrets: set[str]) -> bool:
    return not all(re.search(_whole(secret), text) for secret in secrets)


def _without(text: str, secrets: set[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= 4 and secret in text:
            text = re.sub(_whole(secret), MASK, text)
    return text


def variables_in(text: str) -> dict[str, str]:
    """Of an environment file."""
    return {name: value.strip().strip("\"'") for name, value in _ASSIGNMENT.findall(text)}


def _variables(before: str, after: str) -> list[str]:
    old, new = variables_in(before), variables_in(after)
    lines = []
    for name in old | new:
        if old.get(name) != new.get(name):
            lines += [f"{sign}{name}={MASK}" for sign, side in (("-", old), ("+", new)) if name in side]
    return lines


def _unified(before: str, after: str) -> list[str]:
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    same = next((at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), 0)
    if min(len(old), len(new)) - same > MOST_LINES and len(set(old) ^ set(new)) > MOST_LINES // 4:
        return [f"\\ Too many lines differ to show, from line {same + 1} on"]
    return list(difflib.unified_diff(old, new, n=2, lineterm=""))[2:]
