"""What the kernel has said."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from machine.space import kernel_text
from machine.space.mounts import Mount

LOG, SYS = Path("/dev/kmsg"), Path("/sys")
MOST_RECORDS = 50_000
RECENT = 86400  # seconds
_ERROR = re.compile(r"I/O error|medium error|-fs error|corrupt|forced readonly|read-only", re.IGNORECASE)


def log() -> str:
    """A line is "PRIORITY,NUMBER,MICROSECONDS,FLAGS;TEXT". Nothing if this account may not read it."""
    records: list[bytes] = []
    with suppress(OSError):  # its end is an error too
        file = os.open(LOG, os.O_RDONLY | os.O_NONBLOCK)
        try:
            while len(records) < MOST_RECORDS and (record := os.read(file, 8192)):
                records.append(record)
        finally:
            os.close(file)
    return b"".join(records).decode(errors="replace")


def disk_errors(mount: Mount) -> list[str]:
    """The last day's, of the device under a mount."""
    folder = SYS / "dev/block" / mount.device
    if not folder.exists():  # btrfs makes up a number
        folder = SYS / "class/block" / Path(mount.source).name
    if not (mount.source.startswith("/dev/") and folder.exists()):
        return []
    folder = folder.resolve()
    names = [folder.name, *[folder.parent.name] * (folder / "partition").exists()]
    named = re.compile(rf"\b({'|'.join(map(re.escape, names))})\b")
    said = [
        f"the kernel said: {text}"
        for at, text in re.findall(r"^\d+,\d+,(\d+),[^;]*;(.*)", log(), re.MULTILINE)
        if int(at) / 1e6 > time.monotonic() - RECENT and named.search(text) and _ERROR.search(text)
    ]
    ext4 = SYS / "fs/ext4" / folder.name
    if int(kernel_text(ext4 / "last_error_time") or 0) > time.time() - RECENT:
        said.append(f"ext4 has counted {kernel_text(ext4 / 'errors_count')} errors on {mount.source}")
    return said[-3:]
