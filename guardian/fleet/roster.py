"""Whom this host trusts. It is a file of its own, so that a restore brings no revoked host back."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from guardian.config.fleet import ROSTER
from guardian.fleet.keys import Keys, Peer, Secrets
from state.store import StorageError

T = TypeVar("T")
SECRETS = "fleet.key"
MOST_MEMBERS = 2000


class Invitation(Struct):
    until: float  # a date
    hosts: int  # that may still use it


class Roster(Struct):
    name: str  # of this host, as it was enrolled
    head: Peer
    members: dict[str, Peer] = {}  # only the head has these two
    invitations: dict[str, Invitation] = {}  # by the hash of their secret

    @property
    def is_head(self) -> bool:
        return self.name == self.head.name

    @property
    def hosts(self) -> dict[str, Peer]:
        return {self.head.name: self.head} | self.members

    def trusts(self, peer: Peer) -> bool:
        return peer in (self.head, self.members.get(peer.name))


class RosterFile:
    """Commands and the daemon share it, from any thread. Its calls raise StorageError."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / ROSTER
        self._cached: tuple[object, Roster] | None = None

    def read(self) -> Roster | None:
        """As it is now, so that a revocation counts at once. None if this host is in no fleet."""
        with self._explained():
            try:
                stat = self._path.stat()
                version, cached = (stat.st_ino, stat.st_mtime_ns, stat.st_size), self._cached
                if cached is None or cached[0] != version:
                    cached = self._cached = version, _load(self._path, Roster)
            except FileNotFoundError:
                return None
            return cached[1]

    def keys(self, name: str) -> Keys:
        """A host that is in no fleet yet gets new ones, and keeps them for another try."""
        with self._locked():
            if not (self._folder / SECRETS).exists() and not self._path.exists():
                self._write(SECRETS, Secrets.new())
            return Keys(name, _load(self._folder / SECRETS, Secrets))

    def begin(self, roster: Roster) -> None:
        with self._locked():
            if not self._path.exists():
                self._write(ROSTER, roster)

    @contextmanager
    def editing(self) -> Iterator[Roster]:
        with self._locked():
            yield (roster := _load(self._path, Roster))
            self._write(ROSTER, roster)

    def remove(self) -> bool:
        """Whether there was one."""
        with self._locked():
            was_enrolled = self._path.exists()
            for name in ROSTER, SECRETS:
                (self._folder / name).unlink(missing_ok=True)
        return was_enrolled

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._explained():
            folder = os.open(self._folder, os.O_RDONLY)
            try:
                fcntl.flock(folder, fcntl.LOCK_EX)
                yield
                os.fsync(folder)
            finally:
                os.close(folder)

    def _write(self, name: str, content: Struct) -> None:
        descriptor, draft = tempfile.mkstemp(prefix=".guardian-", dir=self._folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(msgspec.json.encode(content))
                file.flush()
                if os.geteuid() == 0:  # after `sudo guardian fleet join`, the daemon must be able to read it
                    owner = self._folder.stat()
                    os.fchown(descriptor, owner.st_uid, owner.st_gid)
                os.fsync(descriptor)
            Path(draft).replace(self._folder / name)
        finally:
            Path(draft).unlink(missing_ok=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, msgspec.DecodeError) as error:
            raise StorageError(
                f"cannot use {ROSTER} and {SECRETS} in {self._folder}: {error}. If they are damaged, "
                "take them from a backup, or run `guardian fleet leave` and enrol this host again."
            ) from None


def _load(path: Path, kind: type[T]) -> T:
    return msgspec.json.decode(path.read_bytes(), type=kind)
