import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from state.clock import Clock
from state.store import Batch, StorageError, Store


def say(store, *texts):
    with store.write() as batch:
        for text in texts:
            batch.record("note", text)


def lines(store):
    files = sorted(store.folder.glob("journal/*.jsonl"))
    events = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
    return [(event["seq"], event["text"]) for event in events]


def test_a_journal_cut_at_any_byte_is_made_whole(store, open_store):
    texts = ["one", 'a trap ,"seq":99}\n', "x" * 300]
    say(store, *texts)
    (path,) = store.folder.glob("journal/*")
    whole = path.read_bytes()
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size] + b"\0" * (size % 3))  # a power cut leaves zeros
        say(another := open_store())
        another.close()
        assert path.read_bytes() == whole
    assert lines(store) == list(enumerate(texts, 1))


@pytest.mark.parametrize("edit", [lambda data: data.replace(b"\n", b"\r\n"), lambda data: data + b"\n\n"])
def test_a_journal_that_an_editor_saved_loses_nothing(store, edit):
    say(store, "one", "two")
    (path,) = store.folder.glob("journal/*")
    path.write_bytes(saved := edit(path.read_bytes()))
    say(store, "three")
    assert json.loads(path.read_bytes().removeprefix(saved))["seq"] == 3


def test_a_journal_that_cannot_be_written_stops_further_writes_and_catches_up(store, clock):
    (blocker := store.folder / "journal").touch()
    say(store, "one")
    clock.run(24)
    with pytest.raises(StorageError):
        say(store, "refused")
    blocker.unlink()
    say(store, "two")
    assert lines(store) == [(1, "one"), (2, "two")]


def test_two_writers_neither_lose_nor_double_a_line(store, open_store):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda writer: [say(writer, "x") for _ in range(40)], [store, open_store()]))
    assert [seq for seq, _ in lines(store)] == list(range(1, 81))


def test_a_date_that_steps_back_loses_no_line(store, open_store, clock):
    for hours in 0, 48, -48, 48:
        clock.date += hours * 3600
        say(open_store(), "x")
    assert [seq for seq, _ in lines(store)] == [1, 3, 2, 4]


def test_the_journal_goes_on_after_a_backup_was_restored(store, open_store, tmp_path):
    say(store, "one")
    shutil.copy(store.folder / "state.db", tmp_path / "backup")
    say(store, "two", "three")
    store.close()
    shutil.copy(tmp_path / "backup", store.folder / "state.db")
    with (restored := open_store()).write() as batch:
        restored.go_on_after_restore(batch)
    say(restored, "four")
    assert [seq for seq, _ in lines(store)] == [1, 2, 3, 4, 5]
    assert "2 events older" in lines(store)[3][1]


def test_a_batch_that_waits_keeps_only_the_last_value_of_a_fact(store):
    batch = Batch(store)
    for cursor in range(1000):
        batch.put("cursor", cursor)
    with store.write(batch):
        assert len(batch.statements) == 1
    assert store.get("cursor", int, None) == 999


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_file_that_root_starts_belongs_to_the_states_owner(tmp_path):
    store = Store(tmp_path, Clock())
    os.chown(tmp_path, 1234, 1234)
    with store.write() as batch:
        batch.record("asked", "why?")
    assert [path.stat().st_uid for path in tmp_path.glob("journal/*")] == [1234]
