"""Drops the beginning of a log in place. It needs no free byte, and the writer goes on undisturbed."""

import ctypes
import os
from contextlib import suppress

KEEP_SIZE, PUNCH_HOLE, COLLAPSE_RANGE = 1, 2, 8  # see fallocate(2)
LONGEST_LINE = 64 << 10
MOST_ROUNDS = 20  # of catching up with a writer


def trim(file: int, keep: int, may_shorten: bool) -> None:
    """Keeps the whole lines among its last `keep` bytes.

    A writer without O_APPEND goes on at its old offset, so its file must keep its length: it gets a hole.
    """
    start = os.fstat(file).st_size - keep
    if start <= 0:
        return
    start += os.pread(file, min(LONGEST_LINE, keep // 2), start).find(b"\n") + 1
    if not may_shorten:
        _allocate(file, PUNCH_HOLE | KEEP_SIZE, start)
        return
    rest = start % os.fstatvfs(file).f_bsize
    try:
        _allocate(file, COLLAPSE_RANGE, start - rest)  # ext4 and XFS do it in one step, and lose no new line
    except OSError:
        _move_to_front(file, start)
    else:
        with suppress(OSError):  # it cuts at a block, and half a line would trip up a parser
            os.pwrite(file, b"\n".rjust(rest)[:rest], 0)


def _move_to_front(file: int, start: int) -> None:
    with suppress(OSError):  # where each write takes new blocks, this makes the room for it
        _allocate(file, PUNCH_HOLE | KEEP_SIZE, start)
    moved = 0
    for _ in range(MOST_ROUNDS):
        if not (piece := os.pread(file, 4 << 20, start + moved)):
            break
        moved += os.pwrite(file, piece, moved)
    os.ftruncate(file, moved)


def _allocate(file: int, mode: int, length: int) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    call = getattr(libc, "fallocate64", None) or libc.fallocate  # musl has only the one
    if call(file, mode, ctypes.c_int64(0), ctypes.c_int64(length)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
