"""Tells glibc when to keep freed memory and when to give it back. musl has neither call."""

import ctypes
import time

WORK_BETWEEN_TRIMS = 0.015  # CPU-seconds; about ten quiet ticks

_libc = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h


def keep_between_ticks() -> None:
    """Or each block of a log would fault its buffers in anew, which is a third of a storm's cost."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_TRIM_THRESHOLD, 8 * 2**20)
        _libc.mallopt(_M_MMAP_THRESHOLD, 2 * 2**20)
        _libc.mallopt(_M_ARENA_MAX, 1)  # the end of a thread's own arena is out of reach of a trim


class Trimmer:
    """Gives freed memory back, once there has been enough work to free any."""

    def __init__(self) -> None:
        self._due = 0.0

    def trim(self) -> None:
        if time.process_time() >= self._due and hasattr(_libc, "malloc_trim"):
            _libc.malloc_trim(0)
            self._due = time.process_time() + WORK_BETWEEN_TRIMS
