"""A copy of the state folder in one zip file, and the way back from it."""

import encodings.cp437  # noqa: F401  # zipfile needs it after a restore has given up root
import os
import shutil
import stat
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import tzinfo
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from state import live, reserve, spent_since
from state.clock import Clock
from state.inbox import Post
from state.journal import Journal
from state.ledger import dollars
from state.records import ChangeState
from state.store import FILE, Batch, StorageError, Store, timestamp

LABEL, FORMAT = "guardian-backup.json", 1
KNOWN_GOOD = "known-good"
# The journal's files are written anew from the state file, which holds the same events.
LEFT_OUT = FILE, live.FILE, reserve.FOLDER, "journal", "daemon.lock", "wake", "before-restore-", "restoring-"
OWNERS_WORD = "paused", "paused_until", "probation", "silences"  # facts that a restore does not turn back
ENROLMENT = "fleet.json", "fleet.key"  # and files: a host that has left a fleet must not obey it again
BUTTONS = "phone:*:posted:*"  # the facts that hold the tokens of the messages on a phone
_BAD_ZIP = zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError


class Label(msgspec.Struct):
    format: int
    made: str  # as the journal writes a time


class Restored(NamedTuple):
    text: str
    aside: Path | None  # holds what was replaced


def write(store: Store, target: Path, with_known_good: bool) -> None:
    """It appears whole or not at all, and only its owner can read it. Raises OSError and StorageError."""
    # The daemon cannot write while its state is copied, so that goes to no slow share if it can be helped.
    has_room = shutil.disk_usage(tempfile.gettempdir()).free > 2 * (store.folder / FILE).stat().st_size
    with (
        tempfile.TemporaryDirectory(prefix=".guardian-", dir=target.parent) as beside,
        tempfile.TemporaryDirectory(prefix="guardian-", dir=None if has_room else beside) as scratch,
    ):
        label, draft = Label(FORMAT, timestamp(store.clock.wall())), Path(beside, "zip")
        store.copy_to(Path(scratch, FILE))
        with closing(Store(Path(scratch), store.clock)) as copy:
            copy.check_integrity()
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
                archive.writestr(LABEL, msgspec.json.encode(label))
                archive.write(Path(scratch, FILE), FILE)
                for path in _other_files(store.folder, () if with_known_good else (KNOWN_GOOD,)):
                    with suppress(FileNotFoundError):  # the daemon has pruned it
                        archive.write(path, path.relative_to(store.folder))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def is_backup(path: Path) -> bool:
    with suppress(OSError, *_BAD_ZIP), zipfile.ZipFile(path) as archive:
        return LABEL in archive.namelist()
    return False


def restore(source: BinaryIO, folder: Path, clock: Clock, zone: tzinfo | None) -> Restored:
    """Nothing is replaced until all of the backup has proved sound. Raises OSError and StorageError."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with closing(Post(folder)), tempfile.TemporaryDirectory(prefix="restoring-", dir=folder) as scratch:
        draft = Path(scratch)
        label = _unpack(source, draft)
        present = _readable(folder, clock)
        try:
            with closing(Store(draft, clock)) as store:
                store.check_integrity()
                # Or else the folder is that of a new install.
                is_same = present is None or _salt(present) == _salt(store)
                with store.write() as batch:
                    nano = spent_since.carry(batch, present, is_same, folder, label.made, zone)
                    text = _bring_up_to_date(batch, present if is_same else None, folder, label, nano)
        except StorageError as error:
            why = str(error).partition(". Restore it")[0].replace(f"{draft}/", "its ")
            raise StorageError(f"the backup cannot be used: {why}") from None
        finally:
            if present:
                present.close()
        for name in ENROLMENT if present and is_same and not (folder / ENROLMENT[0]).exists() else ():
            (draft / name).unlink(missing_ok=True)
        aside = _put_in_place(draft, folder, replaces_all=not is_same)
        with closing(Store(folder, clock)) as store, store.write():
            pass  # which writes the journal's files
    return Restored(text, aside)


def _other_files(folder: Path, also_left_out: tuple[str, ...] = ()) -> Iterator[Path]:
    for top in sorted(folder.iterdir()):
        if not top.name.startswith((*LEFT_OUT, *also_left_out, LABEL, ".guardian-")) and not top.is_symlink():
            for path in top, *top.rglob("*"):
                with suppress(FileNotFoundError):
                    if stat.S_ISREG(path.lstat().st_mode):
                        yield path


def _unpack(source: BinaryIO, draft: Path) -> Label:
    try:
        with zipfile.ZipFile(source) as archive:
            if not {LABEL, FILE} <= {*archive.namelist()}:
                raise StorageError("it is not a backup that `guardian backup` wrote")
            if sum(each.file_size for each in archive.infolist()) > shutil.disk_usage(draft).free:
                raise StorageError(f"there is no room for it in {draft.parent}")
            archive.extractall(draft)  # it makes no links, and keeps each name inside the folder
        label = msgspec.json.decode((draft / LABEL).read_bytes(), type=Label)
    except (*_BAD_ZIP, msgspec.DecodeError) as error:
        raise StorageError(f"it is damaged, or no backup at all: {error}") from None
    if label.format > FORMAT:
        raise StorageError("a newer Guardian wrote it; upgrade first")
    for path in draft.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    return label


def _readable(folder: Path, clock: Clock) -> Store | None:
    """The state that is to be replaced, unless it is missing or damaged."""
    with suppress(StorageError):
        if (folder / FILE).exists():
            store = Store(folder, clock)
            try:
                store.check_integrity()
            except StorageError:
                store.close()
                raise
            return store
    return None


def _salt(store: Store) -> object:
    """It is drawn at the first start, so it tells one install from another."""
    return store.query("SELECT body FROM facts WHERE name = 'salt'")


def _bring_up_to_date(batch: Batch, present: Store | None, folder: Path, label: Label, nano: int) -> str:
    store = batch.store
    for name in OWNERS_WORD:
        for row in present.query("SELECT name, body FROM facts WHERE name = ?", name) if present else ():
            batch.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", *row)
    store.number_events_after(Journal(folder / "journal", 0).last_written(), batch)
    batch.put("journal", 0)
    batch.execute("DELETE FROM requests WHERE answer IS NULL")
    # A button may have been used since, and ntfy gives the taps of the last hours again.
    batch.execute("DELETE FROM facts WHERE name GLOB ?", BUTTONS)
    # Any of these may have run, or been denied, since. A problem that lasts gets a new proposal.
    for change in store.live_changes():
        if change.state != ChangeState.APPLIED:
            change.state, change.note = ChangeState.LAPSED, "the state was restored from a backup"
            batch.save(change)
            about = {
                "incident": change.case,
                "rule": change.rule,
                "action": change.action,
                "change": change.id,
            }
            batch.record(
                "lapsed", f"{change.summary} will not run: {change.note}", reason=change.note, **about
            )
    made = label.made[:16].replace("T", " ")
    text = f"the state is back at {made} UTC; {dollars(nano)} spent since still counts"
    batch.record("restored", text)
    return text


def _put_in_place(draft: Path, folder: Path, replaces_all: bool) -> Path | None:
    """A key or a token of the same install stays, since it may have been changed for a reason."""
    aside = Path(tempfile.mkdtemp(prefix=time.strftime("before-restore-%Y%m%d-"), dir=folder))
    for path in _other_files(draft):
        name = path.relative_to(draft)
        if replaces_all and (folder / name).exists():
            _move(folder / name, aside / name)
        if not (folder / name).exists():
            _move(path, folder / name)
    with suppress(FileNotFoundError):
        (aside / FILE).hardlink_to(folder / FILE)
    with suppress(FileNotFoundError):  # SQLite would apply it to the new file
        (folder / f"{FILE}-journal").rename(aside / f"{FILE}-journal")
    (draft / FILE).replace(folder / FILE)
    if any(aside.iterdir()):
        return aside
    aside.rmdir()
    return None


def _move(path: Path, to: Path) -> None:
    for parent in reversed(to.parents):
        if not parent.exists():
            parent.mkdir(mode=0o700)
    path.rename(to)
