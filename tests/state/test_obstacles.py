"""The store can tell that a write would fail, without making one."""

import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

from state.store import StorageError
from tests.mounts import in_own_mounts, mount


def test_asking_touches_nothing(store):
    def stamps():
        return [path.stat().st_mtime_ns for path in (store.folder, *store.folder.iterdir())]

    before = stamps()
    assert (store.obstacle(), stamps()) == ("", before)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_state_file_that_is_gone_is_an_obstacle(store, is_replaced):
    aside = (store.folder / "state.db").rename(store.folder / "aside")
    if is_replaced:
        shutil.copy(aside, store.folder / "state.db")
    assert "deleted or replaced" in store.obstacle()


@in_own_mounts
def test_a_disk_that_takes_no_more_is_an_obstacle_while_that_lasts(tmp_path, open_store):
    mount(tmp_path, "size=1m,nr_inodes=20")
    store = open_store()
    with suppress(OSError):
        (tmp_path / "filler").write_bytes(bytes(2 << 20))
    assert "No space left" in store.obstacle()
    (tmp_path / "filler").unlink()
    assert store.obstacle() == ""

    with suppress(OSError):
        for number in range(20):
            (tmp_path / f"empty{number}").touch()
    assert "No space left" in store.obstacle()
    assert store.obstacle() == store.obstacle()

    store.close()
    mount(tmp_path, "remount,ro")
    assert "Read-only" in open_store().obstacle()


@in_own_mounts
def test_a_reserve_outlasts_a_writer_that_takes_every_free_byte(tmp_path, open_store):
    mount(tmp_path, "size=16m")
    store = open_store()
    store.keep_reserve()
    with (tmp_path / "runaway.log").open("ab", buffering=0) as log:
        for number in range(100):
            with suppress(OSError):
                while log.write(bytes(1 << 20)):
                    pass
            with store.write() as batch:
                batch.record("warning", f"{number} " + "x" * 300)
            assert (store.is_journal_behind, store.obstacle()) == (False, "")


@pytest.mark.parametrize("size", [0, 40 << 20])
def test_damage_to_what_decisions_rest_on_stops_a_start_whatever_the_size(home, size):
    home.configure().simulate().end_simulation()
    with closing(sqlite3.connect(path := home.state / "state.db")) as db, db:
        db.execute("INSERT INTO events (wall, kind, body) VALUES (0, 'filler', zeroblob(?))", (size,))
        ((page, length),) = db.execute(
            "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'spend'"
        )
    with path.open("r+b") as file:
        file.seek((page - 1) * length)
        file.write(b"junk" * 100)
    with pytest.raises(StorageError, match="is damaged"):
        home.simulate()
