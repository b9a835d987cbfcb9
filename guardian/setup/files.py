"""Writes a file without ever replacing one."""

import os
from pathlib import Path


def create(path: Path, text: str, mode: int) -> None:
    """Raises OSError; FileExistsError also for a link that leads nowhere."""
    data = text.encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
    except OSError:
        path.unlink()
        raise
