import pytest

from state import history
from state.ledger import Caps, Charge, Ledger, OverBudget
from state.records import new_id
from state.store import Batch, StorageError

CAPS = Caps(day_nano=100, day_calls=1000, share=1, root_nano=100, run_nano=100)


def reserve(store, nano, lasts=1, along=None):
    run = new_id()
    charge = Charge(root=run, run=run, rule="r", model="m", nano=nano, until=store.now() + lasts)
    return Ledger(store, store.clock.zone).reserve(charge, CAPS, along)


def left(store):
    ledger = Ledger(store, store.clock.zone)
    return CAPS.day_nano - ledger.spent(ledger.today())[0]


def test_a_reservation_counts_until_it_is_settled_and_other_processes_see_it(store, open_store):
    held = reserve(store, 70)
    with pytest.raises(OverBudget, match="daily_usd"):
        reserve(open_store(), 31)
    with store.write() as batch:
        Ledger(store).settle(batch, held, 5, 1, 1)
    assert left(open_store()) == 95


@pytest.mark.parametrize("wrong", ["1970-01-02", "2027-02-28 23:00", "2027-03-02 00:01", "2099-01-01"])
def test_a_wrong_date_neither_refills_nor_freezes_the_budget(store, open_store, clock, wrong):
    reserve(store, 100)
    clock.set(wrong)
    clock.run(11.9)
    assert left(store) == left(open_store()) == 0
    clock.run(0.2)
    reserve(store, 100)
    clock.set("2027-03-02 00:06")
    clock.run(22.8)
    assert left(store) == 0
    clock.run(2.2)
    assert left(store) == 100


@pytest.mark.parametrize(("date", "hours"), [("2027-03-28", 23), ("2027-10-31", 25), ("2027-06-01", 24)])
def test_a_day_ends_at_local_midnight_when_summer_time_changes(open_store, clock, date, hours):
    clock.set(date)
    clock.run(-1)
    reserve(store := open_store(), 100)
    clock.run(1)
    assert reserve(store, 100).day.date == date
    clock.run(hours - 0.01)
    assert left(store) == 0
    clock.run(0.02)
    assert left(store) == 100


@pytest.mark.parametrize(
    ("date", "at_once"), [("2027-03-01 18:00", 0), ("1970-01-02", 0), ("2027-03-02 06:00", 100)]
)
def test_a_reboot_refills_the_budget_only_if_midnight_has_passed(store, open_store, clock, date, at_once):
    reserve(store, 100)
    clock.reboot(date)
    assert left(rebooted := open_store()) == at_once
    clock.run(12)
    assert left(rebooted) == 100


def test_spending_under_a_wrong_date_after_a_reboot_does_not_freeze_the_budget(store, open_store, clock):
    clock.reboot("2099-01-01 12:00")
    reserve(open_store(), 100)
    clock.set("2027-03-01 12:00")
    assert left(open_store()) == 0
    clock.run(25)
    assert left(open_store()) == 100


@pytest.mark.parametrize("lasts", [20, 300], ids=["leaves late", "runs long"])
def test_a_request_in_flight_at_midnight_counts_on_both_days(store, clock, lasts):
    clock.run(11.99)
    reserve(store, 60, lasts)
    assert left(store) == 40
    clock.run(0.02)
    reserve(store, 40)
    assert left(store) == 0
    clock.run(24)
    assert left(store) == 100


def test_a_reservation_that_could_not_be_written_is_not_charged_later(store):
    notes = Batch(store)
    notes.record("observed", "kept for the next write")
    store.query("CREATE TEMP TRIGGER fails BEFORE INSERT ON spend BEGIN SELECT no_space(); END")
    with pytest.raises(StorageError):
        reserve(store, 60, along=notes)
    store.query("DROP TRIGGER fails")
    reserve(store, 10, along=notes)
    assert (left(store), store.query("SELECT kind FROM events")) == (90, [("observed",)])


def test_the_totals_outlive_pruning(store, clock):
    reserve(store, 60)
    clock.run(24 * 500)
    with store.write() as batch:
        history.prune(store, batch, history.DAY)
    assert store.query("SELECT * FROM charges") == []
    assert store.query("SELECT date, calls, nano FROM spend") == [("2027-03-01", 1, 60)]
