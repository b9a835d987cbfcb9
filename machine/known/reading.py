"""Reaches a service's files without following a link that another account can replace, or a remote mount."""

import errno
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from machine.known.accounts import writers_of
from machine.space.mounts import Mount, mounts

MOST_BYTES = 256 << 10
MOST_LINKS = 20


class Place(NamedTuple):
    """A name in an open folder, which nobody can swap for another while it is held."""

    folder: int
    name: str
    path: str  # without links
    writers: frozenset[int]  # the accounts besides root that can replace it

    def status(self) -> os.stat_result | None:
        try:
            return os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)
        except FileNotFoundError:
            return None

    def target(self) -> str:
        return os.readlink(self.name, dir_fd=self.folder)

    def open(self, flags: int = os.O_RDONLY) -> int:
        return os.open(self.name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self.folder)

    def read(self) -> bytes:
        if (found := self.status()) and not stat.S_ISREG(found.st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file", self.path)
        with os.fdopen(self.open(), "rb") as file:
            data = file.read(MOST_BYTES + 1) or b""
        if len(data) > MOST_BYTES:
            raise OSError(errno.EFBIG, f"it is larger than {MOST_BYTES >> 10} KiB", self.path)
        return data


@contextmanager
def place_of(path: str, follow: bool = False) -> Iterator[Place]:
    """With `follow`, the place that a link there leads to. Raises OSError if its folder is out of reach."""
    names = [name for name in reversed(path.split("/")) if name]
    walked, links = [Place(os.open("/", os.O_PATH), ".", "", frozenset())], 0
    try:
        while names:
            name, above = names.pop(), walked[-1]
            if name in (".", ".."):
                if name == ".." and walked[1:]:
                    os.close(walked.pop().folder)
                continue
            place = above._replace(name=name, path=f"{above.path}/{name}")
            if (mount := mount_at(place.path)) and mount.may_hang:
                raise OSError(errno.EREMOTE, "it is on a mount that may not answer", place.path)
            found = place.status()
            is_link = found is not None and stat.S_ISLNK(found.st_mode)
            if found and is_link and (names or follow):
                if (place.writers | {found.st_uid}) - {0, os.geteuid()} or (links := links + 1) > MOST_LINKS:
                    raise OSError(errno.ELOOP, "another account can replace this link", place.path)
                target = place.target()
                names += filter(None, reversed(target.split("/")))
                names += [".."] * len(walked) * target.startswith("/")
            elif names:
                folder = place.open(os.O_PATH | os.O_DIRECTORY)
                walked.append(Place(folder, ".", place.path, place.writers | writers_of(os.fstat(folder))))
            else:
                yield place
                return
        yield walked[-1]._replace(path=walked[-1].path or "/")
    finally:
        for each in walked:
            os.close(each.folder)


def read(path: str) -> bytes:
    with place_of(path, follow=True) as place:
        return place.read()


def status_of(path: str, follow: bool = False) -> os.stat_result | None:
    """None if it is absent. Raises OSError if that is not known."""
    with suppress(FileNotFoundError, NotADirectoryError), place_of(path, follow) as place:
        return place.status()
    return None


def real(path: str) -> str:
    """Without the links that may be followed."""
    with suppress(OSError), place_of(path, follow=True) as place:
        return place.path
    return path


def names_in(folder: str, most: int = 1000) -> list[str]:
    """Sorted. None at all if there are more than `most`, or the folder is out of reach."""
    names: list[str] = []
    with suppress(OSError), place_of(folder, follow=True) as place:
        opened = place.open(os.O_RDONLY | os.O_DIRECTORY)
        try:
            with os.scandir(opened) as entries:
                names = [entry.name for entry, _ in zip(entries, range(most + 1), strict=False)]
        finally:
            os.close(opened)
    return sorted(filter(str.isprintable, names)) if len(names) <= most else []


def controllers(path: str) -> frozenset[int]:
    """The accounts besides root that can change what a path holds."""
    try:
        with place_of(path, follow=True) as place:
            return place.writers | (writers_of(found) if (found := place.status()) else frozenset())
    except OSError as error:
        above = error.filename if error.errno == errno.ELOOP else path
        return controllers(str(Path(above).parent)) if above != "/" else frozenset()


def mount_at(path: str) -> Mount | None:
    return _mounts(int(time.monotonic())).get(path)


@lru_cache(1)
def _mounts(_second: int) -> dict[str, Mount]:
    return {each.point: each for each in mounts()}
