"""Reads nginx's config with its includes, and never runs nginx. It makes the best of a broken one."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import NamedTuple

from machine.known.reading import names_in, read

MOST_FILES = 2000
DEEPEST = 30  # blocks and includes within each other
_TOKEN = re.compile(
    r"""\#[^\n]*|(?P<mark>[;{}])|(?P<quote>["'])(?P<quoted>(?:\\.|(?!(?P=quote)).)*+)(?P=quote)"""
    r"""|(?P<word>(?:\$\{|\\.|[^\s;{])++)""",
    re.S,
)


class Directive(NamedTuple):
    name: str
    arguments: list[str]
    block: list["Directive"]
    place: str  # "FILE:LINE"

    def all(self, name: str) -> list["Directive"]:
        return [each for each in self.block if each.name == name]

    def words(self, name: str) -> list[str]:
        """The arguments of all directives of that name."""
        return [word for each in self.all(name) for word in each.arguments]

    def within(self) -> Iterator["Directive"]:
        """At every depth."""
        for each in self.block:
            yield each
            yield from each.within()


def read_config(path: str) -> Directive:
    """A file that cannot be read counts as empty."""
    return Directive("main", [], _Reader(PurePath(path).parent).file(path, 0), path)


class _Reader:
    def __init__(self, folder: PurePath) -> None:
        self._folder, self._files = folder, 0
        self._open: set[str] = set()

    def file(self, path: str, depth: int) -> list[Directive]:
        self._files += 1
        if self._files > MOST_FILES or path in self._open:
            return []
        self._open.add(path)
        found = []
        with suppress(OSError, ValueError):
            found = self._block(_tokens(os.fsdecode(read(path))), path, depth)
        self._open.remove(path)
        return found

    def _block(self, tokens: Iterator[tuple[str, str, int]], path: str, depth: int) -> list[Directive]:
        found: list[Directive] = []
        words: list[str] = []
        for mark, word, line in tokens if depth < DEEPEST else ():
            if not mark:
                words.append(word)
                continue
            if mark == "}":
                break
            block = self._block(tokens, path, depth + 1) if mark == "{" else []
            if words[:1] == ["include"] and words[1:]:
                for included in _matches(self._folder / words[1]):
                    found += self.file(included, depth + 1)
            elif words:
                found.append(Directive(words[0], words[1:], block, f"{path}:{line}"))
            words = []
        return found


def _tokens(text: str) -> Iterator[tuple[str, str, int]]:
    """A mark or a word, and its line."""
    line, at = 1, 0
    for token in _TOKEN.finditer(text):
        line, at = line + text.count("\n", at, token.start()), token.start()
        if token.lastgroup:
            yield token["mark"] or "", token["word"] or token["quoted"] or "", line


def _matches(pattern: PurePath) -> list[str]:
    """As `glob`, but it enters no mount that may hang."""
    found = [pattern.anchor]
    for part in pattern.parts[1:]:
        found = [
            str(PurePath(folder, name))
            for folder in found[:MOST_FILES]
            for name in (_names(folder, part) if glob.has_magic(part) else [part])
        ]
    return found


def _names(folder: str, pattern: str) -> list[str]:
    return [name for name in names_in(folder, MOST_FILES) if name[0] != "." and fnmatchcase(name, pattern)]
