"""What a running process says about the files that it uses."""

import os
import stat
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

MOST_OPEN_FILES = 200


class Process(NamedTuple):
    uid: int
    program: str
    arguments: list[str]
    open_files: list[tuple[str, bool]]  # and whether it may write to each


def process(pid: int) -> Process | None:
    """None if it is gone. What this account may not see is left empty."""
    folder, program, opened = Path(f"/proc/{pid}"), "", []
    try:
        uid = int((folder / "status").read_bytes().partition(b"\nUid:")[2].split()[0])
        arguments = os.fsdecode((folder / "cmdline").read_bytes()[:8192]).split("\0")
    except OSError:
        return None
    with suppress(OSError):
        program = str((folder / "exe").readlink()).removesuffix(" (deleted)")
        for link in islice((folder / "fd").iterdir(), MOST_OPEN_FILES):
            with suppress(OSError):
                if (path := str(link.readlink())).startswith("/") and not path.endswith(" (deleted)"):
                    opened.append((path, bool(link.lstat().st_mode & stat.S_IWUSR)))
    return Process(uid, program, arguments, opened)


def children_of(pid: int) -> list[str]:
    with suppress(OSError):
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return []


def workers_started_at(pid: int) -> float:
    """When nginx last loaded its config, however it was told to: it then replaces all its workers."""
    starts = []
    with suppress(OSError):
        for child in children_of(pid):
            if Path(f"/proc/{child}/cmdline").read_bytes().rstrip(b"\0 ") == b"nginx: worker process":
                ticks = int(Path(f"/proc/{child}/stat").read_bytes().rpartition(b")")[2].split()[19])
                starts.append((ticks + 1) / os.sysconf("SC_CLK_TCK"))
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + min(starts) if starts else 0
