"""CPU time and memory of a whole process tree."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import psutil

T = TypeVar("T")


def _tree(pid: int) -> list[psutil.Process]:
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def cpu(pid: int) -> float:
    """Seconds, to the nanosecond for living processes. Linux keeps only 10 ms ticks of those that ended."""
    total = 0.0
    for process in _tree(pid):
        with suppress(OSError, psutil.NoSuchProcess):
            ended = process.cpu_times()
            clock = (~process.pid << 3) | 2  # as clock_getcpuclockid(3) makes it
            total += time.clock_gettime(clock) + ended.children_user + ended.children_system
    return total


def is_resting(pid: int) -> bool:
    before = cpu(pid)
    time.sleep(0.3)
    return cpu(pid) == before and psutil.Process(pid).status() == psutil.STATUS_SLEEPING


def memory(pid: int) -> float:
    """Resident MiB."""
    total = 0
    for process in _tree(pid):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 2**20


def peak_memory(pid: int) -> float:
    """The most resident MiB that this one process ever had."""
    with open(f"/proc/{pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def until(condition: Callable[[], T], what: str, timeout: float = 120) -> T:
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(0.01)
    return value
