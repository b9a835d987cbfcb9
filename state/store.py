"""The one SQLite file that is the truth, and the batches in which it changes."""

import errno
import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from state import reserve, schema
from state.clock import Anchor, Clock, Timeline
from state.journal import FORMAT, Journal
from state.records import LIVE, Case, CaseState, Change

T = TypeVar("T")
FILE = "state.db"
EVENTS_AT_ONCE = 1000
LEAST_ROOM = 64 * 1024  # bytes that an ordinary write may need
CHECKED_WHOLE = 32 << 20  # bytes up to which a check of the whole file delays no start


class StorageError(Exception):
    """The state cannot be read or written just now."""


def timestamp(wall: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(wall)) + f".{int(wall % 1 * 1000):03d}Z"


def _try_writing(folder: Path) -> None:
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(LEAST_ROOM))
    except OSError as error:  # without the file's random name, so that the reason is the same at each tick
        raise OSError(error.errno, error.strerror) from None


class Batch:
    """Writes that commit together or not at all. It can wait for a full disk and be committed later."""

    def __init__(self, store: "Store") -> None:
        self.store = store
        self.statements: list[tuple[str, Sequence[Any]]] = []
        self.events: list[dict[str, Any]] = []
        self._facts: dict[str, int] = {}  # where each is put, so that a batch that waits does not grow

    def execute(self, sql: str, *values: Any) -> None:
        self.statements.append((sql, values))

    def put(self, name: str, value: Any) -> None:
        at = self._facts.setdefault(name, len(self.statements))
        row = name, msgspec.json.encode(value)
        self.statements[at : at + 1] = [("INSERT OR REPLACE INTO facts VALUES (?, ?)", row)]

    def save(self, record: Case | Change) -> None:
        if isinstance(record, Case):
            table, live, at = "cases", record.state != CaseState.CLOSED, record.opened_at
        else:
            table, live, at = "changes", record.state in LIVE, record.last_at
        row = record.id, record.rule, record.key, live, at, msgspec.json.encode(record)
        self.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?, ?, ?, ?)", *row)

    def record(self, kind: str, text: str, **fields: Any) -> None:
        """Adds an event to the journal. `text` says it in a sentence."""
        wall = self.store.clock.wall()
        said = {name: value for name, value in {"text": text, **fields}.items() if value not in (None, "")}
        event = {"v": FORMAT, "ts": timestamp(wall), "kind": kind, **self.store.mask(said)}
        self.events.append(event)
        row = wall, kind, event.get("incident"), msgspec.json.encode(event)
        self.execute("INSERT INTO events (wall, kind, incident, body) VALUES (?, ?, ?, ?)", *row)


class Store:
    """Safe to share between threads, and to open from several processes."""

    def __init__(self, folder: Path, clock: Clock, mask: Callable[[Any], Any] = lambda value: value) -> None:
        self.folder, self.clock, self.mask = folder, clock, mask
        self._path = folder / FILE
        self._lock = threading.RLock()
        self.is_journal_behind = False
        self._keeps_reserve = False
        self.writes = 0  # by this process
        self._listeners: list[Callable[[dict[str, Any]], None]] = []
        with self._explained():
            if not self._path.exists():
                self._create()
            self._db = sqlite3.connect(self._path, timeout=10, isolation_level=None, check_same_thread=False)
            self._file = self._path.stat()
            self._check_version()
            # Not WAL, which fails on network and Windows file systems.
            self._db.execute("PRAGMA journal_mode = PERSIST")
            self._db.execute("PRAGMA journal_size_limit = 1000000")
            self._db.execute("PRAGMA cache_size = -512")
        self._journal = Journal(folder / "journal", self.get("journal", int, 0))
        self.timeline = Timeline(clock, self.get("anchor", Anchor, None))

    def _create(self) -> None:
        was_used = any(self.folder.glob("journal/*.jsonl")) or (self.folder / f"{FILE}-journal").exists()
        if was_used and not self._path.exists():  # another process may just have made it
            raise self._damaged("it is missing, though there is a journal")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Made aside, so that an empty state file can only mean damage.
        draft = self.folder / f"{FILE}.{os.urandom(4).hex()}"
        try:
            draft.touch(mode=0o600)
            with closing(sqlite3.connect(draft)) as db, db:
                db.executescript(f"BEGIN; {schema.SCHEMA}")
                anchor = Timeline(self.clock, None).anchor()
                db.execute("INSERT INTO facts VALUES ('anchor', ?)", (msgspec.json.encode(anchor),))
            with suppress(FileExistsError):
                self._path.hardlink_to(draft)
        finally:
            draft.unlink(missing_ok=True)

    def _check_file(self) -> None:
        with suppress(FileNotFoundError):
            if os.path.samestat(self._path.stat(), self._file):
                return
        raise self._damaged("it was deleted or replaced while Guardian ran")

    def _check_version(self) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version == 0:
            raise self._damaged("it is empty")
        if version > schema.VERSION:
            raise StorageError(f"{self._path} was written by a newer Guardian (format {version})")

    def _damaged(self, why: str) -> StorageError:
        return StorageError(
            f"{self._path} is damaged: {why}. Restore it from a backup, or move {self.folder} aside "
            "to start again, which forgets today's spending and all approvals."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, sqlite3.ProgrammingError, OSError) as error:
            raise StorageError(f"cannot use the state in {self.folder}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise self._damaged(str(error)) from error

    def obstacle(self) -> str:
        """Why a write would fail just now, or nothing. It syncs nothing, so each tick can ask."""
        try:
            with self._explained():
                self._check_file()
                disk = os.statvfs(self.folder)
                is_tight = disk.f_bavail * disk.f_frsize < LEAST_ROOM or (disk.f_files and not disk.f_favail)
                with self._lock:
                    is_tight = is_tight and not reserve.is_left(self._db, self._path)
                if is_tight or disk.f_flag & os.ST_RDONLY:
                    # Only a try can tell: root has a reserve, and some file systems give no figures.
                    _try_writing(self.folder)
        except StorageError as error:
            return str(error)
        return ""

    def check_integrity(self, in_haste: bool = False) -> None:
        """In haste, a large file's history is left out. Damage there is reported when it is read."""
        is_whole = not in_haste or self._file.st_size < CHECKED_WHOLE
        for what in ("1",) if is_whole else schema.DECIDING:
            if (verdict := self.query(f"PRAGMA quick_check({what})")[0][0]) != "ok":
                raise self._damaged(" ".join(verdict.split())[:400])

    def go_on_after_restore(self, batch: Batch) -> None:
        """A backup is behind the journal files, which would take its new events for ones that they hold."""
        with self._explained():
            written = self._journal.last_written()
        if missed := self.number_events_after(written, batch):
            text = f"{FILE} is {missed} events older than the journal; what they spent is forgotten"
            batch.record("restored", text)

    def number_events_after(self, seq: int, batch: Batch) -> int:
        """Gives how many numbers that skips."""
        known: int = self.query("SELECT coalesce(max(seq), 0) FROM sqlite_sequence")[0][0]
        if seq > known:
            batch.execute("DELETE FROM sqlite_sequence")
            batch.execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", seq)
        return max(0, seq - known)

    def copy_to(self, path: Path) -> None:
        """As it is at one moment. A writer in another process waits meanwhile."""
        with self._lock, self._explained(), closing(sqlite3.connect(path)) as copy:
            copy.execute("PRAGMA synchronous = OFF")
            self._db.backup(copy)

    def keep_reserve(self) -> None:
        """From now on; see `reserve`."""
        self._keeps_reserve = True
        with self._lock, suppress(OSError, sqlite3.OperationalError):
            reserve.fill(self._db, self._path)

    def now(self) -> float:
        """The timeline: seconds that never jump, go on across restarts and count suspended time."""
        return self.timeline.now()

    def query(self, sql: str, *values: Any) -> list[Any]:
        with self._lock, self._explained():
            return self._db.execute(sql, values).fetchall()

    def subscribe(self, listener: Callable[[dict[str, Any]], None]) -> None:
        """It is given each event that this process commits."""
        self._listeners.append(listener)

    def echo(self, event: dict[str, Any]) -> None:
        for listener in self._listeners:
            listener(event)

    def load(self, kind: type[T], sql: str, *values: Any) -> list[T]:
        try:
            return [msgspec.json.decode(body, type=kind) for (body,) in self.query(sql, *values)]
        except msgspec.DecodeError as error:
            raise self._damaged(str(error)) from error

    def get(self, name: str, kind: Any, default: Any) -> Any:
        found = self.load(kind, "SELECT body FROM facts WHERE name = ?", name)
        return found[0] if found else default

    def newest_event(self) -> int:
        return int(self.query("SELECT coalesce(max(seq), 0) FROM events")[0][0])

    def case(self, id: str) -> Case | None:
        return next(iter(self.load(Case, "SELECT body FROM cases WHERE id = ?", id)), None)

    def change(self, id: str) -> Change | None:
        return next(iter(self.load(Change, "SELECT body FROM changes WHERE id = ?", id)), None)

    def live_cases(self) -> list[Case]:
        return self.load(Case, "SELECT body FROM cases WHERE live ORDER BY at")

    def live_changes(self) -> list[Change]:
        return self.load(Change, "SELECT body FROM changes WHERE live ORDER BY at")

    def changes_since(self, at: float) -> list[Change]:
        return self.load(Change, "SELECT body FROM changes WHERE at >= ? ORDER BY at", at)

    @contextmanager
    def write(self, along: Batch | None = None) -> Iterator[Batch]:
        """Commits `along` and a new batch at the end. No writer can come between a query here and that.

        Queries see `along` already. If it fails, `along` is as it was, and can be committed later.
        """
        along, batch = along or Batch(self), Batch(self)
        with self._lock, self._explained():
            self._check_file()
            if self.is_journal_behind:
                self._catch_up(self._not_in_journal())
            # All that is read goes inside, since each statement on its own would lock the file anew.
            self._db.execute("BEGIN IMMEDIATE")
            try:
                self._check_version()
                for sql, values in along.statements:
                    self._db.execute(sql, values)
                yield batch
                for sql, values in batch.statements:
                    self._db.execute(sql, values)
                events = self._not_in_journal()
                self._db.execute("COMMIT")
                self.writes += 1
            except BaseException as error:
                self._db.rollback()
                if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
                    for _ in range(4):  # for the next try, on a disk where even an overwrite takes new blocks
                        reserve.give_up_piece(self._path)
                raise
            # The batch is safe by now. If the journal stays behind, the next write fails.
            with suppress(OSError, sqlite3.OperationalError):
                self._catch_up(events)
        for event in along.events + batch.events:
            self.echo(event)

    def _not_in_journal(self) -> list[tuple[int, bytes]]:
        newer = "SELECT seq, body FROM events WHERE seq > ? ORDER BY seq LIMIT ?"
        return self._db.execute(newer, (self._journal.position, EVENTS_AT_ONCE)).fetchall()

    def _catch_up(self, events: list[tuple[int, bytes]]) -> None:
        self.is_journal_behind = True
        while events:
            try:
                self._journal.append(events)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT) and reserve.give_up_piece(self._path):
                    continue
                raise
            events = self._not_in_journal() if len(events) == EVENTS_AT_ONCE else []
        self.is_journal_behind = False

    def checkpoint(self, batch: Batch) -> None:
        """Notes the time, and how far the journal files are safely on disk."""
        batch.put("anchor", self.timeline.anchor())
        with self._lock, suppress(OSError):
            batch.put("journal", self._journal.sync())
        if self._keeps_reserve:
            self.keep_reserve()

    def close(self) -> None:
        with self._lock:
            self._db.close()
