"""Works out what a service has loaded, which becomes its known good once it has proved healthy."""

import time
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from machine.known.config_tests import run_tests
from machine.known.entries import BY_RIGHTS, UNLOADED, Seen, kinds_of_change, see, with_contents
from machine.known.files import COPIED, Search
from machine.known.good import Entry, Snapshot
from machine.known.reading import status_of
from machine.known.service import Service
from machine.known.versions import changed_at, versions_of
from machine.space.mounts import is_under
from state.history import DAY

MOST_BYTES = 2 << 20  # of one service's copies; of its other files, only owner and mode are kept
JUST_NOW = 60


class Lesson(NamedTuple):
    snapshot: Snapshot
    copies: dict[str, bytes]  # by path

    def equals(self, other: Snapshot | None) -> bool:
        """Data that has come or gone counts only once a day, or a job would teach a lesson at each run."""
        if other is None:
            return False
        mine = self.snapshot
        if mine.at > other.at + DAY:
            return replace(mine, at=other.at) == other
        for path in mine.entries.keys() | other.entries.keys():
            new, old = mine.entries.get(path), other.entries.get(path)
            if new and old and new.owns_all != old.owns_all:
                return False
            is_data = all(each.role == "data" for each in (new, old) if each)
            if kinds_of_change(old, new) and (not is_data or (new and old)):
                return False
        return replace(mine, at=other.at, entries=other.entries) == other


class Survey:
    def __init__(self, service: Service, old: Snapshot | None, own: Collection[Path]) -> None:
        """`own` are Guardian's files and folders, which it never copies."""
        self._service, self._old, self._own = service, old, own
        self._search = Search(service)
        self._stale_start = old.stale_start if old else 0
        self._is_behind = False  # it has yet to load some text

    def lesson(self) -> Lesson:
        entries: dict[str, Entry] = {}
        copies: dict[str, bytes] = {}
        room = MOST_BYTES
        for path, file in self._search.files.items():
            if is_under(path, map(str, self._own)):
                continue
            with suppress(OSError):
                seen = see(path, file.role, file.is_foreign)
                if (room := room - len(seen.data or b"")) < 0:
                    seen = see(path, "data" if file.role in COPIED else file.role, file.is_foreign)
                if seen.entry and seen.entry.uid and path in self._search.data_folders:
                    seen = seen._replace(entry=with_contents(path, seen.entry))
                if entry := self._loaded(path, seen):
                    entries[path] = entry
                    copies |= {path: seen.data} if seen.data is not None else {}
        patterns, programs = list(self._search.patterns), self._search.programs
        if old := self._old:
            missing = {path: entry for path, entry in old.entries.items() if path not in entries}
            self._is_behind |= any(self._misses(path, entry) for path, entry in missing.items())
            if self._is_behind:  # the files that it runs with may name others than those that are there now
                entries |= {path: each for path, each in missing.items() if self._may_use(path, each)}
                patterns = old.patterns
        versions = versions_of(self._service, programs)
        if old and changed_at(programs) > self._service.started:  # it still runs the old version
            programs, versions = old.programs, old.versions
        return Lesson(Snapshot(time.time(), entries, patterns, programs, versions, self._stale_start), copies)

    def _loaded(self, path: str, seen: Seen) -> Entry | None:
        """As the service has it."""
        now, good = seen.entry, self._old.entries.get(path) if self._old else None
        kinds = kinds_of_change(good, now)
        if now is None or not kinds or self._has_loaded(seen, now):
            return now
        if good is None and not now.content:
            return now  # there is no earlier owner or mode to prefer
        names_nothing = now.role in ("secret", "names") or (good and good.content == UNLOADED)
        self._is_behind |= not names_nothing and any(kind not in BY_RIGHTS for kind in kinds)
        return good if self._old else replace(now, content=UNLOADED)

    def _has_loaded(self, seen: Seen, entry: Entry) -> bool:
        service = self._service
        loaded_at = service.loaded_at(entry.role)
        if seen.changed_at > loaded_at:
            # What a service writes to gets a new date each time, which hides that of a new owner or mode.
            is_busy = not entry.content and seen.written_at == seen.changed_at
            return is_busy and loaded_at > time.time() - JUST_NOW
        if entry.role == "unit" and self._old:
            if service.needs_daemon_reload:
                self._stale_start = service.started
            return self._stale_start != service.started
        return seen.changed_at <= service.started or entry.role != "config" or self._passes_test

    @cached_property
    def _passes_test(self) -> bool:
        """A program that is told to reload a bad config often goes on with the old one."""
        tested = run_tests(self._service, self._search, {})
        return tested is None or tested.passed

    def _may_use(self, path: str, entry: Entry) -> bool:
        with suppress(OSError):
            return bool(status_of(path)) or self._misses(path, entry)
        return True

    def _misses(self, path: str, entry: Entry) -> bool:
        """Whether it was removed after the service loaded it."""
        with suppress(OSError):
            seen = see(path, entry.role)
            is_stale = entry.role == "unit" and self._service.needs_daemon_reload
            is_later = is_stale or seen.changed_at > self._service.loaded_at(entry.role)
            return bool(entry.content) and seen.entry is None and is_later
        return False
