"""Who says that a file is a log: logrotate, or a service in its unit, its config or its script."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from machine import units
from machine.known.accounts import uid_of
from machine.known.files import COPIED, files_of
from machine.known.reading import controllers, names_in, read, real
from machine.space.holders import Holder
from machine.space.mounts import is_under

LOGROTATE = "/etc/logrotate.conf", "/etc/logrotate.d"
SEARCH_FOR = 3.0  # seconds, among services that do not hold the file open
_CONTAINER_LOG = re.compile(r"/containers/[0-9a-f]{64}/[0-9a-f]{64}-json\.log$|/userdata/ctr\.log$")
_SCRIPTS = re.compile(
    r"^\s*(?:(?:pre|post)rotate|(?:first|last)action|preremove)\b.*?^\s*endscript", re.M | re.S
)
# What stands before the path in `error_log PATH`, `--log-file=PATH`, `log_dest file PATH` and the like.
_LOG_KEY = re.compile(
    r"(?i)((?<![a-z/.])(error|access|debug|custom)?log(s|file|path|dest|ging)?(?![a-z])[\w.-]*(\s+file)?"
    r"|standarderror=\w+|2>>?)[\s=:\"']*$"
)


class Naming(NamedTuple):
    by: str  # "logrotate", or a service
    how: str  # a clause: "logrotate names it"
    as_log: bool  # or else the service only names the file, and its content must tell


def naming(path: str, owner: int, holders: Sequence[Holder]) -> Naming | None:
    """Only root's word counts, or that of the file's owner, so nobody can have another's file trimmed."""
    if any(_matches(path, pattern) for pattern in _rotated()):
        return Naming("logrotate", "logrotate names it", True)
    subjects = {subject: None for each in holders if each.writes and (subject := units.subject_of(each.pid))}
    for each in holders:
        if each.writes and each.program in ("dockerd", "conmon") and _CONTAINER_LOG.search(path):
            return Naming(each.name, "it is a container's log", True)
    found: list[Naming] = []
    for unit in _suspects(list(subjects), owner):
        if uid_of(unit.manager) in (0, owner):
            found += _namings(unit, path, owner, holders)
        if found:
            break
    return max(found, key=lambda each: each.as_log, default=None)


def users_of(folder: str, owner: int) -> str:
    """A service that names a folder, and so may be the one that fills it; empty if none does."""
    for unit in _suspects([], owner):
        if is_under(folder, unit.folders) or any(folder in text for _, text in _texts(unit, owner)):
            return unit.name
    return ""


def _suspects(subjects: list[str], owner: int) -> Iterator[units.Unit]:
    """Those that hold it. A service may also open it anew for each line, or have died of the full disk."""
    deadline = time.monotonic() + SEARCH_FOR
    with suppress(OSError):  # there may be no systemd
        if subjects:
            yield from map(units.unit, subjects)
            return
        own = [each for each in units.units(["service"]) if uid_of(each.account) == owner]
        for unit in sorted(own, key=lambda each: each.active_state == "inactive"):
            is_the_systems = not owner and unit.unit_file.startswith(("/lib/", "/usr/lib/"))
            if time.monotonic() < deadline and not is_the_systems:
                yield unit


def _namings(unit: units.Unit, path: str, owner: int, holders: Sequence[Holder]) -> Iterator[Naming]:
    name = unit.subject.removeprefix("unit:")
    if outputs := {each.fd for each in holders if each.writes} & {1, 2}:
        yield Naming(name, f"it takes the output of {name}", outputs == {2} or path.endswith(".log"))
    if is_under(path, ["/var/log"]) and (holders or is_under(path, unit.folders)):
        yield Naming(name, f"{name} keeps it under /var/log", True)
    spellings = [path, *[os.path.relpath(path, unit.working_folder)] * unit.working_folder.startswith("/")]
    named = re.compile(rf"(?<![\w/.-])(\./)?({'|'.join(map(re.escape, spellings))})(?![\w/.-])")
    for where, text in _texts(unit, owner):
        for line in text.splitlines():
            if not line.lstrip().startswith(("#", ";", "//")) and (found := named.search(line)):
                as_log = bool(_LOG_KEY.search(line[: found.start()][-200:]))
                yield Naming(name, f"{where} names it" + " as a log" * as_log, as_log)


def _texts(unit: units.Unit, owner: int) -> Iterator[tuple[str, str]]:
    yield unit.name, "\n".join([*(" ".join(each.argv) for each in unit.commands), *unit.environment])
    with suppress(OSError):
        for file in files_of(unit.subject):
            with suppress(OSError):
                if file.role in COPIED and controllers(file.path) <= {owner}:
                    yield file.path, os.fsdecode(read(file.path))


def _rotated() -> Iterator[str]:
    """The paths and globs in logrotate's config. Those in its scripts and options are no logs."""
    main, folder = LOGROTATE
    for file in main, *(f"{folder}/{name}" for name in names_in(folder)):
        with suppress(OSError):
            if controllers(file) <= {os.geteuid()}:
                text = _SCRIPTS.sub("", os.fsdecode(read(file)))
                for line in re.findall(r"""^\s*(["']?/[^{\n]*)""", text, re.M):
                    yield from ("".join(words) for words in re.findall(r""""(.+?)"|'(.+?)'|(\S+)""", line))


def _matches(path: str, pattern: str) -> bool:
    """As a shell would, where * stops at a slash."""
    fixed = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
    if not fnmatchcase(Path(path).name, Path(pattern).name):
        return False
    parts, globs = Path(path).parts, Path(real(fixed or "/") + pattern.removeprefix(fixed)).parts
    return len(parts) == len(globs) and all(map(fnmatchcase, parts, globs))
