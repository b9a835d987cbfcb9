"""Approval, probation, caps, verification and runbooks, on a clock that the test pushes."""

import json

import pytest

from tests.home import HEAT, LOG, model_table
from tests.models import call, say

BOTH = 'actions = ["cool", "vent"]\n'
FIX = BOTH + 'fix = { action = "cool" }\n'
CONFIRMED = HEAT.replace('"auto"', '"confirm"')
SETTING = """
[action.edit]
type = "patch"
root = "etc"
[rule.setting]
watch = "heat.value"
below = 10
actions = ["edit"]
fix = { action = "edit", path = "app.ini", find = "heater=off", replace = "heater=on" }
"""


def start(home, *tables, heat=90, **top):
    home.write("heat", heat)
    home.append("app.log")
    return home.configure(*tables, **top).simulate()


def cycle(home, times):
    """The problem comes and is fixed."""
    for _ in range(times):
        acted, closed = len(home.events("acted")), len(home.events("closed"))
        home.write("heat", 90)
        home.see("acted", acted + 1)
        home.write("heat", 50)
        home.see("closed", closed + 1)


def verdict(word):
    return say(json.dumps({"reason": "the heat comes from elsewhere", "helps": word}))


def test_a_rule_must_hold_for_its_time_and_clear_past_its_level(home):
    start(home, HEAT + 'clear = 70\nfor = "2m"\nclear_for = "1m"').settle()
    home.advance(100)
    assert not home.events("opened")
    home.advance(30)
    home.write("heat", 75)
    home.advance(200)
    home.write("heat", 60)
    home.settle()
    assert [each["state"] for each in home.status()["incidents"]] == ["alerted"]
    home.advance(61)
    assert home.see("closed")["how"] == "cleared"


def test_an_unknown_reading_closes_and_verifies_nothing_and_is_reported_once(home):
    start(home, HEAT + FIX).see("acted")
    home.write("heat", "")
    home.settle()
    home.advance(700)
    assert "not known whether it helped" in home.see("escalated")["text"]
    assert not home.events("closed", "verified", "not_verified")
    home.write("heat", 50)
    home.see("closed")
    home.see("sensor_up")
    assert len(home.events("sensor_down")) == 1


def test_a_failed_fix_stays_is_not_repeated_after_a_restart_and_is_cleared_up(home):
    start(home, HEAT + FIX + 'on_clear = { action = "vent" }').see("acted")
    home.advance(601)
    assert home.see("halted")["reason"] == "attempts"
    home.simulate().advance(100)
    assert home.ran == ["cool"]
    home.write("heat", 50)
    home.wait(lambda: home.ran == ["cool", "vent"])
    home.write("heat", 90)
    home.see("halted", 2)
    assert home.order("resume").ok
    home.wait(lambda: home.ran == ["cool", "vent", "cool"])


def test_a_denial_goes_to_the_model_and_the_change_is_not_proposed_again(home, model):
    model.script = [call("cool"), call("cool"), call("vent")]
    first = start(home, model_table(model), CONFIRMED + BOTH).see("pending")
    assert home.order("deny", first["change"], "the baby is asleep").ok
    second = home.see("pending", 2)
    assert "the owner said no (the baby is asleep)" in model.requests[1]["messages"][1]["content"]
    assert home.order("approve", second["change"]).ok
    assert home.ran == ["vent"]


def test_an_approval_lapses_when_the_problem_goes_away(home):
    start(home, CONFIRMED + FIX).see("pending")
    home.write("heat", 50)
    assert home.see("lapsed")["reason"] == "the problem went away"
    assert home.status()["pending"] == []


def test_an_approval_is_bound_to_its_preview(home):
    home.write("etc/app.ini", "heater=off\n")
    pending = start(home, HEAT, SETTING, heat=5).see("pending")
    assert "+heater=on" in pending["preview"]["diff"]
    home.write("etc/app.ini", "heater=off\nspare_heater=off\n")
    answer = home.order("approve", pending["change"])
    assert (answer.ok, "changed since the preview" in answer.text) == (False, True)
    assert "+spare_heater=on" in home.see("pending", 2)["preview"]["diff"]
    assert "=on" not in (home.folder / "etc/app.ini").read_text()


def test_undo_refuses_when_the_same_line_was_edited_since(home):
    home.write("etc/app.ini", "heater=off\n")
    change = start(home, HEAT, SETTING, heat=5).see("pending")["change"]
    home.order("approve", change)
    home.write("etc/app.ini", "heater=auto\n")
    assert not home.order("undo", change).ok
    assert (home.folder / "etc/app.ini").read_text() == "heater=auto\n"


def test_probation_counts_running_time_and_starts_again_for_a_widened_action(home):
    start(home, HEAT + FIX, probation="10m").see("dry_run")
    home.advance(400)
    home.end_simulation()
    home.clock.skip(86400)
    home.simulate().advance(100)
    assert home.ran == []
    home.advance(120)
    home.see("acted")
    assert home.see("probation_ended")["actions"] == ["cool", "vent"]
    start(home, HEAT.replace("echo vent", "echo more") + FIX, probation="10m").settle()
    assert list(home.status()["probation_seconds_left"]) == ["vent"]


def test_dry_run_overrides_everything_even_an_approval(home):
    pending = start(home, CONFIRMED + FIX).see("pending")
    home.simulate(dry_run=True).order("arm")
    home.order("approve", pending["change"])
    home.see("dry_run")
    assert home.ran == []


def test_pause_stops_all_acting_and_survives_a_restart(home):
    start(home, HEAT + FIX, heat=50).order("pause")
    home.simulate().write("heat", 90)
    home.see("deferred")
    assert (home.ran, home.status()["paused"]) == ([], True)
    home.order("resume")
    home.see("acted")


def test_a_cooldown_defers_and_an_hourly_cap_halts(home):
    start(home, HEAT.replace('"0s"', '"5m"').replace("= 100", "= 2") + FIX)
    cycle(home, 1)
    home.write("heat", 90)
    assert "cooldown" in home.see("deferred")["text"]
    home.advance(300)
    home.see("acted", 2)
    home.write("heat", 50)
    home.see("closed", 2)
    home.write("heat", 90)
    home.advance(301)
    assert "cap of 2 an hour" in home.see("halted")["text"]
    assert home.ran == ["cool"] * 2


def test_a_flapping_rule_stops(home):
    home.write("etc/app.ini", "heater=off\n")
    start(home, "[limits]\nflaps = 2", HEAT, SETTING.replace('"etc"', '"etc"\ngate = "auto"'), heat=50)
    for n in (1, 2):
        home.write("heat", 5)
        home.see("acted", n)
        home.write("heat", 50)
        home.see("closed", n)
        home.write("etc/app.ini", "heater=off\n")
    home.write("heat", 5)
    assert "flapping" in home.see("halted")["text"]


def test_two_rules_that_fight_over_one_target_stop(home):
    home.write("etc/app.ini", "heater=off\n")
    off = 'actions = ["edit"]\nfix = { action = "edit", path = "app.ini", find = "=on", replace = "=off" }'
    start(home, HEAT + off, SETTING.replace('"etc"', '"etc"\ngate = "auto"'), heat=5).see("acted")
    home.write("heat", 90)
    home.see("acted", 2)
    home.write("heat", 5)
    assert "setting and hot are fighting" in home.see("halted")["text"]
    assert len(home.events("acted")) == 2


def test_a_second_look_strikes_options_until_a_person_is_called(home, model):
    model.script = [call("cool"), verdict("no"), call("vent"), verdict("no")]
    start(home, model_table(model, price="{ input = 0, output = 0 }"), HEAT + BOTH).see("escalated")
    assert "tools" not in model.requests[1]
    assert "the heat comes from elsewhere" in model.requests[2]["messages"][-1]["content"]
    assert (home.ran, len(model.requests)) == ([], 4)


def test_a_fix_verified_twice_becomes_a_runbook_until_it_fails(home, model):
    model.script = [call("cool")]
    start(home, model_table(model), HEAT + BOTH)
    cycle(home, 3)
    assert (len(model.requests), home.ran) == (2, ["cool"] * 3)
    assert home.see("recurring")["times"] == 3
    (runbook,) = home.json("runbooks")
    assert home.cli("runbooks", "show", runbook["id"]) == '[rule.hot]\nfix = { action = "cool" }\n'
    model.script = [call("vent")]
    home.write("heat", 90)
    home.see("acted", 4)
    home.advance(601)
    home.see("acted", 5)
    assert (home.ran[-1], len(home.events("retired")), home.json("runbooks")) == ("vent", 1, [])


def test_a_runbook_can_be_forgotten(home, model):
    model.script = [call("cool")]
    start(home, model_table(model), HEAT + BOTH)
    cycle(home, 2)
    assert home.order("forget", home.json("runbooks")[0]["id"]).ok
    cycle(home, 1)
    assert len(model.requests) == 3


WORDS = ["disk", "link", "port", "user", "mount", "cron", "mail", "route", "lock", "queue"]


def test_twenty_errors_share_one_restart_and_one_model_call(home, model):
    model.script = [call("cool")]
    start(home, model_table(model), HEAT, LOG + BOTH, heat=50)
    home.append("app.log", *(f"ERROR {word} {how}" for word in WORDS for how in ("lost", "stuck")))
    home.see("shared", 19)
    home.see("acted")
    home.advance(10)
    home.append("app.log", "all fine")
    home.wait(lambda: home.status()["sensors"]["app"]["lines"] == 21)
    home.advance(600)
    home.see("verified", 20)
    assert (home.ran, len(model.requests)) == (["cool"], 1)


def test_a_storm_is_one_incident_and_another_error_gets_its_own(home):
    start(home, LOG)
    storm = [f"ERROR request {n} from 10.0.{n % 250}.7 timed out" for n in range(100_000)]
    home.append("app.log", *storm[:50_000], "ERROR disk on fire", *storm[50_000:])
    home.wait(lambda: sorted(each["count"] for each in home.status()["incidents"]) == [1, 100_000])
    home.advance(601)
    assert [event["how"] for event in home.events("closed")] == ["quiet"] * 2


def test_incidents_past_the_cap_are_folded_into_one(home):
    start(home, "[limits]\nopen_incidents = 4", LOG)
    home.append("app.log", *(f"ERROR {word}" for word in WORDS))
    home.wait(lambda: [each["count"] for each in home.status()["incidents"]] == [1, 1, 1, 1, 6])


def test_a_rate_needs_enough_lines_within_its_window(home):
    start(home, LOG + 'rate = { count = 3, within = "1m" }')
    for n, pause in enumerate((70, 20, 20, 0), 1):
        assert not home.events("opened")
        home.append("app.log", f"ERROR {WORDS[n]}")
        home.wait(lambda n=n: home.status()["sensors"]["app"]["lines"] == n)
        home.advance(pause)
    home.see("opened")


@pytest.mark.parametrize(("after", "kind"), [("ERROR stuck", "not_verified"), (None, "closed")])
def test_a_log_judges_a_fix_only_by_what_it_says_afterwards(home, after, kind):
    start(home, HEAT, LOG + FIX, heat=50).append("app.log", "ERROR stuck")
    home.see("acted")
    home.advance(30)
    if after:
        home.append("app.log", after)
        home.wait(lambda: home.status()["sensors"]["app"]["lines"] == 2)
    home.advance(600)
    assert [event["kind"] for event in home.events("verified", "not_verified", "closed")] == [kind]


def test_a_silent_log_stays_open_while_a_person_is_awaited(home):
    pending = start(home, CONFIRMED, LOG + FIX, heat=50).append("app.log", "ERROR stuck") or home.see(
        "pending"
    )
    home.advance(4000)
    home.clock.skip(8 * 3600)
    home.see("time_gap")
    assert home.order("approve", pending["change"]).ok
    assert home.ran == ["cool"]


def test_lines_from_a_long_absence_need_fresh_evidence(home):
    start(home, HEAT, LOG + FIX, heat=50).end_simulation()
    home.append("app.log", "ERROR stuck")
    home.clock.skip(8 * 3600)
    home.simulate().see("opened")
    home.advance(30)
    assert home.ran == []
    home.append("app.log", "ERROR stuck")
    home.see("acted")


def test_a_verify_rule_must_be_clear_for_a_fix_to_count(home):
    start(home, HEAT, LOG + FIX + 'verify = "hot"').append("app.log", "ERROR stuck")
    home.see("acted")
    home.advance(60)
    assert not home.events("verified")
    home.write("heat", 50)
    assert home.see("verified")["rule"] == "errors"


def test_a_dismissed_incident_closes(home):
    start(home, HEAT, LOG + BOTH, heat=50).append("app.log", "ERROR stuck")
    assert home.order("dismiss", home.see("escalated")["incident"]).ok
    assert home.status()["incidents"] == []


def test_sighup_loads_a_good_config_and_keeps_the_old_one_for_a_bad(home):
    home.write("heat", 70)
    home.configure(HEAT).start()
    home.configure(HEAT.replace("above", "abov"))
    home.process.send_signal(1)
    assert 'did you mean "above"' in home.see("reload_failed")["text"]
    home.configure(HEAT.replace("80", "60"))
    home.process.send_signal(1)
    home.see("opened")


def test_an_approval_given_while_the_daemon_is_down_waits_for_a_new_reading(home):
    pending = start(home, CONFIRMED + FIX).see("pending")
    home.end_simulation()
    home.write("heat", 50)
    home.cli("approve", pending["change"])
    home.simulate().see("lapsed")
    assert home.ran == []


def test_on_clear_waits_for_every_incident_that_needs_the_fix(home):
    both = FIX + 'on_clear = { action = "vent" }\n'
    start(home, HEAT + both, '[rule.warm]\nwatch = "heat.value"\nabove = 60\n' + both).see("acted")
    home.write("heat", 70)
    assert "still needs it" in home.see("deferred")["text"]
    assert home.ran == ["cool"]
    home.write("heat", 50)
    home.wait(lambda: "vent" in home.ran)


def test_an_action_that_only_clears_up_is_not_offered(home, model):
    model.script = [call("cool")]
    start(home, model_table(model), HEAT + BOTH + 'on_clear = { action = "vent" }').see("acted")
    assert "vent" not in json.dumps(model.requests[0]).replace("evidence", "")


def test_an_old_log_line_is_no_reason_to_act_after_a_long_pause(home):
    start(home, HEAT, LOG + FIX, heat=50).order("pause")
    home.append("app.log", "ERROR stuck")
    home.see("deferred")
    home.advance(700)
    home.order("resume")
    home.settle()
    assert (home.see("closed")["how"], home.ran) == ("quiet", [])


def test_an_incident_closes_if_what_it_watched_is_gone_after_a_restart(home):
    start(home, HEAT).see("opened")
    assert start(home, HEAT + 'key = "other"').see("closed")["how"] == "gone"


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
    free = model_table(model, price="{ input = 0, output = 0 }")
    pending = start(home, free, HEAT.replace('"auto"', '"confirm"', 1) + BOTH).see("pending")
    assert "- cool()" not in model.requests[0]["messages"][1]["content"]
    assert ("milder" in model.requests[1]["messages"][-1]["content"], pending["action"]) == (True, "cool")
