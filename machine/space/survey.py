"""What fills a mount, by bytes and by inodes, as far as a short walk can tell."""

import heapq
import os
import stat
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from machine.space.holders import DELETED, Held, Holder, held_on, identity
from machine.space.mounts import Mount

HOLDERS_FOR, WALK_FOR, GROWTH_OVER = 0.5, 0.7, 0.25  # seconds
WALK_AT_MOST = 8.0  # seconds, while it has yet to find what it looks for
MOST_ENTRIES = 500_000
MOST_FILES = 12
FRESH_FOR = 300  # seconds since its last write, in which a file counts as being written
# On a large disk the walk ends early, so it starts where space usually goes, and ends with the programs.
FIRST = (
    "/var/log",
    "/var/cache",
    "/tmp",
    "/var/tmp",
    "/var/spool",
    "/var/backups",
    "/var/lib/docker/containers",
)
LAST = "/usr", "/etc", "/snap", "/nix"


def size_of(status: os.stat_result) -> int:
    """On the disk, where a sparse file is smaller than it looks."""
    return status.st_blocks * 512


class File(NamedTuple):
    path: str  # with the kernel's mark if it is deleted
    status: os.stat_result
    holders: Sequence[Holder] = ()
    growth: float = 0  # bytes a second

    @property
    def size(self) -> int:
        return size_of(self.status)

    @property
    def is_deleted(self) -> bool:
        return not self.status.st_nlink

    @property
    def is_being_written(self) -> bool:
        return self.growth > 0 or self.status.st_mtime > time.time() - FRESH_FOR


class Survey:
    def __init__(self, mount: Mount, table: Sequence[Mount], sought: float) -> None:
        """It walks on past its usual time until it has accounted for `sought` bytes."""
        began = time.monotonic()
        self.point = mount.point
        self.bytes: Counter[str] = Counter()  # by folder, with all that lies below it
        self.entries: Counter[str] = Counter()
        self.samples: dict[str, File] = {}  # one file of each folder
        self._large: list[tuple[int, str, os.stat_result]] = []
        self._fresh: list[tuple[int, str, os.stat_result]] = []
        self._linked: set[tuple[int, int]] = set()
        held, _ = held_on(mount, HOLDERS_FOR)
        in_use = _in_use(held)
        self._open_bytes = sum(each.size for each in in_use.values())
        self._walked_bytes = sum(each.size for each in in_use.values() if each.is_deleted)
        self.is_whole = self._walk({each.point for each in table} - {mount.point}, sought)
        found = {identity(status): File(path, status) for _, path, status in (*self._large, *self._fresh)}
        found = in_use | found
        self._add_up()
        time.sleep(GROWTH_OVER)
        files = [_with_growth(each, held.get(key, ()), began) for key, each in found.items()]
        self.files = sorted(files, key=lambda each: -each.size)  # the large, the growing and the deleted

    @property
    def accounted(self) -> int:
        """In bytes."""
        return max(self._open_bytes, self._walked_bytes)

    def heaviest(self, weights: Counter[str]) -> str:
        """The deepest folder that holds most of what the one above it does."""
        folder = self.point
        while below := [each for each in weights if each != folder and _parent(each) == folder]:
            child = max(below, key=weights.__getitem__)
            own = weights[folder] - sum(weights[each] for each in below)
            if weights[child] <= (own if folder == self.point else weights[folder] / 2):
                break
            folder = child
        return folder

    def _walk(self, other_mounts: set[str], sought: float) -> bool:
        """Whether it saw all. It enters no other mount, nor asks one anything."""
        began, left, is_whole = time.monotonic(), MOST_ENTRIES, True
        queues: list[deque[str]] = [deque(), deque([self.point]), deque()]
        while queue := next(filter(None, queues), None):
            folder = queue.popleft()
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        allowed = WALK_AT_MOST if self.accounted < sought else WALK_FOR
                        if (left := left - 1) < 0 or time.monotonic() > began + allowed:
                            return False
                        if entry.path not in other_mounts and self._count(folder, entry):
                            queues[_rank(entry.path)].append(entry.path)
            except OSError as error:
                is_whole &= isinstance(error, FileNotFoundError) or folder.endswith("/lost+found")
        return is_whole

    def _count(self, folder: str, entry: os.DirEntry[str]) -> bool:
        """Whether it is a folder."""
        try:
            status = entry.stat(follow_symlinks=False)
        except FileNotFoundError:
            return False
        if (is_file := stat.S_ISREG(status.st_mode)) and status.st_nlink > 1:
            if identity(status) in self._linked:
                return False
            self._linked.add(identity(status))
        self.bytes[folder] += (size := size_of(status))
        self._walked_bytes += size
        self.entries[folder] += 1
        if is_file:
            self.samples[folder] = file = File(entry.path, status)
            for heap in (self._large, self._fresh) if file.is_being_written else (self._large,):
                keep: Callable[..., object] = heapq.heappush if len(heap) < MOST_FILES else heapq.heappushpop
                keep(heap, (size, entry.path, status))
        return stat.S_ISDIR(status.st_mode)

    def _add_up(self) -> None:
        for folder in sorted(self.entries.keys() - {self.point}, key=len, reverse=True):
            self.bytes[_parent(folder)] += self.bytes[folder]
            self.entries[_parent(folder)] += self.entries[folder]


def _parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def _rank(folder: str) -> int:
    if folder.startswith(FIRST) or any(each.startswith(f"{folder}/") for each in FIRST):
        return 0
    return 2 if folder.startswith(LAST) else 1


def _in_use(held: Held) -> dict[tuple[int, int], File]:
    """The largest that are deleted or open for writing, which the walk cannot or may not reach."""
    files = [
        File(holders[0].path, holders[0].status)
        for holders in held.values()
        if holders[0].path.endswith(DELETED) or any(each.writes for each in holders)
    ]
    return {
        identity(each.status): each for each in heapq.nlargest(MOST_FILES, files, key=lambda each: each.size)
    }


def _with_growth(file: File, holders: Sequence[Holder], since: float) -> File:
    now = file.status
    with suppress(OSError):
        now = Path(holders[0].link).stat() if holders else Path(file.path).lstat()
    if identity(now) != identity(file.status):
        now = file.status
    return File(
        file.path, now, holders, max(0, now.st_size - file.status.st_size) / (time.monotonic() - since)
    )
