"""Approval, probation, pausing and caps, on a clock that the test pushes."""

from tests.daemon.rack import BOTH, CONFIRMED, FIX, SETTING, cycle, start
from tests.home import HEAT, model_table
from tests.models import call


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


def test_an_approval_given_while_the_daemon_is_down_waits_for_a_new_reading(home):
    pending = start(home, CONFIRMED + FIX).see("pending")
    home.end_simulation()
    home.write("heat", 50)
    home.cli("approve", pending["change"])
    home.simulate().see("lapsed")
    assert home.ran == []
