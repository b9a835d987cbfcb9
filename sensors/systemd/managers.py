"""Keeps a watcher on each manager that runs, and says which of them cannot be seen."""

import glob
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from fnmatch import translate

from machine import bus
from machine.bus import SYSTEM, Manager
from sensors.systemd.watcher import KINDS, Update, Watcher

FIRST_LOOK = 30.0  # seconds for which the first poll waits for all the units
USER_FIRST_LOOK = 3.0  # a user can make theirs hang
OUTAGE = 15.0  # seconds without a connection that are usual, as when systemd is upgraded

# Podman's health checks, and the services that handle one connection each.
_FLEETING = re.compile(r"[0-9a-f]{64}(-[0-9a-f]+)?\.|[^@]+@\d+-[\d.:a-f-]+\.service$")


class Managers:
    def __init__(self, globs: Iterable[str], remembered: Iterable[str], wake: Callable[[], None]) -> None:
        globs = [each.removeprefix("unit:") for each in globs]
        globs = [
            each if glob.has_magic(each) or each.rpartition(".")[2] in KINDS else f"{each}.service"
            for each in globs
        ]
        self.named = [each for each in globs if not glob.has_magic(each)]
        self.watchers: dict[Manager, Watcher] = {}
        self._pattern = re.compile("|".join(map(translate, globs)))
        self._remembered = [each.removeprefix("unit:") for each in remembered]
        self._updates: deque[Update] = deque()
        self._forbidden: list[Manager] = []
        self._wake = wake

    def find(self) -> list[Manager]:
        """Follows the managers that have come, and gives those that have gone."""
        running = bus.managers()
        self._forbidden = [each for each in bus.user_managers() if each not in running]
        gone = [each for each in self.watchers if each not in running]
        for manager in gone:
            self.watchers.pop(manager).stop()
        for manager in running:
            if manager not in self.watchers:
                self._watch(manager)
        return gone

    def wait_for_first_look(self) -> None:
        began = time.monotonic()
        for manager, watcher in self.watchers.items():
            deadline = began + FIRST_LOOK if manager == SYSTEM else time.monotonic() + USER_FIRST_LOOK
            watcher.has_tried.wait(deadline - time.monotonic())

    def updates(self) -> Iterator[Update]:
        followed = {manager.account for manager in self.watchers}
        for _ in range(len(self._updates)):
            if (update := self._updates.popleft()).unit.manager in followed:
                yield update

    def lost(self) -> dict[str, str]:
        """By account, why a manager that was seen is out of sight."""
        return {
            manager.account: f"{manager} cannot be read: {_why(watcher.failure)}"
            for manager, watcher in self.watchers.items()
            if watcher.failure and self._is_lost(watcher)
        }

    def unseen(self) -> list[str]:
        said = (
            [] if SYSTEM in self.watchers else ["systemd does not run here, so its services are not watched"]
        )
        said += [
            f"the units of {manager} are not watched: {_why(watcher.failure)}"
            for manager, watcher in self.watchers.items()
            if watcher.failure and not (watcher.has_seen or self._is_lost(watcher))
        ]
        if names := ", ".join(each.account for each in self._forbidden):
            said.append(f"the user units of {names} are not watched, as that takes root")
        return said

    def close(self) -> None:
        for watcher in self.watchers.values():
            watcher.stop()

    def _is_lost(self, watcher: Watcher) -> bool:
        if watcher.has_seen:
            return time.monotonic() - watcher.failing_since > OUTAGE
        return bool(self._remembered_of(watcher.manager))

    def _remembered_of(self, manager: Manager) -> list[str]:
        places = (key.rpartition("/") for key in self._remembered)
        return [name for account, _, name in places if account == manager.account]

    def _watch(self, manager: Manager) -> None:
        def is_wanted(name: str) -> bool:
            key = manager.subject(name).removeprefix("unit:")
            return bool(self._pattern.match(name) or self._pattern.match(key)) and not _FLEETING.match(name)

        def deliver(update: Update) -> None:
            self._updates.append(update)
            if manager not in self.watchers or self.watchers[manager].has_tried.is_set():
                self._wake()

        known = self._remembered_of(manager) + [key.rpartition("/")[2] for key in self.named]
        self.watchers[manager] = Watcher(manager, is_wanted, filter(is_wanted, known), deliver, self._wake)


def _why(error: OSError) -> str:
    return error.strerror or str(error)
