import json
from contextlib import closing

import pytest
from msgspec.structs import replace

from state.clock import Clock
from state.store import Store
from tests.home import model_table
from tests.models import ModelServer, call, say
from tests.think.rig import FREE, heat_up


@pytest.fixture
def other():
    server = ModelServer()
    yield server
    server.stop()


def record(home, model, other, mode="native", price=FREE):
    """The first model tries `vent` in vain, reads a sensor, and then tries `cool`, which works."""

    def make(tool, /, **arguments):
        as_json = json.dumps({"thought": "so", "call": {"tool": tool, "arguments": arguments}})
        return call(tool, **arguments) if mode == "native" else say(as_json)

    model.script = [make("vent"), make("read_sensor", name="heat"), make("cool")]
    first = model_table(model, tool_mode=f'"{mode}"')
    heat_up(home, first).see("acted")
    while not home.events("not_verified"):
        home.advance(60)
    home.see("acted", 2)
    home.write("heat", 50)
    home.see("verified")
    home.end_simulation()
    home.configure(first, model_table(other, "other", price=price))


@pytest.mark.parametrize("mode", ["native", "json"])
def test_another_model_is_compared_with_what_was_verified_and_nothing_changes(home, model, other, mode):
    record(home, model, other, mode)
    before = home.events(), home.ran, home.json("budget")
    other.script = [call("read_sensor", name="heat"), call("cool"), call("escalate", reason="no idea")]
    view = home.json("eval", "--replay", "--model", "other")
    assert [(each["went"], each["verdict"]) for each in view["choices"]] == [
        ("verified", "same"),
        ("did not help", "handed over"),
    ]
    assert (view["same_as_verified"]["count"], view["same_as_failed"]["count"]) == (1, 0)
    assert other.requests[0]["messages"][1] == model.requests[1]["messages"][1]
    assert "90" in other.requests[1]["messages"][-1]["content"]  # as it was then
    assert (home.events(), home.ran, home.json("budget")) == before

    other.script = [say(json.dumps("Hm."))]
    assert "other chose a verified fix in 0 of 1" in home.cli(
        "eval", "--replay", "--model", "other", "--last", "1"
    )


def test_a_paid_model_keeps_to_the_cap(home, model, other):
    record(home, model, other, price="{ input = 0, output = 1000 }")  # a request reserves $1.024
    other.script = [call("cool")]
    replay = "eval", "--replay", "--model", "other"
    assert "--max-usd" in home.cli(*replay, status=2)
    assert "stopped after 1 of 2" in home.cli(*replay, "--max-usd", "1.03", status=1)
    assert len(other.requests) == 1


def test_a_model_that_may_not_read_configs_is_not_told_of_a_discovered_service(home, model, other):
    record(home, model, other)
    with closing(Store(home.folder / "var", Clock())) as store, store.write() as batch:
        batch.save(replace(store.case(home.events("opened")[0]["incident"]), subject="unit:fan.service"))
    home.configure(model_table(other, price=FREE, read_configs="false"))
    assert "read_configs" in home.cli("eval", "--replay", status=1)
    assert not other.requests


def test_what_cannot_be_replayed_is_said(home, model):
    home.configure(model_table(model, price=FREE))
    assert "nothing to replay" in home.cli("eval", "--replay", status=1)
    assert "there are: scripted" in home.cli("eval", "--replay", "--model", "typo", status=2)
    assert "--jobs is not for this form" in home.cli("eval", "--replay", "--jobs", "2", status=2)
