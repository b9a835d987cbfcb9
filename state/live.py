"""What the daemon sees just now. It changes at every tick, so it is kept apart and never synced."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

FILE = "live.json"


class LiveFile:
    """Rewritten in place with room to spare, so that it can still say that the disk is full."""

    def __init__(self, folder: Path) -> None:
        self._fd = os.open(folder / FILE, os.O_RDWR | os.O_CREAT, 0o600)
        self._size = os.fstat(self._fd).st_size

    def write(self, snapshot: dict[str, Any]) -> None:
        body = msgspec.json.encode(snapshot)
        if len(body) > self._size:
            self._size = len(body) + 2048
        fcntl.flock(self._fd, fcntl.LOCK_EX)
        with suppress(OSError):
            os.pwrite(self._fd, body.ljust(self._size), 0)
        fcntl.flock(self._fd, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self._fd)


def read(folder: Path) -> dict[str, Any]:
    try:
        with (folder / FILE).open("rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            body = file.read()
        return msgspec.json.decode(body, type=dict[str, Any])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}
