"""How full each disk is, and when it will be. A mount that hangs holds one thread and nothing else."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

import psutil

from machine.space import amount
from machine.space.mounts import ALWAYS_FULL, REMOTE, inode_share, used_share
from sensors.host import Sample
from sensors.host.guarded import Fault, GuardedMounts
from sensors.host.mounts import Mounts, writable
from sensors.host.trend import Trend

PATIENCE = 0.2
HUNG_AFTER = 10.0
LIST_EVERY = 60.0
_BARRED = Fault(None, "this account may not look at it")


def real_mounts() -> list[str]:
    """One mount for each file system that can fill up."""
    every = psutil.disk_partitions(all=True)
    found = [part for part in every if part.mountpoint == "/"][-1:]
    found += [
        p for p in psutil.disk_partitions() if not p.mountpoint.startswith(("/etc/", "/var/lib/docker/"))
    ]
    if shares := {part.mountpoint: part for part in every if part.fstype in REMOTE}:
        found += [shares[point] for point in sorted(writable(shares))]
    by_device: dict[str, str] = {}
    for part in sorted(found, key=lambda part: len(part.mountpoint)):
        if part.fstype not in ALWAYS_FULL:
            shared_name = part.fstype in ("9p", "drvfs")  # WSL gives every Windows drive one device name
            by_device.setdefault(part.mountpoint if shared_name else part.device, part.mountpoint)
    return list(dict.fromkeys(by_device.values()))


class _Worker:
    """A thread that is kept between polls. Unlike an executor's, it cannot hold up the exit when it hangs."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._done: SimpleQueue[bool] = SimpleQueue()
        threading.Thread(target=self._serve, name="disks", daemon=True).start()

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()
            self._done.put(True)

    def finishes(self, job: Callable[[], None]) -> bool:
        self._jobs.put(job)
        try:
            return self._done.get(timeout=PATIENCE)
        except Empty:
            return False

    def dismiss(self) -> None:
        self._jobs.put(None)


class Disks:
    def __init__(self, mounts: Mounts, guarded: GuardedMounts | None, now: Callable[[], float]) -> None:
        self._table, self._guarded, self._now = mounts, guarded, now
        self._mounts: list[str] = []
        self._listed = -math.inf
        self._worker: _Worker | None = None
        self._asked: dict[str, float] = {}  # mounts that have not answered yet, and since when
        self._rests_until: dict[str, float] = {}
        self._checked: dict[str, tuple[int, str]] = {}  # each folder's device, and why it is the wrong one
        self._latest: dict[str, list[Sample] | Fault] = {}
        self._shown: dict[str, os.statvfs_result] = {}  # what `_latest` was made of
        self._trends: dict[str, Trend] = {}

    def __call__(self) -> list[Sample]:
        now = self._now()
        if (self._guarded and self._guarded.has_changed()) or now - self._listed >= LIST_EVERY:
            self._list(now)
        waiting = deque(
            mount
            for mount in self._mounts
            if mount not in self._asked and now >= self._rests_until.get(mount, now)
        )
        while waiting:  # if one thread gets stuck, the next takes the rest
            worker = self._worker = self._worker or _Worker()
            if not worker.finishes(lambda: self._work(waiting)):
                self._dismiss()
        samples, faults = [], {}
        for mount in self._mounts:
            found = self._latest.get(mount, Fault(None, f"{mount} does not answer"))
            if now - self._asked.get(mount, now) > HUNG_AFTER:
                found = Fault("hung", f"{mount} does not answer")
            if isinstance(found, Fault):
                faults[mount] = found
                samples += self._unknown(mount, found)
            else:
                samples += found
        return samples + (self._guarded.samples(self._mounts, faults) if self._guarded else [])

    def unseen(self) -> list[str]:
        barred = [mount for mount, found in list(self._latest.items()) if found is _BARRED]
        return [f"This account may not look at {', '.join(barred)}."] if barred else []

    def distrust(self) -> None:
        self._listed, self._rests_until = -math.inf, {}

    def close(self) -> None:
        self._dismiss()
        if self._guarded:
            self._guarded.close()

    def _dismiss(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.dismiss()

    def _list(self, now: float) -> None:
        found = self._guarded.to_measure() if self._guarded else self._table.to_measure(real_mounts(), now)
        self._mounts, self._listed, self._checked, self._shown = self._table.declared or found, now, {}, {}
        for known in self._latest, self._trends, self._rests_until:
            for mount in known.keys() - set(self._mounts):
                del known[mount]

    def _unknown(self, mount: str, fault: Fault) -> list[Sample]:
        is_told = self._guarded is not None  # by the mount's own reading, or as unseen
        return [Sample(name, None, fault.why, mount, warming=is_told) for name in ("disk", "disk_full_in")]

    def _work(self, waiting: deque[str]) -> None:
        with suppress(IndexError):
            while True:
                mount = waiting.popleft()
                self._asked[mount] = now = self._now()
                try:
                    self._latest[mount] = self._measure(mount, now)
                except FileNotFoundError as error:
                    self._latest[mount] = Fault("absent", f"{mount} is not mounted: {error.strerror}")
                except PermissionError:
                    self._latest[mount] = _BARRED
                except OSError as error:
                    self._latest[mount] = Fault("failing", f"{mount} cannot be read: {error.strerror}")
                finally:
                    self._asked.pop(mount, None)

    def _measure(self, mount: str, now: float) -> list[Sample] | Fault:
        space = os.statvfs(mount)  # first, since it wakes an automounter
        if self._guarded and not self._table.declared:
            self._rests_until[mount] = now + self._guarded.rests.get(mount, 0)
            shown = self._shown.get(mount)
            if space == shown and isinstance(latest := self._latest.get(mount), list):
                return latest
            if shown and space.f_flag != shown.f_flag:
                self.distrust()  # the kernel makes a failing disk read-only without a word
            self._shown[mount] = space
            return self._samples(mount, space, now)
        device = Path(mount).stat().st_dev
        if (checked := self._checked.get(mount)) is None or checked[0] != device:
            if checked:  # it may have changed just after it was measured
                space = os.statvfs(mount)
            checked = self._checked[mount] = device, self._table.absence(mount)
        if absence := checked[1]:
            self._trends.pop(mount, None)
            return Fault("absent", absence)
        return self._samples(mount, space, now)

    def _samples(self, mount: str, space: os.statvfs_result, now: float) -> list[Sample] | Fault:
        if not space.f_blocks:
            return Fault("mounted", f"{mount} does not tell its size")
        free, used = space.f_bavail * space.f_frsize, used_share(space)
        detail = f"{amount(free)} of {amount(space.f_blocks * space.f_frsize)} free"
        hours, trend = self._trends.setdefault(mount, Trend()).hours_left(now, free)

        def sample(name: str, value: float | None, detail: str, title: str) -> Sample:
            if not self._guarded:
                return Sample(name, value, detail, mount, now, warming=value is None)
            every, subject = LIST_EVERY + self._guarded.rests.get(mount, 0), f"mount:{mount}"
            return Sample(name, value, detail, mount, now, every, value is None, subject, title=title)

        soon = f"{mount} will be full in {hours:g} hours" if hours else f"{mount} is about to be full"
        samples = [
            sample("disk", used, detail, f"{mount} is {used:.0f}% full"),
            sample("disk_full_in", hours, f"{detail}; {trend}", soon),
        ]
        if (inodes := inode_share(space)) is not None:
            left = f"{space.f_ffree:,} of {space.f_files:,} inodes free"
            samples.append(sample("inodes", inodes, left, f"{mount} has used {inodes:.0f}% of its inodes"))
        return samples
