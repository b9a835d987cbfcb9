"""Which mounts to measure, and whether each is there. The folder of an absent one shows its parent's disk."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from machine.space.mounts import fstab, mounts
from sensors.host import Kept

MEANT_FOR_MOUNTS = ("/mnt", "/media", "/run/media")
COME_AND_GO = ("/media", "/run", "/var/lib/containers", "/var/lib/kubelet")  # sticks, and containers' volumes
MISSED_FOR = 86400  # seconds, for a mount that was found and that fstab does not list


class Mounts:
    def __init__(self, declared: Sequence[Path], kept: Kept) -> None:
        self.declared, self._kept = [str(folder) for folder in declared], kept
        self._needs = kept.needs = {
            each: point for each, point in kept.needs.items() if each in self.declared
        }
        if declared:
            kept.found = {}

    def to_measure(self, present: Sequence[str], now: float) -> list[str]:
        """It touches no mount, so it cannot hang."""
        if self.declared:
            return self.declared
        found: dict[str, float | None] = dict.fromkeys(present)
        for point, since in self._kept.found.items():
            since = now if since is None else since
            if point not in found and _is_missed(point, now - since):
                found[point] = since
        self._kept.found = found
        return list(found)

    def absence(self, folder: str) -> str:
        """Why the folder would show the wrong disk, or nothing. It may hang, or raise OSError."""
        if not self.declared:
            return "" if folder in _mount_points() else f"{folder} is not mounted any more"
        path, listed = os.path.realpath(folder), fstab()
        binds = [point for point, line in listed.items() if {"bind", "rbind"} & {*line.options}]
        # A sandbox binds folders onto themselves, which makes them no other disk.
        holder = _deepest(
            point
            for point in _mount_points()
            if _holds(point, path) and (os.path.ismount(point) or point in binds)
        )
        if folder not in self._needs and holder != path and _is_empty(path):
            self._needs[folder] = _below(holder, path)  # noted, since stray files may soon land in it
        hints = [*listed, self._needs.get(folder, "/")]
        hints += [place for place in MEANT_FOR_MOUNTS if place != path]
        if len(_deepest(point for point in hints if _holds(point, path))) > len(holder):
            return f"{folder} is not mounted; for the disk that holds the bare folder, name {holder}"
        self._needs[folder] = holder
        return ""


def writable(shares: Collection[str]) -> set[str]:
    """Those of the mount points that can be written to, by someone, and are no mere folder of another.

    A sandbox shows each mount as read-only, and binds the folders that may be written onto themselves.
    psutil cannot tell those from real ones.
    """
    devices = {
        Path(each.point): each.device for each in mounts() if each.point in shares and not each.is_frozen
    }
    return {str(point) for point in devices if devices[point] not in map(devices.get, point.parents)}


def _is_missed(point: str, missing_for: float) -> bool:
    """A mount that only moved out of the list, was ejected, or waits for its automounter is not."""
    parts = psutil.disk_partitions(all=True)
    if any(p.mountpoint == point or (p.fstype == "autofs" and _holds(p.mountpoint, point)) for p in parts):
        return False
    if (line := fstab().get(point)) and "noauto" not in line.options:
        return True
    return missing_for < MISSED_FOR and not any(_holds(place, point) for place in COME_AND_GO)


def _mount_points() -> set[str]:
    return {part.mountpoint for part in psutil.disk_partitions(all=True)}


def _is_empty(folder: str) -> bool:
    with suppress(PermissionError, NotADirectoryError), os.scandir(folder) as entries:
        return not any(entries)
    return False


def _holds(point: str, path: str) -> bool:
    return Path(path).is_relative_to(point)


def _deepest(points: Iterable[str]) -> str:
    return max(points, key=len, default="/")


def _below(point: str, path: str) -> str:
    """One step from the mount point toward the path."""
    return str(Path(point, Path(path).relative_to(point).parts[0]))
