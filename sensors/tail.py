"""Follows log files, giving each line once across rotations and restarts."""

import contextlib
import fnmatch
import glob
import os
import stat
import sys
from collections import Counter, deque
from pathlib import Path
from typing import Any

import msgspec

from sensors import inotify, rotations
from sensors.base import Context
from sensors.logfile import BLOCK, READ_ERRORS, Hold, LogFile, Place

MAX_FILES = 512  # per sensor; each stays open
LINGER = 300.0  # seconds that a rotated file is kept open after it last grew
LINGER_DELETED = 5.0  # likewise for a deleted one, whose disk space is held meanwhile

_READS_A_LOOK = 32  # a look at the names costs a fifth of what a block does
_ARCHIVES = {".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip"}


class Tail:
    """Without a cursor, the files that exist start at their end. Later ones are read from their start."""

    def __init__(self, patterns: list[Path], context: Context, cursor: Any) -> None:
        self._patterns = patterns
        self._context = context
        self._stored = cursor
        self._files: dict[tuple[int, int], LogFile] = {}
        self._due: deque[LogFile] = deque()
        self._reads = 0  # since the last look at the names
        self._unopened: list[Place] = []  # of files that are out of reach for now
        self._owned: dict[Path, bool] = {}
        self._layout: object = None
        self._stems: tuple[str, ...] = ()
        self._at_rest: object = None  # the files as the last look saw them, if it found nothing to do
        self.counters: Counter[str] = Counter(cursor["counters"] if cursor else {"lines": 0})
        self.problem = ""
        self.source = ""  # the path of the last block

    @property
    def backlog(self) -> bool:
        """Whether the next block was written before `open`. All such blocks come first."""
        return any(file.old for file in self._files.values())

    @property
    def lines(self) -> int:
        return self.counters["lines"]

    @property
    def cursor(self) -> dict[str, Any]:
        places = [file.place for file in self._files.values()] + self._unopened
        paths = [str(pattern) for pattern in self._patterns]
        return {"paths": paths, "counters": dict(self.counters), "files": msgspec.to_builtins(places)}

    def open(self) -> None:
        if self._stored:
            self._unopened = msgspec.convert(self._stored["files"], list[Place])
        # A log that the config has only now named starts at its end too.
        self._look(from_end=not self._stored or self._stored["paths"] != self.cursor["paths"])
        if self._stored:
            for file in self._files.values():
                size = file.stat().st_size if file.rotated_at is None else sys.maxsize
                file.old = size if size > file.place.offset else 0
        self._due.clear()
        self._at_rest = None

    def is_untouched(self) -> bool:
        """Whether a `read` would change nothing. It costs a `stat` of each file, and little more."""
        if self._at_rest is None:
            return False
        found, problems = self._matches()
        return not problems and _picture(found) == self._at_rest

    def read(self, hold: Hold | None = None) -> tuple[bytes, bool]:
        """Up to BLOCK bytes of one file as whole lines of valid UTF-8, and whether to read again at once."""
        if not self._due:
            self._look()
        if not self._due:
            return b"", False
        file = self._due.popleft()
        self.source, was_old = file.place.path, bool(file.old)
        try:
            if not file.holds(file.place):
                self._rewind(file)
                return b"", True
            if file.rotated_at is None:
                block = file.read(self.counters, hold)
                self._reads += 1
                if file.more and was_old == bool(file.old) and self._reads < _READS_A_LOOK:
                    self._due.append(file)
                return block, file.more or was_old or bool(self._due)
            return self._read_rotated(file), True
        except READ_ERRORS as error:
            self.problem = _remedy(Path(self.source), error)
            if not isinstance(error, OSError) or file.rotated_at is not None:
                self._drop(file)
                self.counters["lost_files"] += 1
            file.old = 0
            return b"", False

    def paths(self) -> list[Path]:
        """The files that match now, the last written last. Works without `open`."""
        found = self._matches()[0]
        return sorted(found, key=lambda path: found[path].st_mtime_ns)

    def recent(self, count: int) -> list[bytes]:
        """The last lines, within BLOCK bytes of each file. Works without `open`, and from any thread."""
        lines: list[bytes] = []
        for path in reversed(self.paths()):
            if len(lines) >= count:
                break
            with contextlib.suppress(OSError), contextlib.closing(LogFile(path)) as file:
                if not file.is_compressed():
                    file.skip_to(max(0, file.stat().st_size - BLOCK // 2))
                    lines[:0] = file.read(Counter(), None).split(b"\n")[:-1]
        return lines[max(0, len(lines) - count) :]

    def close(self) -> None:
        inotify.watch(self._changed, ())
        for file in self._files.values():
            file.close()

    def _read_rotated(self, file: LogFile) -> bytes:
        if file.seen != _version(file.stat()):
            file.rotated_at = self._context.now()
            return file.read(self.counters, None)
        block = file.read(self.counters, None, last=True)
        self._drop(file)
        return block

    def _look(self, *, from_end: bool = False) -> None:
        """Brings the open files in step with the names, and queues those that have news."""
        found, problems = self._matches()
        named = {(info.st_dev, info.st_ino): path for path, info in found.items()}
        if named != self._layout or problems:
            self._listen(found)
            self._layout = named
        self._resume(found)
        for key, file in list(self._files.items()):
            if key in named:
                file.place.path, file.rotated_at = str(named[key]), None
            elif file.rotated_at is None:
                self._retire(file)
        if named.keys() - self._files.keys():
            self._rewind_truncated()  # first, so that a copy is not taken for a new log
        for key, path in named.items():
            if key not in self._files:
                try:
                    self._add(path, from_end)
                except OSError as error:
                    problems.append(_remedy(path, error))
                    if from_end:
                        self._unopened.append(Place(str(path), key[1], offset=-1))
        self.problem = "; ".join(problems[:3])
        self._queue({key: found[path] for key, path in named.items()})
        is_busy = self._due or problems or self._unopened or self._files.keys() != named.keys()
        self._at_rest = None if is_busy else _picture(found)

    def _queue(self, named: dict[tuple[int, int], os.stat_result]) -> None:
        due: dict[str, LogFile] = {}  # one for each name, the oldest first, to keep lines in order
        backlog = self.backlog
        for key, file in sorted(self._files.items(), key=lambda item: item[1].rotated_at is None):
            info = named.get(key) or file.stat()
            linger = LINGER if info.st_nlink else LINGER_DELETED
            spent = file.rotated_at is not None and self._context.now() - file.rotated_at > linger
            if file.old or ((spent or file.seen != _version(info)) and not backlog):
                due.setdefault(file.place.path, file)
        self._due, self._reads = deque(due.values()), 0

    def _matches(self) -> tuple[dict[Path, os.stat_result], list[str]]:
        found, problems = {}, []
        for pattern in self._patterns:
            paths = [pattern]
            if glob.has_magic(str(pattern)) and not os.path.lexists(pattern):
                paths = sorted(map(Path, glob.iglob(str(pattern), recursive=True)))  # noqa: PTH207
            faults = [f"no log file matches {pattern}: check `path`"]
            matched = False
            for path in paths:
                try:
                    info = path.stat()
                except OSError as error:
                    faults.append(_remedy(path, error))
                    continue
                if self._is_own(path):
                    faults.append(f"{path} is Guardian's own log, which it never reads")
                elif stat.S_ISREG(info.st_mode) and path.suffix not in _ARCHIVES:
                    found[path], matched = info, True
                else:
                    faults.append(f"{path} is not a plain text file: name a log, or a glob such as *.log")
            if not matched:
                problems.append(faults[-1])
        return found, problems

    def _is_own(self, path: Path) -> bool:
        owned = self._owned.get(path)
        if owned is None:
            if len(self._owned) > 4 * MAX_FILES:
                self._owned.clear()
            real = path.resolve()
            owned = any(real.is_relative_to(own.resolve()) for own in self._context.own_paths)
            self._owned[path] = owned
        return owned

    def _listen(self, found: dict[Path, os.stat_result]) -> None:
        real = [path.resolve() for path in found]
        self._stems = tuple({path.name for path in real})
        inotify.watch(self._changed, {path.parent for path in (*self._patterns, *found, *real)})

    def _changed(self, name: str) -> None:
        if (
            not name
            or name.startswith(self._stems)
            or any(fnmatch.fnmatchcase(name, p.name) for p in self._patterns)
        ):
            self._context.wake()

    def _resume(self, found: dict[Path, os.stat_result]) -> None:
        """Opens the stored places. One whose disk is not mounted yet, or is not readable, waits."""
        places, self._unopened = self._unopened, []
        # Places that are still under their name go first, so that no other is mistaken for them.
        places.sort(key=lambda p: Path(p.path) in found and found[Path(p.path)].st_ino != p.inode)
        for place in places:
            path = Path(place.path)
            if not any(
                fnmatch.fnmatchcase(place.path, str(p).replace("**/", "*")) or p == path
                for p in self._patterns
            ):
                continue
            if not found or (path in found and not os.access(path, os.R_OK)):
                self._unopened.append(place)
            elif place.offset < 0:  # never read, so it starts at its end
                with contextlib.suppress(OSError):
                    self._add(path, from_end=True)
            elif file := rotations.trace(place, self._files):
                self._files[file.identity] = file
            elif path in found:
                self.counters["lost_files"] += 1

    def _retire(self, file: LogFile) -> None:
        """A file lost its name. Its writer may go on, and more rotations may have passed unseen."""
        file.rotated_at = self._context.now()
        for later in rotations.after(file, self._files):
            later.rotated_at = file.rotated_at
            self._files[later.identity] = later

    def _rewind_truncated(self) -> None:
        for file in list(self._files.values()):
            with contextlib.suppress(*READ_ERRORS):
                if file.rotated_at is None and not file.holds(file.place):
                    self._rewind(file)

    def _rewind(self, file: LogFile) -> None:
        """The file was truncated. What had not been read may be in a copy."""
        if copy := rotations.trace(file.place, self._files):
            self._files[copy.identity] = copy
            self._retire(copy)
        file.place, file.seen = Place(file.place.path, file.place.inode), None
        file.old = 0
        self._due.clear()

    def _add(self, path: Path, from_end: bool) -> None:
        if len(self._files) >= MAX_FILES:
            raise OSError(f"the sensor follows {MAX_FILES} files already; narrow `path`")
        with contextlib.ExitStack() as unwanted:
            file = unwanted.enter_context(contextlib.closing(LogFile(path)))
            if file.identity in self._files or file.is_compressed():
                return
            if from_end:
                file.skip_to(file.stat().st_size)
            elif self._is_copy(path, file):
                return
            self._files[file.identity] = file
            unwanted.pop_all()

    def _is_copy(self, path: Path, file: LogFile) -> bool:
        """Between logrotate's copy and its truncate, both files hold the same lines."""
        return any(
            rotations.is_rotation(path, Path(other.place.path)) and other.head().startswith(file.head())
            for other in self._files.values()
            if path.name.startswith(other.place.path.rpartition("/")[2])
        )

    def _drop(self, file: LogFile) -> None:
        file.close()
        del self._files[file.identity]


def _version(info: os.stat_result) -> tuple[int, int]:
    return info.st_size, info.st_mtime_ns


def _picture(found: dict[Path, os.stat_result]) -> object:
    return [(path, info.st_dev, info.st_ino, _version(info)) for path, info in found.items()]


def _remedy(path: Path, error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return f"{path} does not exist: check `path`; it is read as soon as it appears"
    if isinstance(error, PermissionError):
        return f"{path} may not be read: add Guardian's user to the file's group (often adm)"
    return f"cannot read {path}: {error}"
