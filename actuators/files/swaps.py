"""Puts one path of a service into another state, and keeps what was there."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from actuators.base import Refused
from machine.known.entries import BY_RIGHTS, kinds_of_change, see
from machine.known.good import Entry, digest
from machine.known.reading import Place, place_of
from machine.known.trees import Owner, hand_over, is_all_owned_by

MOST_KEPT = 100  # changes whose replaced files are kept

Dates = dict[str, tuple[float, float]]  # by path: when it was last changed in any way, and last written


class Swap(Struct, frozen=True):
    path: str
    before: Entry | None  # None: absent
    after: Entry | None

    @property
    def role(self) -> str:
        return next(each.role for each in (self.after, self.before) if each)

    @property
    def changes_content(self) -> bool:
        return any(kind not in BY_RIGHTS for kind in kinds_of_change(self.before, self.after))

    @property
    def owners(self) -> tuple[Owner, Owner] | None:
        """The old and the new, if all in a folder changes hands."""
        old, new = self.before, self.after
        return (
            ((old.uid, old.gid), (new.uid, new.gid))
            if old and new and old.owns_all and new.owns_all
            else None
        )

    def reversed(self) -> "Swap":
        return Swap(self.path, self.after, self.before)

    def progress(self) -> str:
        """One of before, after, between (owner and mode are half set) and other (someone changed it)."""
        now = see(self.path, self.role).entry
        is_whole = not self.owners or now is None or is_all_owned_by(self.path, (now.uid, now.gid))
        for name, entry in ("before", self.before), ("after", self.after):
            if is_whole and not kinds_of_change(entry, now):
                return name
        is_same_file = not self.changes_content and not Swap(self.path, self.before, now).changes_content
        return "between" if is_same_file else "other"

    def make(self, data: bytes | None, written_at: float | None = None) -> None:
        """`data` is the new text, if it has one. Raises Refused, or OSError."""
        with place_of(self.path) as place:
            if place.path != self.path:
                raise Refused(f"a link now lies on the way to {self.path}")
            if self.after is None:
                remove = os.rmdir if self.before and self.before.form == "folder" else os.unlink
                remove(place.name, dir_fd=place.folder)
            elif not self.changes_content:
                if self.owners:
                    hand_over(self.path, *self.owners)
                _set_rights(place, self.after)
            elif self.after.form == "folder":
                os.mkdir(place.name, 0o700, dir_fd=place.folder)
                _set_rights(place, self.after, is_new=True)
            else:
                _replace(place, self.after, data)
                if written_at:
                    os.utime(place.name, (written_at, written_at), dir_fd=place.folder, follow_symlinks=False)
            _sync(os.open(".", os.O_RDONLY, dir_fd=place.folder))

    def clear_draft(self) -> None:
        with suppress(FileNotFoundError), place_of(self.path) as place:
            os.unlink(_draft(place).name, dir_fd=place.folder)


def _draft(place: Place) -> Place:
    """Hidden and without a suffix, so that no `include` takes it."""
    return place._replace(name=f".guardian-{digest(os.fsencode(place.name))[:12]}")


def _replace(place: Place, entry: Entry, data: bytes | None) -> None:
    draft = _draft(place)
    with suppress(FileNotFoundError):
        os.unlink(draft.name, dir_fd=place.folder)
    try:
        if entry.form == "link":
            os.symlink(entry.content, draft.name, dir_fd=place.folder)
        elif data is None or digest(data) != entry.content:
            raise Refused(f"Guardian's copy of {place.path} is lost")
        else:
            with os.fdopen(draft.open(os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb") as file:
                file.write(data)
                file.flush()
                _copy_attributes(place, file.fileno())
                os.fchown(file.fileno(), entry.uid, entry.gid)
                os.fchmod(file.fileno(), entry.mode)
                os.fsync(file.fileno())
        os.replace(draft.name, place.name, src_dir_fd=place.folder, dst_dir_fd=place.folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft.name, dir_fd=place.folder)


def _copy_attributes(place: Place, to: int) -> None:
    """Such as an access list, or SELinux's label."""
    with suppress(OSError), os.fdopen(place.open(), "rb") as old:
        for name in os.listxattr(old.fileno()):
            os.setxattr(to, name, os.getxattr(old.fileno(), name))


def _set_rights(place: Place, entry: Entry, is_new: bool = False) -> None:
    held = place.open(os.O_PATH)
    try:
        found, same = os.fstat(held), Path(f"/proc/self/fd/{held}")
        is_plain_file = stat.S_ISREG(found.st_mode) and found.st_nlink == 1
        if not (stat.S_ISDIR(found.st_mode) if entry.form == "folder" else is_plain_file):
            raise Refused(f"{place.path} is no plain {entry.form}, or has other hard links")
        if is_new and found.st_mode & 0o077:
            raise Refused(f"{place.path} was replaced meanwhile")
        same.chmod(found.st_mode & entry.mode)  # so that it is at no moment looser than either
        os.chown(same, entry.uid, entry.gid)
        same.chmod(entry.mode)
    finally:
        os.close(held)


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Kept:
    """The owner's versions of the files that one change replaces, each under its own path."""

    def __init__(self, root: Path, name: str) -> None:
        self._root, self.folder = root, root / "replaced" / name

    def keep(self, texts: dict[str, bytes], dates: Dates) -> None:
        self._root.mkdir(mode=0o700, exist_ok=True)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.touch()
        (self.folder / ".dates").touch(0o600)
        (self.folder / ".dates").write_bytes(msgspec.json.encode(dates))
        for path, data in texts.items():
            copy = self.place_of(path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.touch(0o600)
            copy.write_bytes(data)
            for each in copy, *copy.parents:
                if each.is_relative_to(self._root):
                    _sync(os.open(each, os.O_RDONLY))
        for old in sorted(self.folder.parent.iterdir(), key=lambda each: each.stat().st_mtime)[:-MOST_KEPT]:
            shutil.rmtree(old)

    def dates(self) -> Dates:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self.folder / ".dates").read_bytes(), type=Dates)
        return {}

    def place_of(self, path: str) -> Path:
        return self.folder / path.lstrip("/")

    def text(self, path: str) -> bytes | None:
        with suppress(OSError):
            return self.place_of(path).read_bytes()
        return None
