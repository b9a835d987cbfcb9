"""mdraid arrays, btrfs file systems and ZFS pools, from what the kernel holds in memory."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from machine.space import kernel_text
from plumbing.words import plural
from sensors.storage import Health, ask

SYS, ZFS = Path("/sys"), Path("/proc/spl/kstat/zfs")
MOST_MISMATCHES = 1024
ZPOOL_EVERY = 600
_DEVICE = re.compile(r"^\s+(\S+) +([A-Z]+) +(\d\S*) +(\d\S*) +(\d\S*)", re.MULTILINE)


def arrays() -> Iterator[Health]:
    for md in sorted(SYS.glob("block/md*/md")):
        level, state = kernel_text(md / "level"), kernel_text(md / "array_state")
        if state == "clear" or level == "container":  # a container only holds a firmware's metadata
            continue
        members = {
            each.name.removeprefix("dev-"): kernel_text(each / "state") for each in sorted(md.glob("dev-*"))
        }
        faults = [f"has the failed member {name}" for name, says in members.items() if "faulty" in says]
        word = "degraded" if faults else "clean"
        if missing := int(kernel_text(md / "degraded") or 0):
            word = "rebuilding" if kernel_text(md / "sync_action") == "recover" else "degraded"
            faults.insert(
                0, f"lacks {plural(missing, 'disk')}" + ", and is rebuilding" * (word == "rebuilding")
            )
        if state in ("inactive", "broken"):
            word, faults = state, [f"is {state}", *faults]
        # A mirror may differ where swap or a file was changed in the middle of a write.
        mismatches = int(kernel_text(md / "mismatch_cnt") or 0) if level in ("raid4", "raid5", "raid6") else 0
        if mismatches > MOST_MISMATCHES and kernel_text(md / "last_sync_action") == "check":
            word = word if faults else "damaged"
            faults.append(f"has {mismatches:,} sectors whose parity is wrong")
        yield Health(md.parent.name, word, tuple(faults), f"{level} of {', '.join(members)}")


def btrfs() -> Iterator[Health]:
    for devices in sorted(SYS.glob("fs/btrfs/*/devinfo")):
        faults = []
        for device in sorted(devices.iterdir()):
            if kernel_text(device / "missing") == "1":
                faults.append(f"lacks device {device.name}")
            counts = re.findall(r"(\w+)_errs ([1-9]\d*)", kernel_text(device / "error_stats"))
            faults += [f"has {plural(int(n), f'{kind} error')} on device {device.name}" for kind, n in counts]
        name = f"btrfs-{devices.parent.name[:8]}"  # two may have one label
        about = ", ".join(sorted(each.name for each in devices.parent.glob("devices/*")))
        detail = f"{kernel_text(devices.parent / 'label') or 'btrfs'} on {about}"
        detail += "; once it is mended, `btrfs device stats -z` resets the counts" * bool(faults)
        yield Health(name, "damaged" if faults else "clean", tuple(faults), detail)


class Zfs:
    """`zpool` is asked seldom, and as soon as the kernel shows a pool in another state."""

    def __init__(self) -> None:
        self._states: dict[str, str] = {}
        self._asked_at = -math.inf
        self._found: tuple[list[Health], list[str]] = [], []

    def distrust(self) -> None:
        self._asked_at = -math.inf

    def look(self, now: float) -> tuple[list[Health], list[str]]:
        """Each pool's health, and what cannot be seen."""
        states = {file.parent.name: kernel_text(file) for file in sorted(ZFS.glob("*/state"))}
        if states != self._states or now - self._asked_at >= ZPOOL_EVERY:
            self._states, self._asked_at = states, now
            pools, unseen = [], []
            for name, state in states.items():
                faults = () if state == "ONLINE" else (f"is {state.lower()}",)
                pool = Health(name, state.lower(), faults)
                try:
                    pools.append(pool if state == "SUSPENDED" else _examined(pool))  # zpool would hang on it
                except OSError as error:
                    pools.append(pool)
                    unseen.append(f"The errors of the pool {name} are not known: {error}.")
            self._found = pools, unseen
        return self._found


def _examined(pool: Health) -> Health:
    status, faults = _zpool("status", pool.name), list(pool.faults or ())
    for device, state, *counts in _DEVICE.findall(status):
        is_group = device == pool.name or re.match(r"(mirror|raidz\d?|draid\S*|spare|replacing)-\d+$", device)
        if state != "ONLINE" and not is_group:
            faults.append(f"has {device} {state.lower()}")
        kinds = zip(counts, ("read", "write", "checksum"), strict=True)
        faults += [f"has {count} {kind} errors on {device}" for count, kind in kinds if count != "0"]
    if lost := re.search(r"^errors: (\d+) data errors", status, re.MULTILINE):
        faults.append(f"has {lost[1]} data errors")
    scan = re.search(r"^ *scan: (.*)", status, re.MULTILINE)
    used = _zpool("list", "-H", "-o", "capacity", pool.name).strip().removesuffix("%")
    state = "damaged" if faults and not pool.faults else pool.state
    level = float(used) if used.isdigit() else None
    return Health(pool.name, state, tuple(faults), scan[1] if scan else "", level, f"is {used}% full")


def _zpool(*arguments: str) -> str:
    done = ask("zpool", *arguments)
    if done.status:
        raise OSError(done.errors.decode(errors="replace").strip().partition("\n")[0].rstrip("."))
    return done.output.decode(errors="replace")
