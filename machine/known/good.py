"""Keeps the known good of each service, and its history, where only Guardian's account can read them."""

import hashlib
import shutil
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct

from machine.known.patterns import Pattern
from state.history import DAY

T = TypeVar("T")
FOLDER = "known-good"
MOST_NOTES = 50  # of one service
MOST_BYTES = 64 << 20  # of all services
FORGET_AFTER = 30 * DAY  # a service that is gone


class Entry(Struct, frozen=True, omit_defaults=True):
    """A file, link or folder."""

    role: str
    form: str  # "file", "link" or "folder"
    uid: int
    gid: int
    mode: int
    content: str = ""  # the digest of its copy, a link's target, or a secret's size and date
    inode: int = 0
    is_mount: bool = False
    is_foreign: bool = False
    owns_all: bool = False  # all that lies in this data folder has its owner


class Snapshot(Struct, frozen=True):
    at: float
    entries: dict[str, Entry]  # by path
    patterns: list[Pattern]
    programs: list[str]
    versions: dict[str, str]  # by package, program or image
    stale_start: float = 0  # the date of a start that was made with an old text of the unit


class Noted(Struct, frozen=True):
    at: float
    path: str
    kind: str  # as a difference's, or "mended" or "undone"
    text: str


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class KnownGood:
    def __init__(self, state_dir: Path) -> None:
        self.root = state_dir / FOLDER

    def folder(self, subject: str) -> Path:
        name = quote(subject, safe=":@")
        return self.root / "services" / (name if len(name) < 200 else digest(name.encode()))

    def since(self, subject: str) -> float | None:
        snapshot = self.snapshot(subject)
        return snapshot.at if snapshot else None

    def snapshot(self, subject: str) -> Snapshot | None:
        """A damaged one is none, and is learned anew."""
        return self._load(subject, "good.json", Snapshot)

    def copy(self, subject: str, entry: Entry) -> bytes | None:
        if entry.form == "file" and entry.content:
            with suppress(OSError):
                data = (self.folder(subject) / f"{entry.content}.copy").read_bytes()
                return data if digest(data) == entry.content else None
        return None

    def keep(self, subject: str, snapshot: Snapshot, copies: Mapping[str, bytes]) -> None:
        """`copies` are by path; those that it has already may be left out."""
        folder = self.folder(subject)
        for path, data in copies.items():
            entry = snapshot.entries.get(path)
            if entry and entry.content == digest(data) and self.copy(subject, entry) is None:
                self.write(folder / f"{entry.content}.copy", data)
        if snapshot != self.snapshot(subject):
            self.write(folder / "good.json", msgspec.json.encode(snapshot))
        needed = {entry.content for entry in snapshot.entries.values()}
        for spare in folder.glob("*.copy"):
            if spare.stem not in needed:
                spare.unlink()

    def put_back(self, subject: str) -> dict[str, tuple[float, Entry | None]]:
        """By path: when `restore` replaced something in the last day, and what."""
        marks = self._load(subject, "put-back.json", dict[str, tuple[float, Entry | None]]) or {}
        return {path: mark for path, mark in marks.items() if mark[0] > time.time() - DAY}

    def mark_put_back(self, subject: str, replaced: Mapping[str, Entry | None]) -> None:
        marks = self.put_back(subject) | {path: (time.time(), entry) for path, entry in replaced.items()}
        self.write(self.folder(subject) / "put-back.json", msgspec.json.encode(marks))

    def unmark_put_back(self, subject: str, paths: Collection[str]) -> None:
        marks = {path: mark for path, mark in self.put_back(subject).items() if path not in paths}
        self.write(self.folder(subject) / "put-back.json", msgspec.json.encode(marks))

    def first_dates(self, subject: str) -> dict[str, tuple[float, float]]:
        """By path: the date it got when Guardian returned the owner's version, and that version's own."""
        return self._load(subject, "dates.json", dict[str, tuple[float, float]]) or {}

    def keep_first_dates(self, subject: str, dates: Mapping[str, tuple[float, float]]) -> None:
        latest = sorted((self.first_dates(subject) | dict(dates)).items(), key=lambda each: each[1])
        self.write(self.folder(subject) / "dates.json", msgspec.json.encode(dict(latest[-MOST_NOTES:])))

    def dated(self, subject: str, path: str, changed_at: float) -> float:
        """When the owner changed it: a change of Guardian's that was taken back does not count."""
        returned_at, first_at = self.first_dates(subject).get(path, (0, 0))
        return first_at if changed_at == returned_at else changed_at

    def history(self, subject: str) -> list[Noted]:
        """Newest first. It holds names and no text of any file."""
        return self._load(subject, "history.json", list[Noted]) or []

    def note(self, subject: str, notes: Iterable[Noted]) -> None:
        old = self.history(subject)
        if new := [each for each in notes if each not in old]:
            latest = sorted([*new, *old], key=lambda each: -each.at)[:MOST_NOTES]
            self.write(self.folder(subject) / "history.json", msgspec.json.encode(latest))

    def _load(self, subject: str, name: str, kind: type[T]) -> T | None:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self.folder(subject) / name).read_bytes(), type=kind)
        return None

    def write(self, path: Path, data: bytes) -> None:
        self.root.mkdir(mode=0o700, exist_ok=True)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.touch(0o600)
        draft.write_bytes(data)
        draft.replace(path)

    def tidy(self, present: Collection[str]) -> int:
        """Forgets services that are long gone, and sooner if room is short. Gives the bytes that are left."""
        kept, sizes, gone = {self.folder(each) for each in present}, {}, []
        for folder in self.root.glob("services/*"):
            sizes[folder] = sum(max(each.stat().st_size, 4096) for each in folder.iterdir())
            mark = folder / "gone"
            if folder in kept:
                mark.unlink(missing_ok=True)
            else:
                if not mark.exists():
                    mark.touch(0o600)
                gone.append((mark.stat().st_mtime, folder))
        for gone_at, folder in sorted(gone):
            if gone_at < time.time() - FORGET_AFTER or sum(sizes.values()) > MOST_BYTES * 3 // 4:
                shutil.rmtree(folder)
                del sizes[folder]
        return MOST_BYTES - sum(sizes.values())
