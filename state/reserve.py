"""Room that Guardian sets aside, so that it can still record an approval and act when its disk is full.

Space that is merely given back would go to whatever filled the disk. So the state file keeps free pages of
its own, its rollback journal is made large ahead of time, and the rest is given back in small pieces, each
just as it is needed.
"""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path

FOLDER = "reserve"
FREE_PAGES, ROLLBACK_BYTES = 256, 512 << 10
PIECES, PIECE_BYTES = 32, 32 << 10
TAKEN_FROM = 8 << 20  # it is set aside only while this much is free


def fill(db: sqlite3.Connection, file: Path) -> None:
    space = os.statvfs(file)
    if space.f_bavail * space.f_frsize < TAKEN_FROM:
        return
    if _free_pages(db) < FREE_PAGES / 2:
        # In two transactions, or the pages would never be written.
        db.execute("INSERT OR REPLACE INTO facts VALUES ('reserve', zeroblob(?))", (FREE_PAGES * 4096,))
        db.execute("DELETE FROM facts WHERE name = 'reserve'")
    with suppress(FileNotFoundError), Path(f"{file}-journal").open("r+b") as rollback:
        os.posix_fallocate(rollback.fileno(), 0, ROLLBACK_BYTES)
    (folder := file.with_name(FOLDER)).mkdir(mode=0o700, exist_ok=True)
    for name in {str(number) for number in range(PIECES)} - {each.name for each in folder.iterdir()}:
        (folder / name).write_bytes(os.urandom(PIECE_BYTES))  # zeros would be compressed to nothing


def is_left(db: sqlite3.Connection, file: Path) -> bool:
    return any(file.with_name(FOLDER).glob("*")) and _free_pages(db) > 0


def give_up_piece(file: Path) -> bool:
    """Whether there was one. It frees an inode too."""
    for piece in file.with_name(FOLDER).glob("*"):
        with suppress(OSError):
            piece.unlink()
            return True
    return False


def _free_pages(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA freelist_count").fetchone()[0])
