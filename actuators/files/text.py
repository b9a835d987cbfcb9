"""Edits a file as plain text with \\n line ends, and gives back splices in the file's own bytes."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate, takewhile

from actuators.base import Refused
from actuators.files.splices import BYTES, Splice, changed_lines, diff
from actuators.process import run_filter
from plumbing.reading import text_and_codec

LINE = re.compile(r"[^\n]*\n|[^\n]+")


class Text:
    def __init__(self, data: bytes) -> None:
        self.raw, self.encoding = text_and_codec(data)
        self.plain = self.raw.replace("\r\n", "\n")
        self.size = len(data)

    def replace(self, find: str, replace: str) -> Iterator[Splice]:
        find, replace = find.replace("\r\n", "\n"), replace.replace("\r\n", "\n")
        if find not in self.plain:
            raise Refused("find matches nothing; it must be the file's exact text")
        same = _trimmed(0, find, replace)
        matches = re.finditer(re.escape(find), self.plain)
        return self.in_bytes(same._replace(at=match.start() + same.at) for match in matches)

    def sed(self, script: str) -> Iterator[Splice]:
        before = self.plain.encode()
        after = run_filter(["sed", "--sandbox", "-e", script], before)
        return self.in_bytes(differences(before, after))

    def in_bytes(self, edits: Iterable[Splice]) -> Iterator[Splice]:
        crlfs = [match.start() - count for count, match in enumerate(re.finditer("\r\n", self.raw))]
        newline = "\r\n" if 2 * len(crlfs) > self.raw.count("\n") else "\n"
        offset, done = self.size - len(self._spell(self.raw)), 0
        for at, old, new in edits:
            start, end = (index + bisect_left(crlfs, index) for index in (at, at + len(old)))
            offset += len(self._spell(self.raw[done:start]))
            done = start
            yield Splice(offset, self._spell(self.raw[start:end]), self._spell(new.replace("\n", newline)))

    def _spell(self, text: str) -> str:
        return text.encode(self.encoding).decode(BYTES)


def decode(data: bytes) -> str:
    """The text that `find` and `sed` see: no byte order mark, and \\n for CRLF."""
    return Text(data).plain


def unified(name: str, before: str, after: str) -> str:
    return f"--- a/{name}\n+++ b/{name}\n{diff(before.encode(), after.encode(), 2).decode()}"


def differences(before: bytes, after: bytes) -> Iterator[Splice]:
    old_lines, new_lines = LINE.findall(before.decode()), LINE.findall(after.decode())
    starts = list(accumulate(map(len, old_lines), initial=0))
    for old, new in changed_lines(before, after):
        if len(old) == len(new):  # line by line, so that each keeps its own ending
            yield from (
                _trimmed(starts[a], old_lines[a], new_lines[b]) for a, b in zip(old, new, strict=True)
            )
        else:
            gone, come = "".join(old_lines[old.start : old.stop]), "".join(new_lines[new.start : new.stop])
            yield _trimmed(starts[old.start], gone, come)


def _shared_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _trimmed(at: int, old: str, new: str) -> Splice:
    head = _shared_start(old, new)
    old, new = old[head:], new[head:]
    tail = _shared_start(old[::-1], new[::-1])
    return Splice(at + head, old[: len(old) - tail], new[: len(new) - tail])
