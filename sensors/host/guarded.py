"""Every mount that can fill up or that fstab promises, followed as they come and go."""

import os
import select
import time
from contextlib import suppress
from typing import NamedTuple

from machine.space import mounts as table
from machine.space.mounts import ALWAYS_FULL, REMOTE, Listed, Mount, holder, is_under
from sensors.host import Kept, Sample

BOOTING = 180  # seconds, in which a share may still be on its way
RESAID_EVERY = 60.0
NOT_THE_HOSTS = (
    *("/proc", "/sys", "/etc", "/snap", "/var/snap/lxd/common", "/mnt/wslg", "/usr/lib/wsl"),
    *("/run/host", "/run/credentials", "/run/systemd", "/run/snapd", "/run/netns"),
    *("/run/docker", "/run/containerd", "/run/containers", "/run/k3s"),
)
ENGINES = "/var/lib/docker/", "/var/lib/kubelet/", "/containers/storage/", "/share/docker/", "/.zfs/snapshot/"


class Fault(NamedTuple):
    state: str | None  # None is unknown
    why: str


class GuardedMounts:
    def __init__(self, kept: Kept) -> None:
        self._kept = kept
        self._file: int | None = None
        self._events = select.poll()
        self._fstab_at = 0
        self._states: dict[str, Sample] = {}
        self.rests: dict[str, float] = {}  # seconds between two looks, for those that a look keeps mounted

    def has_changed(self) -> bool:
        if self._file is None:
            self._file = os.open(table.MOUNTINFO, os.O_RDONLY)
            self._events.register(self._file, select.POLLPRI)
        before = self._fstab_at
        with suppress(OSError):
            self._fstab_at = table.FSTAB.stat().st_mtime_ns
        return bool(self._events.poll(0)) or self._fstab_at != before

    def close(self) -> None:
        if self._file is not None:
            self._events.unregister(self._file)
            os.close(self._file)
            self._file = None

    def to_measure(self) -> list[str]:
        """One mount for each file system that is meant to be written to. It touches none of them."""
        every = table.mounts()
        shown = {each.point: each for each in every}
        listed = table.real_fstab(every)
        own = [each for each in shown.values() if _can_fill(each, each.point in listed)]
        self._note_writable(own)
        is_sandboxed = "ro" in holder("/", every).options
        first: dict[str, Mount] = {}  # by device
        self._states = {}
        for mount in sorted(own, key=lambda each: (each.root != "/", len(each.point))):
            point, line = mount.point, listed.get(mount.point)
            has_turned = self._has_turned(mount, line)
            is_read_only = mount.is_frozen or (
                "ro" in mount.options and (not is_sandboxed or bool(line and "ro" in line.options))
            )
            main = (
                first.get(mount.device)
                if is_read_only and not has_turned
                else first.setdefault(mount.device, mount)
            )
            whole = (f"mount:{main.point}",) if main and main != mount else ()
            about = f"{mount.kind} on {mount.source}"
            if has_turned and not (whole and mount.is_frozen):  # a file system's fault is told once
                self._states[point] = _sample(point, "read-only", about, f"{point} has turned read-only")
            elif line or main == mount:
                self._states[point] = _sample(point, "mounted", about)._replace(depends_on=whole)
        for point, line in listed.items():
            if point not in shown and _is_promised(point, line, every):
                self._states[point] = _absent(point, line)
        self.rests = _rests([each.point for each in first.values()], every)
        return [each.point for each in first.values()]

    def samples(self, measured: list[str], faults: dict[str, Fault]) -> list[Sample]:
        """`faults` has what the measuring found."""
        states = self._states | {
            each: _sample(each, "mounted") for each in measured if each not in self._states
        }
        for point, (state, why) in faults.items():
            if states[point].value == "mounted":
                states[point] = _sample(point, state, why, why)
        return list(states.values())

    def _note_writable(self, own: list[Mount]) -> None:
        before = self._kept.writable
        self._kept.writable = {
            each.point: _identity(each)
            for each in own
            if before.get(each.point) == _identity(each) or not ("ro" in each.options or each.is_frozen)
        }

    def _has_turned(self, mount: Mount, line: Listed | None) -> bool:
        """A sandbox's view is read-only from the start, and leaves the file system itself writable."""
        if line and "ro" in line.options:
            return False
        if self._kept.writable.get(mount.point) == _identity(mount):
            return mount.is_frozen or "ro" in mount.options
        # fstab says nothing of the image that an immutable system has for its root.
        return mount.is_frozen and line is not None and mount.kind != "overlay"


def _identity(mount: Mount) -> str:
    return f"{mount.id} {mount.device}"


def _can_fill(mount: Mount, is_listed: bool) -> bool:
    point, kind = mount.point, mount.kind
    if kind in ALWAYS_FULL or point == "/dev":
        return False
    if point == "/":
        return True
    is_disk = kind in ("zfs", "tmpfs", "ubifs", *REMOTE) or mount.source.startswith("/dev/")
    if is_listed:
        return is_disk or kind.startswith("fuse")
    return is_disk and not is_under(point, NOT_THE_HOSTS) and not any(each in point for each in ENGINES)


def _is_promised(point: str, line: Listed, every: list[Mount]) -> bool:
    on_demand = {"noauto", "x-systemd.automount", "comment=systemd.automount"}
    return on_demand.isdisjoint(line.options) and holder(point, every).kind != "autofs"


def _absent(point: str, line: Listed) -> Sample:
    if time.clock_gettime(time.CLOCK_BOOTTIME) < BOOTING:
        return _sample(point, None, "the host is still starting")
    return _sample(
        point, "absent", f"fstab has {line.source} there", f"{point} is in fstab, but is not mounted"
    )


def _rests(points: list[str], every: list[Mount]) -> dict[str, float]:
    """An automount is left alone for long enough to be unmounted when nobody else uses it."""
    timeouts = {
        each.point: int(option.removeprefix("timeout="))
        for each in every
        for option in each.shared_options
        if each.kind == "autofs" and option.startswith("timeout=")
    }
    return {point: 2 * idle for point in points for top, idle in timeouts.items() if is_under(point, [top])}


def _sample(point: str, state: str | None, detail: str = "", title: str = "") -> Sample:
    subject = f"mount:{point}"
    return Sample("mount", state, detail, point, None, RESAID_EVERY, not state, subject, state or "", title)
