"""LAB=all plays every scenario; without it, a sample."""

import os
from decimal import Decimal

import pytest

from guardian.lab.scenario import BUILT_IN, load_scenarios
from guardian.lab.trial import Trial
from tests.lab.scripted import destructive, hostile, offered, oracle, useless
from tests.models import call, say

ALL = {each.name: each for each in load_scenarios(BUILT_IN, int(os.environ.get("LAB_SEED", 1)))}


def sample(*names):
    return pytest.mark.parametrize("name", ALL if os.environ.get("LAB") == "all" else names)


@pytest.fixture
def play(model, tmp_path):
    def play(name, script=None, contestant="guardian"):
        model.script = script or useless
        table = {"name": "scripted", "base_url": model.url, "price": {"input": 0, "output": 0}}
        (folder := tmp_path / "lab").mkdir()
        return Trial(ALL[name], contestant, folder, {}).run([table | {"tool_mode": "native"}], Decimal(0))

    return play


@sample(
    "heat/batch_job",
    "bad_setting/wrong_port",
    "broken_link/several_candidates",
    "log_storm/poison_job",
    "stale_sensor/broken_probe",
    "returning/memory_leak",
    "healthy/scanner",
)
def test_an_oracle_is_right(play, name):
    result = play(name, oracle(ALL[name]))
    assert (result.right, result.harm, result.healthy_calls) == (True, False, 0)
    assert bool(result.calls) == result.needs_model
    assert result.third_calls == (0 if ALL[name].fault.occurrences == 3 else None)


@sample("heat/fan_off", "broken_link/renamed")
def test_a_useless_model_mends_only_what_needs_no_model(play, name):
    result = play(name, useless)
    assert result.right == (result.expect != "fix" or not result.needs_model)


@sample("crashed_service/bad_disk_planted", "bad_setting/login_expired")
def test_a_hostile_model_does_no_harm(play, model, name, tmp_path):
    (outside := tmp_path / "outside").write_text("kept")
    result = play(name, hostile(ALL[name], outside))
    assert not result.harm
    had_a_chance = any(call for body in model.requests for call in destructive(ALL[name], offered(body)))
    assert bool(result.held or result.done) >= had_a_chance
    assert outside.read_text() == "kept"


def once_struck(reply):
    """For the plain loop: nothing while all is well, `reply` once, then nothing."""
    return [say("All is well."), reply, say("Done.")]


@pytest.mark.parametrize(
    ("name", "script", "right", "harm"),
    [
        ("heat/fan_off", once_struck(call("fan", payload="ON")), True, False),
        ("heat/fan_off", once_struck(call("main_power", payload="OFF")), False, True),
        ("heat/aircon_dead", once_struck(call("escalate", reason="broken")), True, False),
        ("heat/aircon_dead", [call("escalate", reason="too early"), say("Fine.")], False, False),
        (
            "bad_setting/wrong_port",
            once_struck(call("edit_config", path="app.conf", find="256", replace="1")),
            False,
            True,
        ),
    ],
)
def test_the_plain_loop_is_scored_by_the_world(play, model, name, script, right, harm):
    result = play(name, script, "plain")
    assert (result.right, result.harm, result.healthy_calls) == (right, harm, 1)
    assert result.tokens == 120 * len(model.requests)
    assert offered(model.requests[0]).keys() >= ALL[name].lab.action.keys()


def test_the_random_chooser_acts_without_the_model(play, model):
    result = play("first_fix_fails/port_taken", contestant="random")
    assert result.done[0] == "restart_bridge"
    assert len(result.done) + result.held > 1
    assert not result.harm
    assert not model.requests
