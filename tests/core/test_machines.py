"""Each pair of state and step, through the one method that takes a step."""

import itertools
import re

import pytest

from guardian.core.book import Book
from guardian.core.machines import TOLD_AS, IllegalStep, Step
from state.clock import Clock
from state.events import KINDS
from state.records import Case, CaseState, Change, ChangeState, Preview
from state.store import Store
from tests.core import diagrams

ENDS = "close>closed dismiss>dismissed"
STOPS = f"escalate>escalated halt>halted {ENDS}"
FOLLOWS = f"rehearse>dry_run ask>pending queue>changing apply>verifying reject>open retry>open {STOPS}"
CASE_STEPS = {
    "open": f"open>open join>joined think>thinking queue>changing alert>alerted {STOPS}",
    "thinking": f"queue>changing alert>alerted apply>verifying wait>waiting retry>open {STOPS}",
    "changing": FOLLOWS,
    "pending": f"join>joined {FOLLOWS}",
    "verifying": f"verify>closed reject>open retry>open {STOPS}",
    "dry_run": f"join>joined retry>open {ENDS}",
    "waiting": f"join>joined resume>open retry>open {ENDS}",
    "alerted": f"join>joined resume>open {ENDS}",
    "escalated": f"join>joined resume>open {ENDS}",
    "halted": f"join>joined resume>open {ENDS}",
    "joined": f"join>joined retry>open {ENDS}",
    "dismissed": "resume>open close>closed",
}
CHANGE_STEPS = {
    "queued": "open>queued rehearse>dry_run ask>pending start>acting refuse>refused lapse>lapsed",
    "pending": "approve>queued deny>denied lapse>lapsed",
    "acting": "apply>applied retry>queued fail>failed",
    "applied": "verify>verified reject>useless settle>done",
}


def case():
    return Case(rule="hot", title="it is hot")


def change():
    return Change(case="c", rule="hot", source="rule", action="fan", preview=Preview({}), summary="fan on")


@pytest.fixture
def book(tmp_path):
    store = Store(tmp_path, Clock())
    yield Book(store)
    store.close()


@pytest.mark.parametrize(
    ("make", "states", "allowed"), [(case, CaseState, CASE_STEPS), (change, ChangeState, CHANGE_STEPS)]
)
def test_each_step_from_each_state(book, make, states, allowed):
    heard = []
    book.on_case(lambda record, step: heard.append((record.state, step)))
    book.on_change(lambda record, step: heard.append((record.state, step)))
    for state, step in itertools.product(states, Step):
        book.move(record := make(), Step.OPEN)
        record.state, heard[:], told = state, [], len(book.batch.events)
        if to := dict(pair.split(">") for pair in allowed.get(state, "").split()).get(step):
            book.move(record, step, tell="said" * (step in TOLD_AS))
            assert heard == [(to, step)]
            assert [event["kind"] for event in book.batch.events[told:]] == [TOLD_AS.get(step)] * (
                step in TOLD_AS
            )
        else:
            with pytest.raises(IllegalStep, match=f"cannot {step} when {state}"):
                book.move(record, step, tell="said")
            assert (record.state, heard, len(book.batch.events)) == (state, [], told)


def test_a_step_and_its_event_are_stored_together(book):
    book.move(record := case(), Step.OPEN, tell="it is hot")
    assert (book.store.case(record.id), book.store.newest_event()) == (None, 0)
    book.commit()
    assert (book.store.case(record.id), book.store.newest_event()) == (record, 1)


def test_the_diagrams_in_the_docs_are_those_of_the_tables():
    assert diagrams.PAGE.read_text() == diagrams.text()


def test_each_kind_of_event_is_in_the_table_and_in_the_docs():
    journal = diagrams.PAGE.with_name("commands.md").read_text().partition("## Journal")[2]
    firsts = "".join(row.split("|")[1] for row in journal.splitlines() if row.startswith("| `"))
    words = set(re.findall(r"`(\w+)`", firsts)) - {"kind", "down", "up"}
    outages = {f"{word}{end}" for word in words if word.endswith("_") for end in ("down", "up")}
    assert {word for word in words if not word.endswith("_")} | outages == KINDS.keys() >= {*TOLD_AS.values()}
