"""The kernel's table of mounts, and fstab. Nothing here wakes an automounter or waits for a dead share."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

FSTAB = Path("/etc/fstab")
MOUNTINFO = Path("/proc/self/mountinfo")
ALWAYS_FULL = {"squashfs", "iso9660", "udf", "erofs", "cramfs"}
REMOTE = {
    *("nfs", "nfs4", "cifs", "smb3", "9p", "drvfs", "virtiofs", "ceph"),
    *("fuse.sshfs", "fuse.glusterfs", "fuse.mergerfs"),
}
MOST_LINKS = 40


class Mount(NamedTuple):
    """See proc_pid_mountinfo(5)."""

    id: str
    device: str  # "8:1", which all mounts of one file system share
    root: str  # the folder of the file system that it shows
    point: str
    options: tuple[str, ...]  # of this mount alone, which a sandbox may have made read-only
    kind: str
    source: str
    shared_options: tuple[str, ...]  # of the file system

    @property
    def is_frozen(self) -> bool:
        """Whether nobody can write to its file system. A newer ext4 says so in a word of its own."""
        return not {"ro", "emergency_ro", "shutdown"}.isdisjoint(self.shared_options)

    @property
    def may_hang(self) -> bool:
        return self.kind in REMOTE or self.kind in ("autofs", "fuse") or self.kind.startswith("fuse.")


class Listed(NamedTuple):
    """A line of fstab."""

    source: str
    options: tuple[str, ...]


def mounts() -> list[Mount]:
    """Of several at one point, the last is the one that shows."""
    found = []
    for line in os.fsdecode(MOUNTINFO.read_bytes()).split("\n")[:-1]:
        own, _, shared = line.partition(" - ")
        id, _parent, device, root, point, options = map(_unescaped, own.split(" ")[:6])
        kind, source, more = map(_unescaped, shared.split(" ")[:3])
        found.append(
            Mount(id, device, root, point, tuple(options.split(",")), kind, source, tuple(more.split(",")))
        )
    return found


def fstab() -> dict[str, Listed]:
    """By mount point."""
    listed = {}
    with suppress(OSError):
        for fields in map(str.split, os.fsdecode(FSTAB.read_bytes()).splitlines()):
            if (
                fields[2:]
                and fields[0][0] != "#"
                and fields[1][0] == "/"
                and fields[2] not in ("swap", "ignore")
            ):
                options = fields[3].split(",") if fields[3:] else ()
                listed[os.path.normpath(_unescaped(fields[1]))] = Listed(
                    _unescaped(fields[0]), tuple(options)
                )
    return listed


def real_fstab(table: Sequence[Mount]) -> dict[str, Listed]:
    """By mount point as the kernel would name it, since fstab may name it through a link."""
    shown, listed = {each.point for each in table}, {}
    for point, line in fstab().items():
        with suppress(OSError):
            point = point if point in shown else resolved(point, table)
        listed[point] = line
    return listed


def holder(path: Path | str, table: Sequence[Mount] = ()) -> Mount:
    """The mount that a path without links lies on."""
    table = table or mounts()
    above = [each for each in reversed(table) if is_under(str(path), [each.point])]
    return max(above or table[:1], key=lambda each: len(each.point))  # a chroot may show no "/"


def resolved(path: Path | str, table: Sequence[Mount]) -> str:
    """Without its links, as far as they can be read without entering a share or an automount."""
    done, rest, links = "/", str(path).split("/"), 0
    while rest:
        done = os.path.normpath(Path(done, rest.pop(0)))
        if links < MOST_LINKS and not holder(done, table).may_hang and Path(done).is_symlink():
            target = Path(done).parent / Path(done).readlink()
            done, rest, links = "/", str(target).split("/") + rest, links + 1
    return done


def is_under(path: str, folders: Iterable[str]) -> bool:
    """Whether it is one of them, or lies in one."""
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)


def used_share(space: os.statvfs_result, freed: int = 0) -> float:
    """In per cent as `df` has it, without root's reserve, once so many bytes were freed."""
    used = space.f_blocks - space.f_bfree
    return round(100 * (used - freed / space.f_frsize) / (used + space.f_bavail or 1), 1)


def inode_share(space: os.statvfs_result) -> float | None:
    """None where files are not counted, as on btrfs. Some shares give figures that make no sense."""
    is_counted = 0 <= space.f_ffree <= space.f_files != 0
    return round(100 * (1 - space.f_ffree / space.f_files), 1) if is_counted else None


def _unescaped(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), text) if "\\" in text else text
