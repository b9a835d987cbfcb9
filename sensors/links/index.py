"""The files under a folder and the paths that they link to, kept fresh by their times."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from sensors.links.documents import Document
from sensors.links.markup import title_of
from sensors.links.pages import is_page
from sensors.links.targets import Targets

MOST_FILES = 200_000

# A reload builds the new sensors while the old ones still exist, and so need not read every page again.
_last_refreshed: WeakValueDictionary[object, "Index"] = WeakValueDictionary()


class Entry(NamedTuple):
    stamp: int = 0
    title: str = ""
    targets: tuple[str, ...] = ()
    is_blank: bool = True  # empty or unread


def stamp_of(status: os.stat_result) -> int:
    # ctime as well, since rsync and tar set mtime back.
    return hash((status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino))


class Index:
    def __init__(self, folder: Path, hosts: Collection[str], without: Path | None = None) -> None:
        self.folder = folder
        self.files: dict[str, Entry] = {}
        self.targets: set[str] = set()
        self.version = 0  # goes up when a refresh finds a change
        self._hosts = hosts
        self._without = without
        self._key = folder, frozenset(hosts)
        if earlier := _last_refreshed.get(self._key):
            self.files = earlier.files  # which is only ever replaced, never changed

    def refresh(self) -> None:
        """Reads the pages that changed. Raises OSError if the folder is unreadable, empty or too large."""
        files, targets = {}, Targets(self._hosts)
        for file, stamp in self._walk():
            known = self.files.get(file)
            files[file] = known if known and known.stamp == stamp else self._entry(file, stamp, targets)
            if len(files) > MOST_FILES:
                raise OSError(f"{self.folder} holds more than {MOST_FILES:,} files")
        if not files:
            raise OSError(f"{self.folder} is empty")
        _last_refreshed[self._key] = self
        if files != self.files or not self.targets:
            self.version += files != self.files
            self.files = files
            self.targets = set[str]().union(*(entry.targets for entry in files.values()))

    def clear(self) -> None:
        self.files, self.targets = {}, set()

    def read(self, file: str) -> Document:
        return Document(self.folder, file, self._hosts)

    def linking(self, paths: set[str]) -> dict[str, list[str]]:
        """The files that link to each of the paths."""
        found = defaultdict(list)
        for file in sorted(file for file, entry in self.files.items() if not paths.isdisjoint(entry.targets)):
            for path in paths.intersection(self.files[file].targets):
                found[path].append(file)
        return found

    def _entry(self, file: str, stamp: int, targets: Targets) -> Entry:
        if not stamp:
            return Entry()
        try:
            document = self.read(file)
        except OSError:
            return Entry()  # one unreadable page does not hide the rest
        return Entry(stamp, title_of(document.text), targets.of(document), not document.text)

    def _walk(self) -> Iterator[tuple[str, int]]:
        """Each file, with a stamp if it is a page to read. Follows no symbolic link."""
        folders = [""]
        while folders:
            folder = folders.pop()
            try:
                with os.scandir(f"{self.folder}{folder}") as entries:
                    found = [(entry, _page_stamp(entry)) for entry in entries if _is_public(entry.name)]
            except OSError:
                if not folder:
                    raise
                continue
            for entry, stamp in found:
                if not entry.is_dir(follow_symlinks=False):
                    yield f"{folder}/{entry.name}", stamp
                elif entry.path != str(self._without):
                    folders.append(f"{folder}/{entry.name}")


def require_content(folder: Path) -> None:
    """Raises OSError if the folder is unreadable or empty, as in the middle of a deploy."""
    with os.scandir(folder) as entries:
        if not any(_is_public(entry.name) for entry in entries):
            raise OSError(f"{folder} is empty")


def _is_public(name: str) -> bool:
    return not name.startswith(".") and name != "node_modules" and name.isprintable()


def _page_stamp(entry: os.DirEntry[str]) -> int:
    try:
        is_read = is_page(entry.name) and entry.is_file(follow_symlinks=False)
        return stamp_of(entry.stat()) if is_read else 0
    except FileNotFoundError:
        return 0
