"""Wakes one sensor when its logs change, and tells it which of them were written to."""

import fnmatch
import os
from collections.abc import Callable
from pathlib import Path

from sensors.logs import inotify

Identity = tuple[int, int]  # a file's device and inode

_UNKNOWN = (-1, -1)  # stands for any change but a write to a known file


class Writes:
    def __init__(self, patterns: list[Path], wake: Callable[[], None]) -> None:
        self._patterns, self._wake = patterns, wake
        self._stems: tuple[str, ...] = ()
        self._identities: dict[tuple[int, str], Identity] = {}  # by folder and name
        self._written: set[Identity] = set()

    def listen(self, found: dict[Path, os.stat_result]) -> None:
        real = {path.resolve(): (info.st_dev, info.st_ino) for path, info in found.items()}
        self._stems = tuple({path.name for path in real})
        folders = inotify.watch(self, {path.parent for path in (*self._patterns, *found, *real)})
        self._identities = {(folders.get(path.parent, -1), path.name): real[path] for path in real}

    def take(self) -> set[Identity]:
        """Those that changed since the last call. One that is of no file means that anything may have."""
        return {self._written.pop() for _ in range(len(self._written))}  # the other thread may be adding

    def distrust(self) -> None:
        self._written.add(_UNKNOWN)

    def close(self) -> None:
        inotify.watch(self, ())

    def cares_for(self, name: str) -> bool:
        is_named = any(fnmatch.fnmatchcase(name, pattern.name) for pattern in self._patterns)
        return is_named or not name or name.startswith(self._stems)

    def hear(self, folder: int, name: str, is_write: bool) -> None:
        self._written.add(self._identities.get((folder, name), _UNKNOWN) if is_write else _UNKNOWN)
        self._wake()
