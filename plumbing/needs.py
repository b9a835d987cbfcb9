"""How a sensor or an action says what it needs of the machine.

`guardian service` writes a unit that allows it, `guardian doctor` tries it, and the gate learns from it
which files a command may run.
"""

from collections.abc import Mapping, Sequence
from enum import Flag, auto
from pathlib import Path

from msgspec import Struct


class Access(Flag):
    """What a unit's sandbox takes away unless a part asks for it."""

    NONE = 0
    SEE_PROCESSES = auto()  # those of other accounts
    SHARE_FILES = auto()  # with other accounts and groups, as in a repository
    KEEP_OWNERS = auto()  # of the files that it replaces
    GPU = auto()
    GUARD_HOST = auto()  # to see every service, mount and disk, and to mend them


class Command(Struct, frozen=True):
    argv: tuple[str, ...]
    folder: Path | None = None  # where it runs, if not in the config's
    env: Mapping[str, str] = {}
    blanks: Mapping[str, Sequence[object]] = {}  # the values that each {name} in `argv` may take
    # It only checks the files in this folder, so it is safe to try. {path} may be any of them.
    checks: Path | None = None


class Push(Struct, frozen=True):
    repository: Path
    remote: str


class Needs(Struct, frozen=True, kw_only=True):
    commands: Sequence[Command] = ()
    pushes: Sequence[Push] = ()
    writes: Sequence[Path] = ()  # folders
    commits_in: Sequence[Path] = ()  # folders of git repositories, which it also writes
    reads: Sequence[Path] = ()  # beyond the paths in its settings
    groups: Sequence[str] = ()  # that the service's account must be in
    access: Access = Access.NONE
    # By a reading's name after the sensor's own. It is granted only if a rule watches that reading.
    access_if_watched: Mapping[str, Access] = {}

    def written_folders(self) -> list[Path]:
        """With the `.git` that may lie above one. It looks at the disk, as `needs` itself must not."""
        folders = [*self.writes, *self.commits_in]
        for root in self.commits_in:
            above = (folder / ".git" for folder in (root, *root.parents))
            folders += [folder for folder in above if folder.exists()][:1]
        return list(dict.fromkeys(folders))
