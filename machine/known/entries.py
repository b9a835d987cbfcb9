"""How a path looks just now, and how that differs from its known good."""

import stat
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from machine.known.files import COPIED
from machine.known.good import Entry, digest
from machine.known.names import parent
from machine.known.reading import mount_at, place_of, status_of
from machine.known.trees import is_all_owned_by

BY_RIGHTS = "owner", "mode"  # the kinds of change that leave the content alone
UNLOADED = "unloaded"  # in place of the content of a file that had been changed when it was first seen


class Seen(NamedTuple):
    entry: Entry | None  # None: it is absent
    changed_at: float
    data: bytes | None = None  # of a file whose text is kept
    written_at: float = 0


def see(path: str, role: str, is_foreign: bool = False) -> Seen:
    """Raises OSError if it is out of reach."""
    with suppress(FileNotFoundError, NotADirectoryError), place_of(path) as place:
        if found := place.status():
            form, content, data = "folder" if stat.S_ISDIR(found.st_mode) else "file", "", None
            if stat.S_ISLNK(found.st_mode):
                form, content = "link", place.target()
            elif form == "file" and role in COPIED:
                content = "unreadable"
                with suppress(OSError):
                    content = digest(data := place.read())
            elif form == "file" and role == "secret":
                content = f"{found.st_size} bytes at {found.st_mtime_ns}"
            rights = found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)
            inode = 0 if role in COPIED else found.st_ino
            entry = Entry(role, form, *rights, content, inode, bool(mount_at(path)), is_foreign)
            return Seen(entry, found.st_ctime, data, found.st_mtime)
    while not (above := status_of(path := parent(path))):
        pass
    return Seen(None, above.st_ctime)


def with_contents(path: str, folder: Entry) -> Entry:
    return replace(folder, owns_all=is_all_owned_by(path, (folder.uid, folder.gid)))


def kinds_of_change(good: Entry | None, now: Entry | None) -> list[str]:
    if good is None or now is None:
        return ["new"] if now else ["removed"] if good else []
    if "link" in (good.form, now.form):
        return ["link"] if (good.form, good.content) != (now.form, now.content) else []
    changed = {
        "edited": (good.form, good.content) != (now.form, now.content),
        "owner": (good.uid, good.gid) != (now.uid, now.gid),
        "mode": good.mode != now.mode,
    }
    return [kind for kind, has_changed in changed.items() if has_changed]
