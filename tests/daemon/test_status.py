"""What `guardian status` and `guardian explain` say of a host."""

import pytest

from tests.home import HEAT
from tests.subjects import TABLES, MadeUpHost

WELL = {"unit:web.service": "running", "unit:db.service": "running", "unit:backup.timer": "waiting"}


@pytest.fixture
def host(home, monkeypatch):
    return MadeUpHost(home, monkeypatch)


def test_status_sums_up_what_is_guarded_and_names_what_is_not_well(home, host):
    host.set(WELL | {"container:old": "stopped"})
    home.configure(TABLES).simulate().settle()
    home.wait(lambda: home.status()["subjects"])
    assert home.status()["subjects"]["unit:web.service"] == {"state": "ok"}
    said = home.cli("status")
    assert said.startswith("All is well") and "2 services, 1 container, 1 timer" in said
    assert "container:old  stopped" in said and "web.service" not in said
    assert "unit:web.service   ok       running" in home.cli("status", "--all")
    host.set({"unit:db.service": "failed"})
    incident = home.see("opened")["incident"]
    fault = {"state": "fault", "why": "db.service has failed", "incident": incident}
    assert home.status()["subjects"]["unit:db.service"] == fault
    home.order("silence", incident, "new disk")
    assert "Silenced\n  unit:db.service  until it clears  new disk" in home.cli("status")
    home.order("dismiss", incident)
    assert home.status()["subjects"]["unit:db.service"] == fault
    assert home.status()["headline"] == "Nothing is wrong but what you dismissed"


def test_the_headline_claims_no_more_than_guardian_sees(home, host):
    def headline_becomes(text):
        home.wait(lambda: home.settle() or home.status()["headline"] == text)

    host.unseen = ["there is no systemd here"]
    host.set({})
    home.configure(TABLES + 'for = "1h"').simulate()
    headline_becomes("Nothing is being guarded")
    host.set(WELL)
    headline_becomes("All that Guardian can see is well")
    assert "Cannot be seen\n  there is no systemd here" in home.cli("status")
    host.unseen = []
    host.set({})
    headline_becomes("All is well")
    host.set({"unit:db.service": "failed"})
    headline_becomes("Something may be going wrong")
    home.end_simulation()
    assert {each["state"] for each in home.status()["subjects"].values()} == {"unknown"}


def test_what_two_sensors_cannot_see_is_said_once(home, host):
    host.unseen = ["there is no systemd here"]
    host.set({})
    home.configure(TABLES, '[sensor.more]\ntype = "made_up"').simulate().settle()
    assert home.status()["unseen"] == host.unseen


def test_an_incident_is_told_with_its_cause_advice_and_symptoms(home, host):
    host.set({"unit:db.service": "failed", "unit:web.service": "failed"})
    home.configure(TABLES).simulate().see("opened", 2)
    book = home.daemon.loop.book
    db, web = (book.problems["broken", key] for key in ("db.service", "web.service"))
    db.cause, db.grounds, db.advice = "its disk is full", ["No space left on device"], "Free some space."
    web.joined_to = db.id
    book.save(db)
    book.save(web)
    home.settle()
    for said in home.cli("status"), home.cli("explain", db.id):
        assert all(each in said for each in (db.cause, db.advice, "web.service has failed"))
    assert "| No space left on device" in home.cli("explain", db.id)
    assert f"guardian explain {db.id}" in home.cli("explain", web.id)


def test_what_fails_past_a_rules_cap_has_a_fault_too(home, host):
    host.set({f"unit:app{n}.service": "failed" for n in range(4)})
    home.configure(TABLES, "[limits]\nopen_incidents = 2").simulate().see("overflowed", 2)
    subjects = home.status()["subjects"].values()
    assert [each["state"] for each in subjects if each["incident"]] == ["fault"] * 4


def test_the_journal_says_who_gave_an_order(home):
    home.write("heat", 99)
    incident = home.configure(HEAT, probation="48h").simulate().see("opened")["incident"]
    home.settle()
    for order in ("arm",), ("resume", incident), ("dismiss", incident):
        assert home.order(*order, by="root at the terminal").ok
    named = [each["kind"] for each in home.events() if "by" in each]
    assert named == ["probation_ended", "resumed", "closed"]
    assert "dismissed it (by root at the terminal)" in home.cli("journal")
