"""CPU, memory, pressure, network and battery. All are of the whole machine, also in a container."""

import os
import re
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import psutil

from machine.space import kernel_text
from sensors.host import GIB, Sample

PROC = Path("/proc")
CONTAINER_MARKS = Path("/run/systemd/container"), Path("/run/.containerenv"), Path("/.dockerenv")
SHORTEST_WINDOW = 0.1  # seconds; the kernel counts in hundredths
VIRTUAL_INTERFACES = (
    "veth",
    "docker",
    "br-",
    "virbr",
    "cali",
    "cni",
    "flannel",
    "fwbr",
    "fwln",
    "fwpr",
    "ifb",
)


def _cpus() -> int:
    """Counted once a minute: each count reads a file, and CPUs seldom come or go."""
    return _cpus_in(time.monotonic() // 60)


@lru_cache(1)
def _cpus_in(_minute: float) -> int:
    return os.cpu_count() or 1


class Cpu:
    """psutil's own percentage keeps its last sample per thread, and polls change threads."""

    def __init__(self) -> None:
        self._last: tuple[float, float, float] | None = None
        self._samples: list[Sample] = []

    def __call__(self) -> list[Sample]:
        times = psutil.cpu_times()
        current = sum(times) - times.guest - times.guest_nice, times.idle, times.iowait
        last = self._last
        if last and current[0] - last[0] < SHORTEST_WINDOW * _cpus():
            return self._samples
        self._last = current
        if last is None:
            return []
        total, idle, waiting = (max(0, new - old) for new, old in zip(current, last, strict=True))
        busy = max(0.0, 100 * (total - idle - waiting) / total)
        self._samples = [Sample("cpu", round(busy, 1), f"{100 * waiting / total:.0f}% waiting for disks")]
        return self._samples


class Network:
    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._last: dict[str, tuple[float, int, int]] = {}

    def __call__(self) -> list[Sample]:
        now, last = self._now(), self._last
        self._last = {
            name: (now, counters.bytes_recv, counters.bytes_sent)
            for name, counters in psutil.net_io_counters(pernic=True, nowrap=False).items()
            if name != "lo" and not name.startswith(VIRTUAL_INTERFACES) and counters.bytes_recv
        }
        samples = []
        for name in self._last.keys() & last.keys():
            seconds, *moved = (new - old for new, old in zip(self._last[name], last[name], strict=True))
            for reading, count in zip(("network_in", "network_out"), moved, strict=True):
                if seconds > 0 and count >= 0:
                    samples.append(Sample(reading, round(count * 8 / seconds / 1e6, 3), key=name))
                else:
                    samples.append(Sample(reading, None, "its counter started again", name))
        return samples


def load() -> list[Sample]:
    one, five, fifteen = os.getloadavg()
    cpus = _cpus()
    detail = f"{one:.2f}, {five:.2f} and {fifteen:.2f} over 1, 5 and 15 minutes, on {cpus} CPUs"
    return [
        Sample("load", round(one, 2), detail),
        Sample("load_per_cpu", round(one / cpus, 2), detail, subject="host:cpu"),
    ]


def memory() -> list[Sample]:
    ram = psutil.virtual_memory()
    available = min(ram.available + _zfs_cache(), ram.total)
    detail = f"{available / GIB:.1f} of {ram.total / GIB:.1f} GiB available"
    return [Sample("memory", round(100 * (1 - available / ram.total), 1), detail, subject="host:memory")]


def _zfs_cache() -> int:
    """What it would give back at need, though the kernel counts it as used."""
    rows = map(str.split, kernel_text(PROC / "spl/kstat/zfs/arcstats").splitlines())
    sizes = {row[0]: int(row[2]) for row in rows if row and row[0] in ("size", "c_min")}
    return max(0, sizes.get("size", 0) - sizes.get("c_min", 0))


def pressure() -> list[Sample]:
    """The share of the last minute in which work stood still for want of something."""
    samples = []
    for kind, who, wanted in ("cpu", "some", "a CPU"), ("memory", "full", "memory"), ("io", "full", "a disk"):
        text = kernel_text(PROC / "pressure" / kind)
        if found := re.search(rf"^{who} .*avg60=([\d.]+)", text, re.MULTILINE):
            share, subject = float(found[1]), f"host:{kind}"
            title = f"Programs wait for {wanted} {share:.0f}% of the time"
            samples.append(Sample("pressure", share, key=kind, subject=subject, title=title))
        else:
            samples.append(Sample("pressure", None, "this kernel does not measure it", kind))
    return samples


def is_in_container() -> bool:
    return any(mark.exists() for mark in CONTAINER_MARKS) and not is_wsl()


def is_wsl() -> bool:
    return "microsoft" in os.uname().release.lower()


def container() -> list[Sample]:
    return [Sample("in_container", is_in_container())]


def swap() -> list[Sample]:
    space = psutil.swap_memory()
    detail = f"{space.used / GIB:.1f} of {space.total / GIB:.1f} GiB used"
    return [Sample("swap", space.percent, detail)] if space.total else []


def battery() -> list[Sample]:
    try:
        state = psutil.sensors_battery()
    except FileNotFoundError:  # no /sys/class/power_supply
        return []
    if state is None:
        return []
    samples = [Sample("battery", round(float(state.percent), 1))]
    if state.power_plugged is not None:
        samples.append(Sample("on_battery", not state.power_plugged))
    return samples
