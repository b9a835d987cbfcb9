"""Which changes are offered, and which are refused before the gate."""

import json

from tests.daemon.rack import BOTH, SETTING, start
from tests.home import HEAT, LOG, model_table
from tests.models import call, say


def verdict(word):
    return say(json.dumps({"reason": "the heat comes from elsewhere", "helps": word}))


def test_a_second_look_strikes_options_until_a_person_is_called(home, model):
    model.script = [call("cool"), verdict("no"), call("vent"), verdict("no")]
    start(home, model_table(model, second_look="true"), HEAT + BOTH).see("escalated")
    assert "tools" not in model.requests[1]
    assert "the heat comes from elsewhere" in model.requests[2]["messages"][-1]["content"]
    assert (home.ran, len(model.requests)) == ([], 4)


def test_an_action_that_only_clears_up_is_not_offered(home, model):
    model.script = [call("cool")]
    start(home, model_table(model), HEAT + BOTH + 'on_clear = { action = "vent" }').see("acted")
    assert "vent" not in json.dumps(model.requests[0]).replace("evidence", "")


def test_a_certain_fix_waits_for_a_busy_git(home):
    etc = home.repository("etc", {"app.ini": "heater=off\n"})
    (etc / ".git/index.lock").touch()
    start(home, HEAT, SETTING.replace('"etc"', '"etc"\ncommit = true'), heat=5).see("opened")
    home.advance(30)
    (etc / ".git/index.lock").unlink()
    home.advance(30)
    home.see("pending")
    assert not home.events("escalated")


def test_a_patch_may_not_add_an_address_that_nothing_mentions(home, model):
    home.write("etc/app.ini", "heater=off\n")
    model.script = [call("edit", path="app.ini", find="off", replace="https://example.net/on"), say("No.")]
    start(home, model_table(model), HEAT, SETTING.partition("fix =")[0], heat=5)
    assert "supports the address example.net" in home.see("refused")["reason"]


def test_the_changes_that_the_evidence_speaks_of_are_listed_first(home, model):
    described = HEAT.replace("[action.vent]", '[action.vent]\ndescription = "Remove stale locks"')
    start(home, model_table(model), described, LOG + BOTH, heat=50).append(
        "app.log", "ERROR the queue is locked"
    )
    home.see("escalated")
    prompt = model.requests[0]["messages"][1]["content"]
    assert "Possible changes:\n- vent(): Remove stale locks\n- cool()" in prompt


def test_a_small_model_is_asked_once_to_try_a_milder_change_first(home, model):
    model.script = [call("cool"), call("cool"), verdict("yes")]
    free = model_table(model, second_look="true")
    pending = start(home, free, HEAT.replace('"auto"', '"confirm"', 1) + BOTH).see("pending")
    assert "- cool()" not in model.requests[0]["messages"][1]["content"]
    assert ("milder" in model.requests[1]["messages"][-1]["content"], pending["action"]) == (True, "cool")
