"""A data folder as a whole, so that a `chown -R` can be taken back without a record of each file."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from machine.known.reading import mount_at, place_of

MOST_ENTRIES = 5000

Owner = tuple[int, int]


def is_all_owned_by(folder: str, owner: Owner) -> bool:
    """False too if it is too large to tell, or holds a mount or a hard link."""
    with suppress(OSError, RecursionError), place_of(folder) as place:
        count = 0
        for _, found in islice(_walk(place.folder, place.name, folder), MOST_ENTRIES + 1):
            count += 1
            if (found.st_uid, found.st_gid) != owner:
                return False
        return count <= MOST_ENTRIES
    return False


def hand_over(folder: str, old: Owner, new: Owner) -> None:
    """What lies in it. A folder goes after its contents, so its new owner cannot change those meanwhile."""
    with place_of(folder) as place:
        for held, found in _walk(place.folder, place.name, folder):
            if (found.st_uid, found.st_gid) == old:
                os.chown(f"/proc/self/fd/{held}", *new)


def _walk(above: int, name: str, path: str) -> Iterator[tuple[int, os.stat_result]]:
    """Each file and folder in it, held open. Links are left out."""
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
    try:
        with os.scandir(folder) as entries:
            for each in entries:
                if mount_at(inner := f"{path}/{each.name}"):
                    raise OSError(f"{inner} is a mount")
                if each.is_dir(follow_symlinks=False):
                    yield from _walk(folder, each.name, inner)
                with suppress(FileNotFoundError):
                    held = os.open(each.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
                    try:
                        found = os.fstat(held)
                        if stat.S_ISREG(found.st_mode) and found.st_nlink > 1:
                            raise OSError(f"{inner} has other hard links")
                        if not stat.S_ISLNK(found.st_mode):
                            yield held, found
                    finally:
                        os.close(held)
    finally:
        os.close(folder)
