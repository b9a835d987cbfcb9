"""One registry gives every kind of run its tools, those of a sensor from elsewhere included."""

from contextlib import closing

import pytest

from guardian.config import roles
from guardian.config.loading import load
from guardian.config.locate import ConfigError
from guardian.config.tables import Role
from guardian.parts import Parts
from plumbing.tools import Lookup, schema
from sensors.base import Sensor
from tests.home import HEAT, LOG, model_table
from tests.models import call, say
from tests.think.rig import heat_up

ROLE = '[role.plumber]\ninstructions = "Look."\ntools = ["{}"]'


@pytest.fixture
def offer(monkeypatch):
    def offer(name):
        lookup = Lookup(
            name,
            "Read a valve.",
            schema({"n": "integer"}),
            lambda given: [f"{given['n']} is shut by 93.184.216.34"],
        )
        monkeypatch.setattr(Sensor, "tools", lambda _: [lookup])

    return offer


def offered(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def test_the_registry_holds_the_tools_that_the_config_reserves(home):
    home.repository("site", {"a.txt": "a"})
    home.configure(
        LOG,
        '[sensor.host]\ntype = "host"\n[action.edit]\ntype = "patch"\nroot = "site"\npaths = ["*.txt"]',
        '[discover]\n[evidence.commands]\nnothing = ["true"]',  # only built, so it discovers nothing
    )
    with closing(Parts(load(home.config), home.clock)) as parts:
        names = roles.READ_TOOLS - {roles.SENSORS_OWN}
        tools = [*parts.registry.readers(names, ["edit"]), parts.registry.check_tool(("true",))]
        role = Role(tools=tuple(names), urls=("http://127.0.0.1/",))
        assert {tool.name for tool in parts.registry.for_role(role, tools)} == names


def test_a_sensors_own_tool_reaches_the_model_with_addresses_hidden(home, model, offer):
    offer("valve")
    model.script = [call("valve", n=2), call("cool")]
    heat_up(home, model_table(model)).see("acted")
    assert offered(model.requests[0]) == ["cool", "vent", "escalate", "read_sensor", "valve"]
    assert model.requests[1]["messages"][-1]["content"].startswith("[success] 2 is shut by <ip-")


@pytest.mark.parametrize("role", ["plumber", "researcher"])
def test_a_role_can_have_a_sensors_own_tool(home, model, offer, role):
    offer("valve")
    model.script = [call("delegate", role=role, task="Look."), say("It is shut.")]
    heat_up(home, model_table(model), ROLE.format("valve"), rule="diagnose = true\nteam = true").see(
        "diagnosed"
    )
    assert "valve" in offered(model.requests[1])


@pytest.mark.parametrize(
    ("name", "named", "error"),
    [
        ("valve", "valves", r'role\.plumber\.tools: there is no tool "valves"'),
        ("cool", "cool", r'sensor\.heat: its tool "cool"'),
        ("read_file", "cool", r'sensor\.heat: its tool "read_file"'),
        ("escalate", "cool", r'sensor\.heat: its tool "escalate"'),
    ],
)
def test_an_unknown_or_taken_name_is_refused(home, offer, name, named, error):
    offer(name)
    with pytest.raises(ConfigError, match=error):
        home.configure(ROLE.format(named), HEAT).simulate()


def test_a_goal_looks_again_when_a_reading_changes_and_not_when_it_only_ages(home, model):
    home.write("heat", 50)
    sensor = '[sensor.heat]\ntype = "command"\nargv = ["cat", "heat"]\nevery = "10m"'
    home.configure(model_table(model), sensor, '[goal.watch]\ntext = "Watch it."\nevery = "1m"').simulate()
    model.script = lambda body: say("Fine.") if body["messages"][2:] else call("read_sensor", name="heat")
    home.wait(lambda: home.status()["sensors"].get("heat", {}).get("readings"))
    home.advance(70)
    asked = len(model.requests)
    assert "heat.value = 50, " in model.requests[-1]["messages"][-1]["content"]
    home.advance(200)
    assert len(model.requests) == asked
    home.write("heat", 60)
    home.advance(600)
    assert "heat.value = 60, " in model.requests[-1]["messages"][-1]["content"]
