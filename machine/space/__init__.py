"""The mounts, and what fills them."""

from pathlib import Path


def amount(size: float) -> str:
    """A number of bytes, for people."""
    for unit, scale in ("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} bytes"


def kernel_text(file: Path) -> str:
    """What a file in /sys or /proc says; nothing if it is missing, barred or has no answer."""
    try:
        return file.read_bytes().decode(errors="replace").strip()
    except OSError:
        return ""
