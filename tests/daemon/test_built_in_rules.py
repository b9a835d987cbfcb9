"""How built-in and hand-written rules share a host. The built-in tables are the test's own."""

import json
import math

import pytest

from guardian.config import discovery, stand_ins
from guardian.config.loading import load
from guardian.config.locate import ConfigError
from sensors.base import Reading, Report
from tests.subjects import TABLES, MadeUp, MadeUpHost

DISCOVER = '[discover]\nfor = "0s"\n'
OWN_SENSOR = '[sensor.mine]\ntype = "made_up"\n'


@pytest.fixture
def host(home, monkeypatch):
    def without_sites(*arguments):
        """`[discover]` expects that table, and this machine's own sites are none of a test's business."""
        tables = discovery.built_in_tables(*arguments)
        del tables["sensor"]["sites"]
        return tables

    home.write("built_in/parts.toml", TABLES)
    home.write("built_in/sites.toml", "[sensor.sites]")
    monkeypatch.setattr(stand_ins, "built_in_tables", without_sites)
    monkeypatch.setattr(discovery, "FILES", home.folder / "built_in")
    made = MadeUpHost(home, monkeypatch)
    made.set({"unit:db.service": "failed", "unit:test-1.service": "failed"})
    return made


def problems(home):
    home.settle()
    return sorted((each["rule"], each["key"]) for each in home.status()["incidents"])


def test_an_ignored_subject_is_neither_guarded_nor_missed(home, host):
    host.set({"unit:test-2.service": "lost"})
    home.configure(DISCOVER).simulate().see("opened", 2)
    home.configure(DISCOVER + 'ignore = ["unit:test-*"]').simulate()
    assert problems(home) == [("broken", "db.service")]
    assert home.see("closed")["how"] == "gone"
    assert list(home.status()["subjects"]) == ["unit:db.service"]
    assert home.status()["unknown"] == []


def test_an_edited_copy_of_a_built_in_rule_still_ignores(home, host):
    copy = '[rule.broken]\nwatch = "parts"\ntitle = "Oh no: {key}"'
    home.configure(DISCOVER + 'ignore = ["unit:test-*"]', copy).simulate()
    assert problems(home) == [("broken", "db.service")]
    opened = home.see("opened")
    assert (opened["text"], opened["evidence"][0]) == ("Oh no: db.service", "db.service has failed")


@pytest.mark.parametrize(("watch", "sensor"), [("parts", ""), ("mine", OWN_SENSOR)])
def test_a_hand_written_rule_takes_just_its_subject(home, host, watch, sensor):
    home.configure(DISCOVER, sensor, f'[rule.db]\nwatch = "{watch}"\nkey = "db.*"').simulate()
    assert problems(home) == [("broken", "test-1.service"), ("db", "db.service")]
    assert len(home.events("opened")) == 2


def test_a_subject_that_the_owners_sensor_does_not_read_stays_guarded(home, host, monkeypatch):
    whole = MadeUp.poll

    def poll(sensor):
        report = whole(sensor)
        report.readings = report.readings[: 1 if sensor.context.name == "mine" else None]
        return report

    monkeypatch.setattr(MadeUp, "poll", poll)
    home.configure(DISCOVER, OWN_SENSOR, '[rule.own]\nwatch = "mine"').simulate()
    assert problems(home) == [("broken", "test-1.service"), ("own", "db.service")]


def test_a_sensor_cannot_take_a_built_in_name_for_another_type(home, host):
    home.configure(DISCOVER, '[sensor.parts]\ntype = "tcp"\nport = 1')
    with pytest.raises(ConfigError, match=r'sensor\.parts: .* of type "made_up"; rename yours'):
        load(home.config)


def test_a_subject_that_is_out_of_sight_is_trouble(home, host):
    host.set({"unit:db.service": "lost", "unit:test-1.service": "running"})
    home.configure(DISCOVER).simulate().settle()
    assert home.status()["health"] == "trouble"
    assert [each["name"] for each in home.status()["unknown"]] == ["parts[db.service]"]
    host.set({"unit:db.service": "running"})
    home.settle()
    assert home.status()["health"] == "ok"


def test_what_the_host_lacks_is_no_trouble_until_it_has_been_seen(home, host, monkeypatch):
    def poll(sensor):
        heat = json.loads((home.folder / "heat").read_text())
        return Report([Reading("parts", heat, sensor.context.now(), math.inf, detail="no thermometer")])

    monkeypatch.setattr(MadeUp, "poll", poll)
    monkeypatch.setattr(MadeUp, "finds_faults", False)
    home.write(
        "built_in/parts.toml", TABLES + 'above = 80\n[rule.other]\nwatch = "parts"\nkey = "x"\nabove = 1'
    )
    home.write("heat", "null")
    home.configure(DISCOVER).simulate()
    for heat, health in ("null", "ok"), ("20", "ok"), ("null", "trouble"):
        home.write("heat", heat)
        home.settle()
        assert home.status()["health"] == health


def test_for_runs_out_with_no_tick_and_no_new_reading(home, host):
    home.configure('[discover]\nfor = "30s"', tick="1h").simulate()
    assert not home.events("opened")
    home.clock.skip(29.8)
    home.daemon.loop.step(0)
    while not home.events("opened"):
        home.daemon.loop.step(20)  # which the deadline cuts short
    assert home.daemon.loop.book.now < home.daemon.loop.pulse.ticked_at + 45


def test_a_title_is_masked(home, host):
    host.set({"unit:password=hunter2hunter2": "failed"})
    home.configure(DISCOVER).simulate().settle()
    titles = [each["title"] for each in home.status()["incidents"]]
    assert len(titles) == 3
    assert "hunter2" not in str(titles)
