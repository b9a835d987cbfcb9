"""One thread that wakes every log sensor whose folders change. Ticks cover what it cannot see."""

import contextlib
import threading
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from inotify_simple import INotify, flags

_CHANGES = flags.MODIFY | flags.CREATE | flags.MOVED_TO
_PAUSE = 0.01  # seconds between rounds, so that a busy writer does not cost a wake for each line


class Listener(Protocol):
    """A name is "" for a folder."""

    def cares_for(self, name: str) -> bool:
        """The answer is remembered until the next call of `watch`."""

    def hear(self, folder: int, name: str, is_write: bool) -> None: ...


_lock = threading.Lock()
_inotify: INotify | None = None
_listeners: dict[int, set[Listener]] = {}


def watch(listener: Listener, folders: Iterable[Path]) -> dict[Path, int]:
    """Replaces the folders that `listener` hears of, and gives their numbers. With none, it hears no more."""
    with _lock:
        _caring.cache_clear()
        numbers = {}
        for folder in folders:
            with contextlib.suppress(OSError):  # not there yet, or the kernel's limit is reached
                numbers[folder] = _started().add_watch(folder, _CHANGES)
        wanted = set(numbers.values())
        for descriptor in wanted:
            _listeners.setdefault(descriptor, set()).add(listener)
        for descriptor in _listeners.keys() - wanted:
            _listeners[descriptor].discard(listener)
            if not _listeners[descriptor]:
                del _listeners[descriptor]
                with contextlib.suppress(OSError):  # the folder is gone, and its watch with it
                    _started().rm_watch(descriptor)
    return numbers


@lru_cache(maxsize=2048)
def _caring(folder: int, name: str) -> list[Listener]:
    """Hundreds of sensors may share a folder."""
    return [listener for listener in _listeners.get(folder, ()) if listener.cares_for(name)]


def _started() -> INotify:
    global _inotify
    if _inotify is None:
        _inotify = INotify()
        threading.Thread(target=_relay, args=(_inotify,), name="inotify", daemon=True).start()
    return _inotify


def _relay(inotify: INotify) -> None:
    pause = threading.Event()
    while True:
        changes = {
            (event.wd, "" if event.mask & flags.ISDIR else event.name, event.mask == flags.MODIFY)
            for event in inotify.read()
        }
        with _lock:
            calls = [(listener, change) for change in changes for listener in _caring(*change[:2])]
        for listener, change in calls:
            listener.hear(*change)
        pause.wait(_PAUSE)
