"""One rule for many things, lines that do not come, and numbers that go past their records."""

import json
import random

import pytest
from msgspec.structs import replace

from guardian.sense.unusual import Usual
from tests.home import HEAT
from tests.subjects import TABLES, MadeUp, MadeUpHost

NOTE = """
[action.mend]
type = "command"
argv = ["sh", "-c", "echo mend-$0 >> ran", "{key}"]
gate = "auto"

[action.rest]
type = "command"
argv = ["sh", "-c", "echo rest-{key}${key} >> ran"]
gate = "auto"
"""
BACKUP = """
[sensor.backup]
type = "log"
path = "backup.log"

[rule.nightly]
watch = "backup"
match = "done"
absent_for = "10m"
"""
ODD = """
[sensor.load]
type = "command"
argv = ["cat", "load"]
every = "50ms"

[rule.odd]
watch = "load.value"
unusual = true
learn_for = "15m"
"""


def test_each_incident_fills_in_its_own_key(home, monkeypatch):
    host = MadeUpHost(home, monkeypatch)
    host.set({"unit:a": "failed", "unit:b": "failed"})
    rule = 'fix = "mend"\non_clear = "rest"'
    monkeypatch.setattr(MadeUp, "_reading", without_subject(MadeUp._reading))
    home.configure(NOTE, TABLES + rule).simulate().see("acted", 2)
    host.set({"unit:a": "running", "unit:b": "running"})
    home.see("acted", 4)
    assert sorted(home.ran) == ["mend-a", "mend-b", "rest-a", "rest-b"]


@pytest.mark.parametrize("key", ["--force", "../up", "/etc", "a;b", "a -f", "$(id)", "guardian.toml"])
def test_a_key_is_never_an_option_a_command_or_a_way_out(home, monkeypatch, key):
    MadeUpHost(home, monkeypatch).set({f"unit:{key}": "failed"})
    monkeypatch.setattr(MadeUp, "_reading", without_subject(MadeUp._reading))
    home.configure(NOTE, TABLES + 'fix = "mend"').simulate()
    assert key in home.see("refused")["text"]
    assert home.ran == []


def without_subject(reading):
    return lambda *arguments: replace(reading(*arguments), subject="")


def test_a_line_is_missed_across_restarts_and_its_coming_ends_that(home):
    home.append("backup.log")
    home.configure(BACKUP).simulate().advance(400)
    home.append("backup.log", "done")
    home.advance(400)
    home.simulate().advance(100)
    assert not home.events("opened")
    assert home.status()["health"] == "ok"
    home.append("backup.log", "failed")
    home.advance(200)
    assert home.see("opened")["text"].startswith('backup: no line with "done" has come for 1')
    home.simulate().advance(10)
    assert not home.events("closed")
    home.append("backup.log", "done")
    assert home.see("closed")["text"] == "it is over: backup.nightly is on time"


def test_a_line_that_came_while_guardian_was_away_is_not_missed(home):
    home.append("backup.log")
    home.configure(BACKUP).simulate().end_simulation()
    home.append("backup.log", "done")
    home.clock.skip(700)
    home.simulate().advance(60)
    assert not home.events("opened")


def test_what_is_usual_is_learned_once(home):
    def read(value):
        home.write("load", value)
        home.advance(55)

    home.write("load", 10)
    home.configure(ODD).simulate()
    for value in (10, 14, 6) * 6:
        read(value)
        if value == 14 and not home.events("stopped"):
            assert "learning what is usual for" in json.dumps(home.status())
            home.simulate()
    home.simulate()
    read(15)
    assert not home.events("opened")
    read(30)
    assert home.see("opened")["text"] == "load.value is 30, and had never been above 14"
    read(10)
    home.see("closed")


def alarms(series):
    usual, found = Usual.new(), []
    for n, value in enumerate(series):
        was = usual.excess
        usual.add(value, n * 300, learn_for=2 * 86400)
        found += [n] * bool(usual.excess and not was)
    return found


@pytest.mark.parametrize(
    "change",
    [lambda n: 9, lambda n: -9, lambda n: n / 8],
    ids=["a higher level among the old peaks", "a lower one", "a slow climb"],
)
def test_what_no_single_reading_shows_is_unusual_too(change):
    noise = random.Random(1)
    series = [1000 + noise.gauss(0, 1) + 40 * (n % 288 == 9) - 40 * (n % 288 == 99) for n in range(2000)]
    series = [value - 950 for value in series]
    assert alarms(series) == []
    changed = series[:1550] + [value + change(n) for n, value in enumerate(series[1550:1700])]
    assert min(alarms(changed)) >= 1550


def test_a_fix_needs_no_list_of_actions(home):
    home.write("heat", 90)
    home.configure(HEAT + 'fix = "cool"\ntitle = "Too hot: {value}"').simulate().see("acted")
    assert home.ran == ["cool"]
    assert home.see("opened")["text"] == "Too hot: 90"
