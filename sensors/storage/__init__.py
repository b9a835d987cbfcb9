"""The health of disks and pools."""

import os
from typing import NamedTuple

from plumbing.programs import Finished, capture

TIMEOUT = 20
MOST_OUTPUT = 1 << 20


class Health(NamedTuple):
    name: str
    state: str  # in a word
    faults: tuple[str, ...] | None  # each follows the name in a sentence; None if it is not known
    detail: str = ""
    level: float | None = None  # a disk's degrees below its limit, or a pool's per cent used
    level_text: str = ""


def search_path() -> str:
    """With the folders that an ordinary account's PATH lacks."""
    return f"{os.environ.get('PATH', os.defpath)}:/usr/local/sbin:/usr/sbin:/sbin"


def ask(*argv: str) -> Finished:
    """Raises OSError."""
    return capture(argv, TIMEOUT, {"PATH": search_path(), "LC_ALL": "C"}, most=MOST_OUTPUT)
