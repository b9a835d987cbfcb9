"""Follows log files, giving each line once across rotations and restarts."""

import contextlib
import math
import os
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from sensors.base import Context
from sensors.logs import copies, logpaths, rotations
from sensors.logs.logfile import BLOCK, READ_ERRORS, Hold, LineBlock, LogFile, Place, Rewritten, version
from sensors.logs.writes import Writes

MAX_FILES = 512  # per sensor; each stays open
LINGER = 300.0  # seconds that a rotated file is kept open after it last grew
LINGER_DELETED = 5.0  # likewise for a deleted one, whose disk space is held meanwhile
UNENDED_WAIT = 1.0  # seconds that a line waits for its end, before it is taken as a program's last words

_FEW = 16  # while only one file in so many is written to, the others are looked at once a tick
_READS_A_LOOK = 32  # a look at the names costs a fifth of what a block does


class Tail:
    """Without a cursor, the files that exist start at their end. Later ones are read from their start."""

    def __init__(self, patterns: list[Path], context: Context, cursor: Any, encoding: str = "utf-8") -> None:
        self._paths = logpaths.LogPaths(patterns, context.own_paths)
        self._encoding = encoding
        self._context = context
        self._stored = cursor
        self._files: dict[tuple[int, int], LogFile] = {}
        self._saved: dict[LogFile, Any] = {}  # places as the cursor has them, until a read or a look
        self._due: deque[LogFile] = deque()
        self._reads = 0  # since the last look at the names
        self._unopened: list[Place] = []  # of files that are out of reach for now
        self._unended_due: dict[LogFile, float] = {}
        self._layout: object = None
        self._writes = Writes(patterns, context.wake)
        self._full_look_at = -math.inf  # from then on, a look is at every file
        # Set if the last look found nothing to do. It says whether that still holds, from any thread.
        self.is_unchanged: Callable[[], bool] | None = None
        self.counters: Counter[str] = Counter(cursor["counters"] if cursor else {"lines": 0})
        self.problem = ""

    @property
    def backlog(self) -> bool:
        """Whether the next block was written before `open`. All such blocks come first."""
        return any(file.old for file in self._files.values())

    @property
    def cursor(self) -> dict[str, Any]:
        saved = self._saved
        places = [
            saved.get(file) or saved.setdefault(file, _as_stored(file.place)) for file in self._files.values()
        ]
        places += map(_as_stored, self._unopened)
        paths = [logpaths.stored(str(pattern)) for pattern in self._paths.patterns]
        return {"paths": paths, "counters": dict(self.counters), "files": places}

    def open(self) -> None:
        if self._stored:
            places = msgspec.convert(self._stored["files"], list[Place])
            self._unopened = [_renamed(place, logpaths.restored) for place in places]
        # A log that the config has only now named starts at its end too.
        self._look(from_end=not self._stored or self._stored["paths"] != self.cursor["paths"])
        if self._stored:
            for file in self._files.values():
                size = file.stat().st_size if file.rotated_at is None else sys.maxsize
                file.old = size if size > file.place.reach else 0
        self._due.clear()
        self._full_look_at, self.is_unchanged = -math.inf, None

    def recheck(self) -> None:
        self._writes.distrust()

    def read(self) -> tuple[bytes, bool]:
        """Up to BLOCK bytes of one file as lines of valid UTF-8, and whether to read again at once."""
        block, more = self.read_block(None)
        return block.lines, more

    def read_block(self, hold: Hold | None) -> tuple[LineBlock, bool]:
        if not self._due and not self._queue_written():
            self._look()
        if not self._due:
            return LineBlock(), False
        file = self._due.popleft()
        self._saved.pop(file, None)
        try:
            block, more = self._read(file, hold)
        except READ_ERRORS as error:
            self.problem = logpaths.remedy(Path(file.place.path), error)
            self._unended_due.pop(file, None)
            if not isinstance(error, OSError) or file.rotated_at is not None:
                self._drop(file)
                self.counters["lost_files"] += 1
            file.old = 0
            return LineBlock(), False
        if more and not self._due:  # such as a rotation, which only a full look can go on with
            self._full_look_at = -math.inf
        return block, more

    def again_in(self) -> float | None:
        """Seconds until a line that has not ended is due."""
        return max(0.0, min(self._unended_due.values()) - self._context.now()) if self._unended_due else None

    def before(self) -> Iterator[LineBlock]:
        """The last lines that are not to be read, of each file."""
        for file in self._files.values():
            with contextlib.suppress(*READ_ERRORS):
                yield file.before()

    def paths(self) -> list[Path]:
        """The files that match now, the last written last. Works without `open`."""
        found = self._paths.matches(self._paths.listing())[0]
        return sorted(found, key=lambda path: found[path].st_mtime_ns)

    def recent(self, count: int) -> list[bytes]:
        """The last lines, within BLOCK bytes of each file. Works without `open`, and from any thread."""
        lines: list[bytes] = []
        for path in reversed(self.paths()):
            if len(lines) >= count:
                break
            with contextlib.suppress(OSError), contextlib.closing(LogFile(path, self._encoding)) as file:
                if not file.is_compressed():
                    file.skip_to(max(0, file.stat().st_size - BLOCK // 2))
                    lines[:0] = file.read().lines.split(b"\n")[:-1]
        return lines[max(0, len(lines) - count) :]

    def close(self) -> None:
        self._writes.close()
        for file in self._files.values():
            file.close()

    def _read(self, file: LogFile, hold: Hold | None) -> tuple[LineBlock, bool]:
        try:
            fetched = file.fetch()
        except Rewritten:
            self._rewind(file)
            return LineBlock(), True
        is_rotated, was_old, offset = file.rotated_at is not None, bool(file.old), file.place.offset
        # After the fetch, so that whatever is copied later is known by the bytes in hand.
        if not (is_rotated or file.place.reach) and self._adopt(rotations.unseen(file, self._files)):
            return LineBlock(), True
        if is_rotated and file.seen != fetched.version:
            file.rotated_at = self._context.now()
        is_spent = self._is_spent(file, file.stat())
        last = is_spent or was_old or self._is_overdue(file)
        block = file.take(fetched, self.counters, None if is_rotated else hold, last=last)
        if not file.unended or file.place.offset != offset:
            self._unended_due.pop(file, None)
        if file.unended:
            self._unended_due.setdefault(file, self._context.now() + UNENDED_WAIT)
        if is_spent:
            self._drop(file)
        elif not is_rotated:
            self._reads += 1
            if file.more and was_old == bool(file.old) and self._reads < _READS_A_LOOK:
                self._due.append(file)
        return block, is_rotated or file.more or was_old or bool(self._due)

    def _is_spent(self, file: LogFile, info: os.stat_result) -> bool:
        linger = LINGER if info.st_nlink else LINGER_DELETED
        return file.rotated_at is not None and self._context.now() - file.rotated_at > linger

    def _is_overdue(self, file: LogFile) -> bool:
        return file in self._unended_due and self._unended_due[file] <= self._context.now()

    def _queue_written(self) -> bool:
        """Queues just the files that inotify has named, so that a line costs the same among many files."""
        written, now = self._writes.take(), self._context.now()
        is_enough = now < self._full_look_at and 0 < len(written) * _FEW <= len(self._files)
        if not is_enough or self.backlog or not written <= self._files.keys():
            return False
        self._due, self._reads, self.is_unchanged = deque(self._files[key] for key in written), 0, None
        return True

    def _look(self, *, from_end: bool = False) -> None:
        """Brings the open files in step with the names, and queues those that have news."""
        self._saved.clear()
        listing, self._full_look_at = self._paths.listing(), self._context.now() + self._context.tick
        found, problems = self._paths.matches(listing)
        named = {(info.st_dev, info.st_ino): path for path, info in found.items()}
        if named != self._layout or problems:
            self._writes.listen(found)
            self._layout = named
        self._resume(found)
        replaced = {}
        for key, file in list(self._files.items()):
            if key in named:
                _rename(file, named[key])
            elif file.rotated_at is None:
                replaced[file.place.path] = file
                self._retire(file)
        if named.keys() - self._files.keys():
            self._rewind_truncated()  # first, so that a copy is not taken for a new log
        for key, path in named.items():
            if key not in self._files:
                try:
                    self._add(path, from_end, replaced.get(str(path)))
                except OSError as error:
                    problems.append(logpaths.remedy(path, error))
                    if from_end:
                        self._unopened.append(Place(str(path), key[1], offset=-1))
        self.problem = "; ".join(problems[:3])
        self._queue({key: found[path] for key, path in named.items()})
        is_busy = self._due or self._unended_due or problems or self._unopened
        is_at_rest = not is_busy and self._files.keys() == named.keys()
        self.is_unchanged = partial(self._paths.looks_like, logpaths.picture(listing)) if is_at_rest else None

    def _queue(self, named: dict[tuple[int, int], os.stat_result]) -> None:
        due: dict[str, LogFile] = {}  # one for each name, the oldest first, to keep lines in order
        backlog = self.backlog
        for key, file in sorted(self._files.items(), key=lambda item: item[1].rotated_at is None):
            info = named.get(key) or file.stat()
            has_news = file.seen != version(info) or self._is_spent(file, info) or self._is_overdue(file)
            if file.old or (has_news and not backlog):
                due.setdefault(file.place.path, file)
        self._due, self._reads = deque(due.values()), 0

    def _resume(self, found: dict[Path, os.stat_result]) -> None:
        """Opens the stored places. One whose disk is not mounted yet, or is not readable, waits."""
        places, self._unopened = self._unopened, []
        # Places that are still under their name go first, so that no other is mistaken for them.
        places.sort(key=lambda p: Path(p.path) in found and found[Path(p.path)].st_ino != p.inode)
        for place in places:
            path = Path(place.path)
            if not self._paths.cover(path):
                continue
            if not found or (path in found and not os.access(path, os.R_OK)):
                self._unopened.append(place)
            elif place.offset < 0:  # never read, so it starts at its end
                with contextlib.suppress(OSError):
                    self._add(path, from_end=True)
            elif file := rotations.trace(place, self._encoding, self._files):
                self._files[file.identity] = file
            elif path in found:
                self.counters["lost_files"] += 1

    def _retire(self, file: LogFile) -> None:
        """A file lost its name. Its writer may go on, and more rotations may have passed unseen."""
        file.rotated_at = self._context.now()
        self._adopt(rotations.after(file, self._files))

    def _adopt(self, rotated: list[LogFile]) -> bool:
        """Says whether there were any. They are read before their log."""
        for file in rotated:
            if self._is_copy(file):
                file.close()
                continue
            file.rotated_at, file.old = self._context.now(), sys.maxsize * self.backlog
            self._files[file.identity] = file
            self._due.clear()
        return bool(rotated)

    def _rewind_truncated(self) -> None:
        for file in list(self._files.values()):
            with contextlib.suppress(*READ_ERRORS):
                if file.rotated_at is None and not file.holds(file.place):
                    self._rewind(file)

    def _rewind(self, file: LogFile) -> None:
        """The file was truncated. What had not been read may be in a copy."""
        place, file.place = file.place, Place(file.place.path, file.place.inode, origin=file.place.origin)
        rotations.unseen(file, self._files)
        if copy := rotations.trace(place, self._encoding, self._files):
            self._files[copy.identity] = copy
            self._retire(copy)
        file.seen, file.old = None, 0
        self._unended_due.pop(file, None)
        self._due.clear()

    def _add(self, path: Path, from_end: bool, replaced: LogFile | None = None) -> None:
        if len(self._files) >= MAX_FILES:
            raise OSError(f"the sensor follows {MAX_FILES} files already; narrow `path`")
        with contextlib.ExitStack() as unwanted:
            file = unwanted.enter_context(contextlib.closing(LogFile(path, self._encoding)))
            if file.identity in self._files or file.is_compressed():
                return
            if from_end:
                file.skip_to(file.stat().st_size)
            elif self._is_copy(file, path):
                return
            elif replaced and not rotations.was_rotated(replaced):
                file.skip_to(copies.end_of_shared(replaced, file))
            if not file.place.reach:
                rotations.unseen(file, self._files)
            logs = (log.place.path for log in self._files.values())
            file.place.origin = next((log for log in logs if _may_be_rotation(path, log)), "")
            self._files[file.identity] = file
            unwanted.pop_all()
        # Whole logs may have come and gone since the last one of this name was rotated.
        for earlier in [log for log in self._files.values() if log.place.path == str(path)][-2:-1]:
            self._adopt(rotations.after(earlier, self._files))

    def _is_copy(self, file: LogFile, path: Path | None = None) -> bool:
        """Whether it is the copy of a log that has yet to be truncated. Without `path`, it is a rotation."""
        with contextlib.suppress(*READ_ERRORS):
            return any(
                rotations.is_being_copied(log, file)
                for log in self._files.values()
                if log.rotated_at is None
                and (_may_be_rotation(path, log.place.path) if path else log.place.path == file.place.path)
            )
        return False

    def _drop(self, file: LogFile) -> None:
        file.close()
        del self._files[file.identity]
        self._unended_due.pop(file, None)


def _may_be_rotation(path: Path, log: str) -> bool:
    return str(path).startswith(log) and rotations.is_rotation(path, Path(log))


def _rename(file: LogFile, path: Path) -> None:
    place = file.place
    if len(str(path)) > len(place.path) and path.name.startswith(Path(place.path).stem):
        place.origin = place.origin or place.path
    place.path, file.rotated_at = str(path), None


def _renamed(place: Place, spell: Callable[[str], str]) -> Place:
    return replace(place, path=spell(place.path), origin=spell(place.origin))


def _as_stored(place: Place) -> Any:
    return msgspec.to_builtins(_renamed(place, logpaths.stored))
