"""The scripts that the config has Guardian run. Whoever edits one can run anything, or fake a check."""

import glob
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from actuators.tree import is_within
from guardian.config import Config

_SUFFIXES = {".sh", ".bash", ".py", ".pl", ".rb", ".js", ".mjs", ".ts", ".php", ".lua", ".awk"}
_INTERPRETER = re.compile(r"(?:.*/)?(?:(?:ba|da|k|z)?sh|source|python[\d.]*|perl|ruby|node|php)")
_WORD = re.compile(r"""[^\s;&|()<>'"`]+""")  # of a line for `sh -c`
_BLANK = re.compile(r"\{\w+\}")


def first_run(config: Config, paths: list[Path]) -> Path | None:
    """The first of these files that a command names, and as a program rather than as data."""
    programs = [
        file
        for argv, folder in config.commands()
        for before, word in _words(argv)
        for file in _files(word, folder)
        if _INTERPRETER.fullmatch(before) or _is_script(file)
    ]
    return next((path for path in paths if programs and is_within(path, programs)), None)


def _words(argv: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each word that is no option, after the one before it."""
    for words in argv, _WORD.findall(" ".join(argv)):
        yield from itertools.pairwise(["", *(word for word in words if not word.startswith("-"))])


def _files(word: str, folder: Path) -> list[Path]:
    if "{path}" in word:  # a check's name for the very file that is patched
        return []
    pattern = _BLANK.sub("*", glob.escape(word))
    found = [folder / name for name in glob.glob(pattern, root_dir=folder)]  # noqa: PTH207
    return [Path(each) for each in (*found, shutil.which(word)) if each and os.path.isfile(each)]  # noqa: PTH113


def _is_script(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        if file.read(2) == b"#!":
            return True
    return path.suffix.lower() in _SUFFIXES
