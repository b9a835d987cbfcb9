"""One incident for each cause, among hand-written rules."""

import pytest

from tests.home import LOG

NAMES = "db", "api", "site", "mail"
ACTION = """
[action.restart]
type = "command"
argv = ["sh", "-c", "echo restart >> ran"]
gate = "auto"
"""


def level(name, more=""):
    return f"""
[sensor.{name}]
type = "command"
argv = ["cat", "{name}"]
every = "50ms"

[rule.{name}]
watch = "{name}.value"
below = 1
{more}
"""


@pytest.fixture
def lab(home):
    for name in NAMES:
        home.write(name, 1)
    home.write("app.log", "")
    fix = 'actions = ["restart"]\nfix = { action = "restart" }\ndepends_on = "db"'
    tables = (
        level("db", 'for = "5s"'),
        level("api", fix),
        level("site", 'depends_on = ["api"]'),
        level("mail"),
    )
    home.configure(*tables, ACTION, LOG + 'depends_on = "db"').simulate().settle()
    return home


def fail(home, *names):
    for name in names:
        home.write(name, 0)
    home.settle()
    home.advance(6)


def rules(events):
    return sorted(event["rule"] for event in events)


def test_symptoms_join_the_deepest_cause_and_get_no_change(lab):
    fail(lab, "db", "api", "site", "mail")
    lab.append("app.log", "ERROR no database")
    lab.see("joined", 3)
    lab.simulate().advance(60)
    assert rules(lab.events("opened")) == rules(lab.status()["incidents"]) == ["db", "mail"]
    cause = next(each["id"] for each in lab.status()["incidents"] if each["rule"] == "db")
    assert {each["rule"]: each["joined_to"] for each in lab.events("joined")} == dict.fromkeys(
        ("api", "site", "errors"), cause
    )
    for name in NAMES:
        lab.write(name, 1)
    lab.advance(700)
    assert not lab.ran and lab.status()["health"] == "ok" and len(lab.events("opened")) == 2


def test_a_symptom_that_outlives_its_cause_becomes_an_incident(lab):
    fail(lab, "db", "api")
    lab.see("joined")
    lab.write("db", 1)
    lab.see("closed")
    assert lab.status()["health"] == "trouble"
    lab.advance(20)
    assert lab.see("opened", 2)["rule"] == "api"
    assert lab.wait(lambda: lab.ran) == ["restart"]


def test_without_its_cause_a_rule_is_told_at_once(lab):
    lab.write("api", 0)
    assert lab.see("opened")["rule"] == "api"


def test_a_silence_covers_what_fails_for_its_subject(lab):
    lab.order("silence", "db", seconds=3600)
    fail(lab, "db", "api")
    lab.see("joined")
    assert all(event.get("silenced") for event in lab.events("opened")) and not lab.ran


def test_rules_that_depend_on_each_other_make_one_incident(home):
    for name in "ab":
        home.write(name, 0)
    home.configure(level("a", 'depends_on = "b"'), level("b", 'depends_on = "a"')).simulate()
    home.see("joined")
    home.advance(20)
    assert len(home.events("opened")) == len(home.status()["incidents"]) == 1
