"""Which processes have which files of a file system open. No file on another one is touched."""

import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from machine.space import kernel_text
from machine.space.mounts import Mount
from machine.units import subject_of

DELETED = " (deleted)"  # as the kernel marks the name


class Holder(NamedTuple):
    pid: int
    fd: int
    flags: int
    path: str  # as that process sees it, which may be inside a container
    status: os.stat_result

    @property
    def link(self) -> str:
        """It leads to the file even once that is deleted."""
        return f"/proc/{self.pid}/fd/{self.fd}"

    @property
    def writes(self) -> bool:
        return self.flags & os.O_ACCMODE != os.O_RDONLY

    @property
    def appends(self) -> bool:
        return bool(self.flags & os.O_APPEND)

    @property
    def program(self) -> str:
        return kernel_text(Path(f"/proc/{self.pid}/comm"))

    @property
    def name(self) -> str:
        """Never its command line, which may hold a secret."""
        return subject_of(self.pid).removeprefix("unit:") or f"{self.program} (pid {self.pid})"


Held = dict[tuple[int, int], list[Holder]]  # by `identity`


def identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def held_on(mount: Mount, seconds: float) -> tuple[Held, bool]:
    """As far as this account may see, and whether the time was enough."""
    held: Held = {}
    ids: dict[str, set[str]] = {}  # those of its mounts, in each mount namespace
    deadline = time.monotonic() + seconds
    for process in Path("/proc").glob("[0-9]*"):
        if time.monotonic() > deadline:
            return held, False
        with suppress(OSError):
            if (namespace := str((process / "ns/mnt").readlink())) not in ids:
                table = kernel_text(process / "mountinfo")
                ids[namespace] = {mount.id, *re.findall(rf"^(\d+) \d+ {mount.device} ", table, re.MULTILINE)}
            for holder in _open_files(process, ids[namespace]):
                held.setdefault(identity(holder.status), []).append(holder)
    return held, True


def has_deleted_files(pid: int, but: set[str]) -> bool:
    """Whether ending it would lose a file with no name, other than these. Shared memory does not count."""
    paths = {path for _, path in _links(Path(f"/proc/{pid}")) if path.endswith(DELETED)}
    return any(not path.startswith(("/memfd:", "/dev/", "/SYSV", "/[")) for path in paths - but)


def _links(process: Path) -> Iterator[tuple[str, str]]:
    with suppress(OSError), os.scandir(process / "fd") as links:
        for link in links:
            with suppress(OSError):
                if (path := os.readlink(link)).startswith("/"):  # noqa: PTH115  # a Path is slow to make
                    yield link.name, path


def _open_files(process: Path, mount_ids: set[str]) -> Iterator[Holder]:
    for fd, path in _links(process):
        if path.startswith(("/dev/null", "/dev/pts/", "/proc/", "/sys/")):
            continue
        found = re.search(r"flags:\s+(\d+)\s+mnt_id:\s+(\d+)", kernel_text(process / "fdinfo" / fd))
        with suppress(OSError):
            if (
                found
                and found[2] in mount_ids
                and stat.S_ISREG((status := (process / "fd" / fd).stat()).st_mode)
            ):
                yield Holder(int(process.name), int(fd), int(found[1], 8), path, status)
