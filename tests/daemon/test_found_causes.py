"""What becomes of incidents once their causes are found. The host and its causes are the test's own."""

import itertools
import math
import threading

import pytest

from guardian.sense.graph import MOST_FORMER, stored_scene
from guardian.think.tools.inspections import Inspections
from machine import wiring
from machine.causes.base import Cause
from sensors.base import Reading
from tests.daemon.test_built_in_rules import DISCOVER, host, problems  # noqa: F401
from tests.subjects import MadeUp

RULE = '[rule.{0}]\nwatch = "parts"\nkey = "{1}"\nseverity = "{2}"\nactions = []\n'
SENSOR = '[sensor.parts]\ntype = "made_up"\n'


@pytest.fixture
def blames(home, host, monkeypatch):  # noqa: F811
    """By subject. One that is not in it is itself at fault."""
    found = {}
    host.states.clear()
    host.set({})

    def investigate(_self, subject, _title, _scene):
        blamed = found.get(subject, subject)
        blamed = blamed() if callable(blamed) else blamed
        return Cause(f"{blamed} is at fault", needs_person=True, blames=blamed)

    monkeypatch.setattr(Inspections, "investigate", investigate)
    return found


@pytest.fixture
def fail(home, host):  # noqa: F811
    def fail(*subjects):
        host.set(dict.fromkeys(subjects, "failed"))
        for _ in range(3):
            home.settle()
            home.advance(20)

    return fail


def start(home, *rules, tables=""):
    home.write("built_in/parts.toml", SENSOR + "".join(RULE.format(*each) for each in rules))
    home.configure(DISCOVER, tables).simulate().settle()


def told(home, kind="opened"):
    return [each["rule"] for each in home.events(kind) if not each.get("silenced")]


@pytest.mark.parametrize(
    ("subject", "severity"), [("site:shop", "warning"), ("pool:tank", "critical"), ("mount:/srv", "critical")]
)
def test_one_fault_of_a_subject_hides_no_other(home, blames, fail, subject, severity):
    start(home, ("first", "*", severity))
    fail(subject)
    start(home, ("first", "*", severity), ("second", "*", "critical"))
    fail(subject)
    assert told(home) == ["first", "second"]


def test_a_dismissed_incident_takes_no_new_symptom(home, blames, fail):
    start(home, ("full", "/*", "critical"), ("down", "*.service", "critical"))
    fail("mount:/srv")
    home.order("dismiss", home.see("opened")["incident"])
    blames["unit:db.service"] = "mount:/srv"
    fail("unit:db.service")
    assert problems(home) == [("down", "db.service")] and told(home) == ["full", "down"]


def test_the_silence_of_a_minor_rule_hides_no_outage(home, blames, fail):
    start(home, ("noisy", "*.service", "warning"), ("down", "shop", "critical"))
    home.order("silence", "noisy", seconds=3600)
    blames["site:shop"] = "unit:app.service"
    fail("unit:app.service")
    fail("site:shop")
    assert told(home) == ["down"]


def test_an_outage_long_after_its_cause_was_told_makes_that_worse(home, blames, fail):
    start(home, ("full", "/*", "critical"), ("down", "*.service", "critical"))
    blames |= dict.fromkeys(("unit:a.service", "unit:b.service", "unit:c.service"), "mount:/srv")
    fail("mount:/srv", "unit:a.service")
    assert not told(home, "worsened")
    home.advance(3600)
    fail("unit:b.service", "unit:c.service")
    assert told(home) == told(home, "worsened") == ["full"]
    assert "b.service has failed" in home.see("worsened")["text"]


def test_symptoms_take_no_place_under_the_cap(home, blames, fail):
    start(home, ("down", "*", "critical"), tables="[limits]\nopen_incidents = 3")
    sites = [f"site:s{n}" for n in range(8)]
    blames |= dict.fromkeys(sites, "unit:web.service")
    fail("unit:web.service", *sites)
    fail("unit:mail.service")
    assert problems(home) == [("down", "mail.service"), ("down", "web.service")]
    assert len(home.events("joined")) == 8 and not home.events("overflowed")
    fail("unit:a.service", "unit:b.service", "unit:c.service")
    assert len(home.events("overflowed")) == 2


def test_an_investigation_that_hangs_ends_with_a_person(home, host, blames):  # noqa: F811
    began, released = threading.Event(), threading.Event()
    blames["unit:app.service"] = lambda: began.set() or released.wait()
    start(home, ("down", "*", "critical"))
    host.set({"unit:app.service": "failed"})
    try:
        home.wait(began.is_set)
        for _ in range(8):
            home.clock.skip(20)
            home.daemon.loop.step(0)
        assert "a dead mount" in str(home.see("diagnosed")["grounds"])
    finally:
        released.set()


def test_the_cause_is_sought_again_after_a_silence(home, blames, fail):
    start(home, ("down", "*", "critical"))
    home.order("silence", "down", seconds=3600)
    fail("unit:app.service")
    blames["unit:app.service"] = "mount:/srv"
    home.advance(3600)
    assert home.see("diagnosed")["cause"] == "mount:/srv is at fault"


def test_a_fix_is_not_verified_by_a_stop(home, host, blames):  # noqa: F811
    mend = '[action.mend]\ntype = "command"\nargv = ["true"]\ngate = "auto"\n'
    start(home, tables=mend + '[rule.own]\nwatch = "parts"\nfix = "mend"')
    host.set({"unit:app.service": "failed"})
    home.see("acted")
    host.set({"unit:app.service": "stopped"})
    assert home.see("closed")["how"] == "cleared" and not home.events("verified")


def test_advice_that_was_tried_in_vain_is_not_given(home, blames, fail):
    mend = '[action.mend]\ntype = "command"\nargv = ["true"]\ngate = "auto"\n'
    start(home, tables=mend + '[rule.own]\nwatch = "parts"\nfix = "mend"\nverify_within = "10s"')
    fail("unit:app.service")
    assert "it did not help" in home.see("escalated")["advice"]


def test_the_cause_is_sought_again_once_what_was_blamed_runs(home, host, blames, fail):  # noqa: F811
    start(home, ("down", "*", "critical"))
    blames["unit:app.service"] = "unit:db.service"
    host.set({"unit:db.service": "stopped"})
    fail("unit:app.service")
    blames.clear()
    host.set({"unit:db.service": "running"})
    fail()
    causes = [each["cause"] for each in home.events("diagnosed")]
    assert causes == ["unit:db.service is at fault", "unit:app.service is at fault"]


def test_what_died_of_a_full_disk_is_looked_at_once_there_is_some_room(home, blames, fail, monkeypatch):
    whole, used = MadeUp.poll, [100]

    def poll(sensor):
        report = whole(sensor)
        report.readings.append(
            Reading("parts", used[0], sensor.context.now(), math.inf, "/srv", subject="mount:/srv")
        )
        return report

    monkeypatch.setattr(MadeUp, "poll", poll)
    blames["unit:db.service"] = "mount:/srv"
    start(
        home, ("down", "*.service", "critical"), tables=RULE.format("full", "/*", "critical") + "above = 90"
    )
    fail("unit:db.service")
    assert told(home) == ["full"]
    blames.clear()
    used[0] = 95
    fail()
    assert told(home) == ["full", "down"]


def test_a_site_that_breaks_beside_a_useless_fix_gets_its_own_incident(home, host, blames, fail):  # noqa: F811
    mend = '[action.mend]\ntype = "command"\nargv = ["true"]\ngate = "auto"\n'
    own = '[rule.own]\nwatch = "parts"\nkey = "*.service"\nfix = "mend"\nverify_within = "10s"'
    host.set({"site:shop": "running"})
    start(home, ("down", "shop", "critical"), tables=mend + own)
    host.set({"unit:app.service": "failed"})
    home.see("acted")
    fail("site:shop")
    fail()
    assert told(home, "joined") == ["down"] and told(home) == ["own", "down"]


def test_only_the_latest_ports_that_a_service_has_left_are_remembered(home, host, blames, monkeypatch):  # noqa: F811
    ports = itertools.count(40000)

    def survey():
        return {"unit:app.service": wiring.Wiring({"port:80", *(f"port:{next(ports)}" for _ in range(50))})}

    monkeypatch.setattr(wiring, "survey", survey)
    host.set({"unit:app.service": "running"})
    start(home, ("down", "*", "critical"))
    home.advance(3000)
    holders = stored_scene(home.daemon.parts.store).holders
    assert next(ports) > 40150 and "port:80" in holders and len(holders) == 1 + 50 + MOST_FORMER


def test_a_rules_own_fix_may_take_a_list(home, blames):
    fix = 'fix = { action = "trim", paths = ["/var/log/app.log"] }\n[action.trim]\ntype = "free_space"'
    start(home, tables=f'[rule.own]\nwatch = "parts"\n{fix}')
    assert "with 1 rule" in home.see("started")["text"]


def test_what_is_silenced_takes_no_place_under_the_cap(home, blames, fail):
    start(home, ("down", "*", "critical"), tables="[limits]\nopen_incidents = 2")
    home.order("silence", "container:*", seconds=3600)
    fail("container:a", "container:b", "container:c")
    fail("unit:db.service")
    assert told(home) == ["down"] and not home.events("overflowed")
