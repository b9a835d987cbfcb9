"""What has changed since a service last worked, and whether it may be put back."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from machine.known import names
from machine.known.accounts import name_of, owner_text
from machine.known.diffs import MaskFile, Shown, compare
from machine.known.entries import BY_RIGHTS, UNLOADED, Seen, kinds_of_change, see, with_contents
from machine.known.files import COPIED
from machine.known.good import Entry, KnownGood, Snapshot
from machine.known.patterns import matches
from machine.known.reading import controllers, status_of
from machine.known.service import Service, service_of
from machine.known.versions import changed_at, versions_of
from machine.space.mounts import is_under

# A service can do with an empty one of these. In place of any other, it might start afresh without its data.
_MAY_BE_EMPTY = re.compile(r"/(etc|run|var/log|var/cache)/.*|.*/(logs?|tmp|cache|run|conf|config|[^/]+\.d)")


class Difference(Struct, frozen=True):
    path: str
    kind: str  # "edited", "new", "removed", "owner", "mode", "link" or "version"
    role: str
    at: float
    text: str  # a sentence
    diff: str = ""  # masked, from the known good to now
    loaded: bool = True  # the service has started or reloaded since, or has tried to
    refusal: str = ""  # why `restore` may not put it back
    doubt: str = ""  # why it may only with approval
    good: Entry | None = None
    now: Entry | None = None


def differences(
    state_dir: Path, subject: str, mask_file: MaskFile, with_names: bool = False
) -> list[Difference]:
    """Newest first. There are none for a service that was never seen healthy.

    `with_names` adds the host's own files for looking up names, which matter only when a look-up fails.
    """
    store = KnownGood(state_dir)
    if (snapshot := store.snapshot(subject)) and (service := service_of(subject)):
        return Comparison(store, service, snapshot, mask_file).differences(with_names)
    return []


class Comparison:
    def __init__(
        self, store: KnownGood, service: Service, snapshot: Snapshot, mask_file: MaskFile | None
    ) -> None:
        """Without a mask, it compares no texts."""
        self._store, self._service, self._snapshot, self._mask_file = store, service, snapshot, mask_file
        self._put_back = store.put_back(service.subject)
        self._upgrades = list(self._versions())

    def differences(self, with_names: bool = False) -> list[Difference]:
        entries, found = self._snapshot.entries, list(self._upgrades)
        paths = {path: (entry.role, entry.is_foreign) for path, entry in entries.items()}
        for pattern in self._snapshot.patterns:
            for path, role in matches(pattern).items():
                if path not in paths and not names.is_shared(path):
                    is_secret = role != "unit" and names.role_by_name(path) == "secret"
                    paths[path] = "secret" if is_secret else role, pattern.is_foreign
        for path, (role, is_foreign) in paths.items():
            if role == "names" and not with_names:
                continue
            with suppress(OSError):  # as behind a folder that has become a link
                found += self._of_path(path, entries.get(path), see(path, role, is_foreign))
        trees = [each.path for each in found if each.kind == "owner" and each.now and each.now.owns_all]
        found = [
            each for each in found if each.kind != "owner" or not is_under(names.parent(each.path), trees)
        ]
        return sorted(found, key=lambda each: (-each.at, each.path))

    def _versions(self) -> Iterator[Difference]:
        programs = self._snapshot.programs
        now = versions_of(self._service, programs)
        for name, was in self._snapshot.versions.items():
            if now.get(name) != was:
                at = changed_at(programs) or self._service.started
                text = f"{name} changed from {was} to {now.get(name) or 'none'}"
                refusal = "Guardian installs no package or image"
                yield Difference(
                    name, "version", "program", at, text, "", at <= self._service.started, refusal
                )

    def _of_path(self, path: str, good: Entry | None, seen: Seen) -> Iterator[Difference]:
        now = seen.entry
        if not (entry := good or now) or self._is_usual(path, good, now):
            return
        if good and now and good.owns_all and "owner" in kinds_of_change(good, now):
            now = with_contents(path, now)
        for kind in kinds_of_change(good, now):
            at = self._store.dated(self._service.subject, path, seen.changed_at)
            old = self._store.copy(self._service.subject, good) if good else b""
            new = seen.data if now and now.form == "file" else b""
            is_private = entry.is_foreign and now is not None and not now.mode & stat.S_IROTH
            is_text = kind not in (*BY_RIGHTS, "link") and entry.role in COPIED and not is_private
            shown = self._compare(path, entry.role, old if is_text else None, new)
            refusal = self._refusal(path, kind, good, now) or self._never(path, kind, entry, old, new, shown)
            is_loaded = at <= self._service.tried_at(entry.role)
            doubt = self._doubt(path, kind, entry, now, shown)
            text = _sentence(path, kind, good, now)
            yield Difference(
                path,
                kind,
                entry.role,
                at,
                text,
                shown.diff,
                is_loaded,
                refusal,
                doubt,
                good,
                now,
            )

    def _compare(self, path: str, role: str, old: bytes | None, new: bytes | None) -> Shown:
        if not self._mask_file or old is None or new is None or b"\0" in new or names.holds_key(new):
            return Shown("", False, False)
        return compare(path, role, old, new, self._mask_file)

    def _is_usual(self, path: str, good: Entry | None, now: Entry | None) -> bool:
        """Data comes and goes, and so do the folders that are made for each start."""
        if good is None:
            return now is None or now.form == "folder"
        if now is not None:
            return False
        if good.role in ("data", "content"):
            return not names.base(path).startswith("index.")
        made = [*self._service.folders, *(word for argv in self._service.preparations for word in argv)]
        return good.role == "folder" and is_under(path, filter(None, made))

    def _refusal(self, path: str, kind: str, good: Entry | None, now: Entry | None) -> str:
        if self._upgrades:
            return f"{self._upgrades[0].text} since it last worked"
        if path in self._put_back:
            again = kinds_of_change(self._put_back[path][1], now)
            if (kind not in again) if kind in BY_RIGHTS else set(again) <= set(BY_RIGHTS):
                return "Guardian has put it back within the last day, and it has changed back"
        if good and good.is_mount and not (now and now.is_mount):
            return "what was mounted there is absent"
        if now and now.is_mount and not (good and good.is_mount):
            return "something else is mounted there"
        if now and now.content == "/dev/null":
            return "someone masked it"
        if good and now and (good.form == "folder") != (now.form == "folder"):
            return f"a {now.form} has taken the place of a {good.form}"
        if good and good.form == "file" and good.mode & (stat.S_ISUID | stat.S_ISGID):
            return "it is a set-uid or set-gid file"
        actor = os.geteuid() or self._service.manager
        if actor and any(each and (each.uid != actor or each.is_foreign) for each in (good, now)):
            return f"it does not belong to {name_of(actor)}, as whom Guardian would have to act"
        return ""

    def _never(
        self, path: str, kind: str, entry: Entry, old: bytes | None, new: bytes | None, shown: Shown
    ) -> str:
        if reason := out_of_bounds(path, old or b"", new or b""):
            return reason
        if kind in BY_RIGHTS:
            return ""
        if entry.role == "secret" or names.holds_key(new or b""):
            return "it is a key, a certificate or a credential"
        if shown.loses_secret and shown.gains_secret:
            return "a credential in it has changed"
        if entry.content == UNLOADED:
            return "Guardian never saw it as it was"
        if lost := self._lost_folder(path if entry.form == "folder" else names.parent(path)):
            return f"{lost} is gone, and an empty folder would not bring back what it held"
        if entry.form == "file" and old is None:
            return "Guardian has no copy of it"
        if new is None:
            return "it cannot be read, or is too large for Guardian to keep"
        return ""

    def _lost_folder(self, folder: str) -> str:
        while not status_of(folder):
            if not _MAY_BE_EMPTY.fullmatch(folder) or folder not in self._snapshot.entries:
                return folder
            folder = names.parent(folder)
        return ""

    def _doubt(self, path: str, kind: str, entry: Entry, now: Entry | None, shown: Shown) -> str:
        if entry.is_foreign:
            return f"only an account that does not own {path} says that it is this service's"
        if entry.role == "names":
            return f"every program on this host uses {path}"
        if (kind, entry.role) == ("removed", "unit") and path.endswith(".service"):
            return "someone removed the unit"
        if shown.loses_secret or shown.gains_secret:
            return f"it adds a credential to {path}, or removes one"
        if now and now.owns_all:
            return f"it gives all in {path} another owner"
        if kind == "owner" and now and now.inode != entry.inode and controllers(names.parent(path)):
            return f"{path} is another file than it was, in a folder that another account controls"
        return ""


def out_of_bounds(path: str, *texts: bytes) -> str:
    """Why no remedy may change a file."""
    if names.is_vendors(path):
        return "it belongs to a vendor"
    if "/systemd/generator" in path or any(map(names.is_managed, texts)):
        return "a tool such as config management writes it"
    return ""


def _sentence(path: str, kind: str, good: Entry | None, now: Entry | None) -> str:
    if good is None or now is None:
        what = "the link " if any(each and each.form == "link" for each in (good, now)) else ""
        return f"{what}{path} {'is new' if now else 'was removed'}"
    if kind == "owner":
        was = owner_text(good.uid, good.gid)
        what = f"{path} and of all in it" if now.owns_all else path
        return f"the owner of {what} changed from {was} to {owner_text(now.uid, now.gid)}"
    if kind == "mode":
        return f"the mode of {path} changed from {good.mode:03o} to {now.mode:03o}"
    if good.content == UNLOADED:
        return f"{path} was changed before Guardian first saw it, and had not been loaded"
    if kind == "link":
        what = f"a link to {now.content}" if now.form == "link" else f"a {now.form}, and no link"
        return f"{path} is now {what}"
    return f"{path} was {'replaced' if good.role == 'secret' else 'edited'}"
