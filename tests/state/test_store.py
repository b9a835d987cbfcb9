import os

import pytest

from state import store as module

COUNT = "SELECT count(*) FROM events"


def note(store):
    with store.write() as batch:
        batch.record("note", "a note")


@pytest.fixture
def settled(monkeypatch):
    monkeypatch.setattr(module, "MTIME_GRAIN", 0)


def test_a_poll_leaves_an_untouched_file_alone(store, settled, monkeypatch):
    assert store.poll(COUNT) == [(0,)]
    monkeypatch.setattr(store, "query", None)
    assert store.poll(COUNT) == [(0,)]


def test_a_poll_sees_what_this_process_or_another_wrote(store, open_store, settled):
    for written, writer in enumerate([open_store(), store]):
        os.utime(store.folder / "state.db", (1, 1))
        assert store.poll(COUNT) == [(written,)]
        note(writer)
        assert store.poll(COUNT) == [(written + 1,)]


def test_a_poll_inside_a_write_sees_it(store, settled):
    assert store.poll(COUNT) == [(0,)]
    (along := module.Batch(store)).record("note", "a note")
    with store.write(along):
        assert store.poll(COUNT) == [(1,)]


def test_a_poll_sees_a_write_that_got_the_same_time_as_the_last(store, open_store, monkeypatch):
    monkeypatch.setattr(module, "MTIME_GRAIN", 3600)
    for written in range(3):
        os.utime(store.folder / "state.db", (1, 1))
        assert store.poll(COUNT) == [(written,)]
        note(open_store())
