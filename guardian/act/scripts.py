"""The scripts that the config's commands name. Whoever edits one can run anything, or fake a check.

They are known by name alone, since a command may reach one through `cd`, `~`, a variable or its own PATH.
"""

import itertools
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from actuators.declared import PLACEHOLDER, fill
from guardian.config import Config

_SUFFIXES = {".sh", ".bash", ".py", ".pl", ".rb", ".js", ".mjs", ".ts", ".php", ".lua", ".awk"}
_INTERPRETER = re.compile(r"(?:.*/)?(?:(?:ba|da|k|z)?sh|source|python[\d.]*|perl|ruby|node|php)")
_WORD = re.compile(r"""[^\s;&|()<>'"`=]+""")  # of a line for `sh -c`, or of an option with its value


def objection(config: Config, action: str, paths: Sequence[Path]) -> str:
    """Why a patch of these files needs a person, if it does."""
    if _runs_the_draft(config.actions[action].settings.check):
        return f"the check of {action} runs the edited file"
    named = set(_named(config))
    for path in paths:
        own = path.name.casefold()
        uses = {is_run for name, is_run in named if own == name or fnmatchcase(own, name)}
        if any(uses) or (uses and _is_script(path)):
            return f"{path.name} is a script that a command in the config names"
    return ""


def _readings(argv: Sequence[str]) -> tuple[Sequence[str], ...]:
    """As it is, for names with spaces; and split up, for a shell's line."""
    return list(itertools.takewhile(lambda word: word != "-c", argv)), _WORD.findall(" ".join(argv))


def _runs_the_draft(check: Sequence[str]) -> bool:
    """Options count here, so that `sh -n {path}` only reads it."""
    pairs = (pair for words in _readings(check) for pair in itertools.pairwise(["sh", *words]))
    return any(word == "{path}" and _INTERPRETER.fullmatch(before) for before, word in pairs)


def _named(config: Config) -> Iterator[tuple[str, bool]]:
    """Each file name or glob in a command, and whether an interpreter is given it."""
    for table, argv in config.commands():
        folder = getattr(table, "cwd", None) or config.folder
        for words in _readings(argv):
            operands = ["", *(word for word in words if not word.startswith("-"))]
            for before, template in itertools.pairwise(operands):
                for word in _spellings(template, getattr(table, "parameters", {})):
                    for each in word, os.path.realpath(shutil.which(word) or folder / word):
                        yield Path(each).name.casefold(), bool(_INTERPRETER.fullmatch(before))


def _spellings(word: str, parameters: dict[str, Sequence[object]]) -> Iterator[str]:
    blanks = sorted(parameters.keys() & PLACEHOLDER.findall(word))
    for values in itertools.product(*(parameters[name] for name in blanks)):
        yield fill(word, dict(zip(blanks, values, strict=True)))


def _is_script(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        if file.read(2) == b"#!":
            return True
    return path.suffix.lower() in _SUFFIXES
