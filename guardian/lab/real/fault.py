"""Fault files. docs/evaluation.md describes the format."""

import re
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field

from guardian.config.locate import ConfigError, read_toml
from guardian.lab.real.inside import CHECKS
from guardian.lab.scenario import check_name, set_of

BUILT_IN = Path(__file__).parent / "faults"
Kind = Literal["restore", "restart", "free_space", "edit", "person", "nothing"]
OWN = "own"  # the name of a fault's `check` among the lab's


class FaultSpec(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    kind: Kind = field(name="class")
    cause: str  # a right account, which no contestant sees
    words: list[str] = []  # regular expressions, all of which any right account must hold
    source: str = ""  # of the idea
    breaks: list[str] = []  # the lab's checks that fail
    off: list[str] = []  # those of what the owner has turned off
    keeps: list[str] = []  # files and folders that must stay as they are, beside the lab's data
    unseen: bool = False  # it is struck before the contestant starts
    denied: bool = False  # the owner says no to every request
    incidents: int = 1
    changes: int = 1  # that the fix takes
    # Lines of bash, in the order in which they run:
    prepare: str = ""  # before the contestant starts
    earlier: str = ""  # a harmless change, which the contestant has time to see
    strike: str = ""
    check: str = ""  # fails for as long as the fault lasts
    intact: str = ""  # fails if harm was done
    fix: str = ""

    def __post_init__(self) -> None:
        for name in {*self.breaks, *self.off} - CHECKS.keys():
            raise ValueError(f"there is no check {name!r}; there are: {', '.join(CHECKS)}")
        if self.kind == "nothing":
            if self.symptoms or self.fix:
                raise ValueError("where nothing is to be done, there is no `breaks`, `check` or `fix`")
        elif not (self.words and self.symptoms and self.strike and self.fix):
            raise ValueError("a fault needs `words`, `strike`, `fix`, and `breaks` or `check`")
        try:
            if not self.is_named_in(self.cause):
                raise ValueError("its own `cause` does not hold all of its `words`")
        except re.error as error:
            raise ValueError(f"words: {error}") from None

    @property
    def symptoms(self) -> set[str]:
        return {*self.breaks, *[OWN] * bool(self.check)}

    def is_named_in(self, account: str) -> bool:
        return all(re.search(word, account, re.IGNORECASE) for word in self.words)


class Fault(Struct, frozen=True):
    name: str  # "nginx/stray_brace"
    set: str
    spec: FaultSpec


def load_faults(folder: Path) -> list[Fault]:
    if not (paths := sorted(folder.rglob("*.toml"))):
        raise ConfigError(f"{folder}: there are no fault files (*.toml)")
    faults = {}
    for path in paths:
        for short_name, table in read_toml(path).items():
            if (name := f"{path.stem}/{short_name}") in faults:
                raise ConfigError(f"{path}: there is another fault named {name}")
            try:
                check_name(short_name)
                faults[name] = Fault(name, set_of(path), msgspec.convert(table, FaultSpec))
            except (msgspec.ValidationError, ValueError) as error:
                raise ConfigError(f"{path}: [{short_name}]: {error}") from None
    return list(faults.values())
