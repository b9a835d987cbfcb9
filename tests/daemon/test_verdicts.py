"""What is made of a fix that did not help, and what a model may do next."""

import json
import re

import pytest

from tests.daemon.rack import BOTH, CONFIRMED, FIX, SETTING, start
from tests.daemon.test_lost_alarms import read
from tests.home import HEAT, LOG, model_table
from tests.models import call, error, say

FREE = "{ input = 0, output = 0 }"
ONE = 'actions = ["cool"]\n'
FAN = """
[action.fan]
type = "mqtt"
topic = "fan"
gate = "auto"
cooldown = "0s"
"""


def prompt(request):
    return request["messages"][1]["content"]


def listed(request):
    return re.findall(r"^- (\w+)\(", prompt(request).partition("Possible changes:")[2], re.M)


def heat(home, value):
    home.write("heat", value)
    home.wait(lambda: any(each["value"] == value for each in home.status()["sensors"]["heat"]["readings"]))


def test_a_fix_that_did_not_help_is_tried_in_the_next_incident_and_its_record_is_told(home, model):
    model.script = lambda body: call("cool") if "Possible changes" in prompt(body) else say("No idea.")
    start(home, model_table(model), HEAT + ONE).see("acted")
    home.advance(601)
    home.see("halted")
    home.write("heat", 50)
    home.see("closed")
    home.write("heat", 90)
    home.see("acted", 2)
    assert ": did not help 1 time" in prompt(model.requests[-1])


def test_a_reverted_patch_stays_ruled_out_for_a_day(home):
    home.write("etc/app.ini", "heater=off\n")
    start(home, HEAT, SETTING.replace('"etc"', '"etc"\ngate = "auto"'), heat=5).see("acted")
    home.advance(601)
    home.see("undone")
    home.write("heat", 50)
    home.see("closed")
    home.write("heat", 5)
    home.see("halted", 2)
    assert len(home.events("acted")) == 1


@pytest.mark.parametrize(("then", "verdict"), [(74, "verified"), (85, "not_verified")])
def test_a_reading_that_left_the_alarms_side_has_not_failed(home, then, verdict):
    start(home, HEAT + FIX + "clear = 75").see("acted")
    heat(home, 78)
    home.advance(900)
    assert not home.events("not_verified", "halted", "escalated")
    home.write("heat", then)
    home.see(verdict)


@pytest.fixture
def fan(home, model, broker, device):
    """Starts on a hot rack, and lets the model's first change fail."""

    def run(payloads, *script, rule="", then=90):
        model.script = list(script)
        device.subscribe("fan")
        mqtt = f'[mqtt]\nurl = "{broker.url}"'
        start(home, mqtt, model_table(model), FAN + payloads, HEAT + f'actions = ["fan"]\n{rule}').see(
            "acted"
        )
        heat(home, then)
        home.advance(601)
        return lambda: [text for _, text, _ in device.received]

    return run


@pytest.mark.parametrize("then", [90, 91, 85])
def test_a_fan_that_does_not_cool_enough_stays_on_and_the_model_says_why(home, model, fan, then):
    sent = fan(
        'payloads = ["ON", "OFF"]', call("fan", payload="ON"), say("The intake is blocked."), then=then
    )
    assert home.see("halted")["reason"] == "attempts"
    assert (sent(), home.see("diagnosed")["text"]) == (["ON"], "The intake is blocked.")
    assert "OFF" not in json.dumps(model.requests[1])
    assert "The intake is blocked." in home.cli("status")


def test_a_change_after_which_it_got_worse_may_be_reversed(home, fan):
    sent = fan('payloads = ["ON", "OFF"]', call("fan", payload="ON"), call("fan", payload="OFF"), then=97)
    home.wait(lambda: sent() == ["ON", "OFF"])


@pytest.mark.parametrize(("second", "kind"), [(100, "acted"), (20, "pending"), (0, "refused")])
def test_a_level_may_go_further_unasked_but_not_back(home, fan, second, kind):
    calls = call("fan", payload=50), call("fan", payload=second)
    fan("range = [0, 100]", *calls, rule='on_clear = { action = "fan", payload = 0 }')
    home.see(kind, 2 if kind == "acted" else 1)


def test_a_command_that_switches_back_needs_approval(home, model):
    switches = HEAT.replace("echo cool", "echo start").replace("echo vent", "echo stop")
    other = '[action.idle]\ntype = "command"\nargv = ["true"]\n'
    model.script = [call("cool"), call("vent")]
    start(home, model_table(model), other, switches + 'actions = ["cool", "vent", "idle"]').see("acted")
    home.advance(601)
    assert "may reverse Guardian's own change" in home.see("pending")["objection"]
    assert ("vent" not in listed(model.requests[1]), home.ran) == (True, ["start"])


@pytest.mark.parametrize("limits", ["", "[limits]\nattempts = 1"])
def test_when_the_fixes_run_out_the_model_explains_before_a_person_is_called(home, model, limits):
    model.script = [say("The filter is clogged.")]
    start(home, model_table(model), limits, HEAT + ONE + 'fix = { action = "cool" }').see("acted")
    home.advance(601)
    home.see("halted")
    assert [event["kind"] for event in home.events("diagnosed", "halted")] == ["diagnosed", "halted"]
    assert "it was tried and did not help" in prompt(model.requests[0])


def test_a_model_that_is_down_does_not_keep_the_person_from_being_called(home, model):
    model.script = [error(401, "bad key")]
    start(home, model_table(model), HEAT + ONE + 'fix = { action = "cool" }').see("acted")
    home.advance(601)
    assert home.see("halted")["reason"] == "attempts"
    assert home.status()["health"] == "needs you"


def test_many_errors_that_shared_one_failed_fix_are_explained_once(home, model):
    model.script = [say("The disk is dying.")]
    errors = ["ERROR disk lost", "ERROR queue stuck", "ERROR mail bounced"]
    start(home, model_table(model), HEAT, LOG + ONE + 'fix = { action = "cool" }', heat=50)
    read(home, *errors)
    home.see("acted")
    home.advance(30)
    read(home, *errors)
    home.advance(600)
    home.see("halted", 3)
    assert len(model.requests) == 1


@pytest.mark.parametrize(("goes_on", "how"), [("other.log", "quiet"), ("app.log", "verified")])
def test_only_the_log_that_failed_verifies_a_fix(home, goes_on, how):
    home.append("other.log")
    read(start(home, HEAT, LOG.replace('"app.log"', '"*.log"') + FIX, heat=50), "ERROR stuck")
    home.see("acted")
    home.advance(30)
    read(home, "all fine", name=goes_on)
    home.advance(600)
    assert home.see("closed")["how"] == how


@pytest.mark.parametrize("gate", ["confirm", "dry-run"])
def test_flapping_counts_whatever_the_gate(home, model, gate):
    model.script = [call("cool")]
    start(
        home, model_table(model), HEAT.replace('"auto"', f'"{gate}"').replace("= 100", "= 3") + ONE, heat=50
    )
    for n in range(1, 7):
        home.write("heat", 80.1)
        home.see("pending" if gate == "confirm" else "dry_run", n)
        home.write("heat", 79.9)
        home.see("closed", n)
    for value in (80.1, 79.9) * 3:
        heat(home, value)
    assert "flapping" in home.see("halted")["text"]
    assert (len(model.requests), len(home.events("opened")), len(home.events("halted"))) == (6, 7, 1)
    home.advance(610)
    home.see("closed", 7)


def test_a_flapping_alert_is_not_diagnosed_for_ever(home, model):
    start(home, model_table(model), "[limits]\nflaps = 2", HEAT + "diagnose = true", heat=50)
    for n in (1, 2):
        home.write("heat", 81)
        home.see("diagnosed", n)
        home.write("heat", 79)
        home.see("closed", n)
    home.write("heat", 81)
    home.wait(lambda: "flapping" in str(home.status()["incidents"]))
    assert len(model.requests) == 2


def test_a_second_resume_after_a_pause_leaves_a_halt_alone(home):
    start(home, HEAT + FIX).see("acted")
    home.advance(601)
    home.see("halted")
    for verb in ("pause", "resume", "resume"):
        assert home.order(verb).ok
    home.advance(61)
    assert (home.ran, home.status()["paused"]) == (["cool"], False)
    home.order("resume")
    home.wait(lambda: home.ran == ["cool", "cool"])


WIPE = """
[action.wipe]
type = "command"
description = "Delete the write-ahead files"
argv = ["sh", "-c", "echo wipe >> ran"]
"""


def second_look(word):
    return say(json.dumps({"cause": "unclear", "helps": word}))


def test_what_a_second_look_strikes_makes_room_for_nothing_drastic(home, model):
    model.script = [call("cool"), second_look("no"), call("wipe")]
    start(
        home, model_table(model, price=FREE, second_look="true"), WIPE, HEAT + 'actions = ["cool", "wipe"]'
    ).see("escalated")
    assert (listed(model.requests[0]), len(model.requests)) == (["cool", "escalate"], 2)


@pytest.mark.parametrize("rack", [HEAT, CONFIRMED], ids=["auto", "confirm"])
@pytest.mark.parametrize(
    ("line", "offered"),
    [("ERROR stuck", ["escalate"]), ("ERROR write-ahead files pile up", ["escalate", "wipe"])],
)
def test_a_drastic_change_is_not_offered_because_nothing_else_remains(home, model, rack, line, offered):
    model.script = [call("escalate", reason="no")]
    rule = LOG + 'actions = ["cool", "wipe"]\nfix = { action = "cool" }'
    read(start(home, model_table(model), WIPE, rack, rule, heat=50), line)
    if rack == CONFIRMED:
        home.order("approve", home.see("pending")["change"])
    home.see("acted")
    home.advance(30)
    read(home, line)
    home.advance(600)
    home.see("escalated")
    assert listed(model.requests[0]) == offered


@pytest.mark.parametrize("reply", [say("Let me think."), second_look("maybe")], ids=["prose", "maybe"])
def test_a_second_look_with_no_verdict_turns_auto_into_confirm(home, model, reply):
    model.script = [call("cool"), reply]
    pending = start(home, model_table(model, price=FREE, second_look="true"), HEAT + BOTH).see("pending")
    assert ("no verdict" in pending["objection"], home.ran) == (True, [])
