"""Many readings from one topic, lists, and one action for every device."""

import json

import pytest

from sensors.keyed import read_values
from sensors.mqtt import devices
from sensors.values import Unreadable

RADIO = """
[sensor.radio]
type = "mqtt"
topic = "rtl_433/events"
field = "temperature_C"
key_field = ["model", "id", "channel"]
%s
[rule.hot]
watch = "radio"
above = 30
"""
PLUGS = """
[sensor.plugs]
type = "mqtt"
topic = "s/+/status"
field = "switch:*.apower"
alive = "s/+/online"
[rule.hot]
watch = "plugs"
above = 1000
"""


@pytest.fixture
def lab(home, broker):
    return lambda *tables: home.configure(f'[mqtt]\nurl = "{broker.url}"', *tables).simulate()


def sees(home, sensor, expected):
    def values():
        return {each["key"]: each["value"] for each in home.status()["sensors"][sensor]["readings"]}

    home.wait(lambda: values() == expected)


def test_a_field_is_the_key_on_a_shared_topic(home, lab, device):
    lab(RADIO % "")
    for message in (
        {"model": "Acurite", "id": 12, "channel": "A", "temperature_C": 35},
        {"model": "Doorbell", "id": 1},
        "broken",
        {"model": "Tyre", "id": "9f", "temperature_C": 20},
    ):
        device.publish("rtl_433/events", json.dumps(message) if isinstance(message, dict) else message)
    sees(home, "radio", {"Acurite/12/A": 35, "Tyre/9f": 20})
    assert home.see("opened")["key"] == "Acurite/12/A"
    lab(RADIO % 'only = "Acurite/*"')
    device.publish("rtl_433/events", '{"model": "Tyre", "id": 2, "temperature_C": 50}')
    device.publish("rtl_433/events", '{"model": "Acurite", "id": 3, "temperature_C": 5}')
    sees(home, "radio", {"Acurite/12/A": 35, "Acurite/3": 5})


def test_a_star_gives_each_part_of_each_device_its_reading(home, lab, device):
    lab(PLUGS)
    device.publish("s/a/status", '{"switch:0": {"apower": 5}, "switch:1": {"apower": 7}, "x": {"apower": 1}}')
    device.publish("s/b/status", '{"switch:0": {"apower": 9}}')
    sees(home, "plugs", {"a/switch:0": 5, "a/switch:1": 7, "b/switch:0": 9})
    lab(PLUGS)
    device.publish("s/a/online", "false")
    sees(home, "plugs", {"a/switch:0": None, "a/switch:1": None, "b/switch:0": 9})
    device.publish("s/a/status", "")
    sees(home, "plugs", {"b/switch:0": 9})


def test_a_star_shows_no_secret_or_position(home, lab, device):
    lab('[sensor.all]\ntype = "mqtt"\ntopic = "t"\nfield = "*"')
    device.publish("t", '{"password": "hunter2", "lat": 52.5, "rssi": -60}')
    sees(home, "all", {"password": "[masked]", "lat": "[masked]", "rssi": -60})


def test_items_of_a_list_are_named_by_their_own_field():
    disks = [{"name": "sda", "t": 40}, {"name": "b\n", "t": None}, {"t": 1}, *[{"name": "c", "t": 1}] * 2]
    found = read_values(json.dumps({"disks": disks}).encode(), "disks.*.t", ("name",))
    assert {key: str(value) for key, value in found.items()} == {
        "sda": "40.0",
        "b?": "it is null",
        "c": "two items have this key",
    }
    with pytest.raises(Unreadable, match="more than 1,000 values"):
        read_values(json.dumps([1] * 1001).encode(), "*")


def test_a_list_is_tested_for_a_whole_member(home, lab, device):
    lab(
        '[sensor.panel]\ntype = "mqtt"\ntopic = "t"\nfield = "alarms"',
        '[rule.fire]\nwatch = "panel"\ncontains = "smoke"',
    )
    device.publish("t", '{"alarms": ["no smoke", 3]}')
    sees(home, "panel", {"": '["no smoke", 3]'})
    assert not home.events("opened")
    device.publish("t", json.dumps({"alarms": [*range(500), "Smoke"]}))
    home.see("opened")
    device.publish("t", '{"alarms": []}')
    home.see("closed")


def test_one_action_switches_whichever_device_is_hot(home, lab, device):
    lab("""
        [sensor.rooms]
        type = "mqtt"
        topic = "z/+"
        [sensor.sent]
        type = "mqtt"
        topic = "fan/+/power"
        [action.fan]
        type = "mqtt"
        topic = "fan/{key}/power"
        payloads = ["ON", "OFF"]
        gate = "auto"
        [rule.hot]
        watch = "rooms"
        above = 30
        fix = { action = "fan", payload = "ON" }
        on_clear = { action = "fan", payload = "OFF" }
    """)
    for room in "Living room", "cellar":
        device.publish(f"z/{room}", "35")
    sees(home, "sent", {"Living room": "ON", "cellar": "ON"})
    device.publish("z/cellar", "20")
    sees(home, "sent", {"Living room": "ON", "cellar": "OFF"})


def test_an_alarm_does_not_wait_with_the_messages_that_change_nothing(home, lab, device, monkeypatch):
    monkeypatch.setattr(devices, "SHORTEST_WAIT", 3600)
    monkeypatch.setattr(devices, "LONGEST_WAIT", 3600)
    lab(
        '[sensor.rooms]\ntype = "mqtt"\ntopic = "z/+"\nstale_after = "1d"',
        '[rule.hot]\nwatch = "rooms"\nabove = 30',
    )
    for room in "abc":
        device.publish(f"z/{room}", "20")
    sees(home, "rooms", {"a": 20, "b": 20, "c": 20})
    device.publish("z/a", "21")
    device.publish("z/b", "31")
    assert home.see("opened")["key"] == "b"
    sees(home, "rooms", {"a": 21, "b": 31, "c": 20})
