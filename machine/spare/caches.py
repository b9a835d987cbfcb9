"""The systemd journal and the package caches: folders whose older files nobody needs."""

import os
import re
import stat
from collections.abc import Iterator
from typing import NamedTuple

from machine.known.reading import names_in, real, status_of
from machine.space.survey import size_of

JOURNALS = "/var/log/journal", "/run/log/journal"
PACKAGES = (
    *("/var/cache/apt/archives", "/var/cache/pacman/pkg", "/var/cache/apk", "/var/cache/zypp/packages"),
    *("/var/cache/dnf", "/var/cache/libdnf5", "/var/cache/yum"),
)
MOST_FILES, MOST_DEPTH = 50_000, 4
JOURNAL_SHARE, JOURNAL_AT_MOST = 0.05, 512 << 20  # of its disk, and in bytes, that a vacuum keeps
_PACKAGE = re.compile(r"\.(deb|rpm|apk|pkg\.tar\.\w+(\.sig)?)$")


class Cache(NamedTuple):
    folder: str  # without links
    is_journal: bool

    @property
    def title(self) -> str:
        return f"the {'journal' if self.is_journal else 'package cache'} in {self.folder}"

    @property
    def kept(self) -> int:
        """In bytes."""
        space = os.statvfs(self.folder)
        return self.is_journal * min(int(space.f_blocks * space.f_frsize * JOURNAL_SHARE), JOURNAL_AT_MOST)

    def spare(self) -> dict[str, int]:
        """The files that may go, the oldest first, and the size of each."""
        files = sorted(_files(self.folder, MOST_DEPTH), key=lambda each: each[1].st_mtime)
        if not self.is_journal:
            return {path: size_of(status) for path, status in files if _PACKAGE.search(path)}
        spare, excess = {}, sum(size_of(status) for _, status in files) - self.kept
        for path, status in files:
            # Only an archived file has @ in its name, and journald never writes to one again.
            if excess > 0 and re.search(r"@[0-9a-f-]+\.journal~?$", path):
                spare[path] = size_of(status)
                excess -= size_of(status)
        return spare


def caches() -> list[Cache]:
    return [Cache(real(folder), folder in JOURNALS) for folder in (*JOURNALS, *PACKAGES)]


def _files(folder: str, depth: int) -> Iterator[tuple[str, os.stat_result]]:
    for path in (f"{folder}/{name}" for name in names_in(folder, MOST_FILES)):
        if (status := status_of(path)) and stat.S_ISREG(status.st_mode):
            yield path, status
        elif status and stat.S_ISDIR(status.st_mode) and depth:
            yield from _files(path, depth - 1)
