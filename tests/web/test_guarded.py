"""What the pages say is guarded, in which order, and for how long it was up."""

import json
import random
import re
from urllib.parse import quote

import pytest

from machine.known.good import KnownGood, Noted
from plumbing.words import label
from state.history import DAY, HOUR, MINUTE
from tests.home import HEAT, LOG
from tests.subjects import TABLES

ROOMS = """
[sensor.rooms]
type = "mqtt"
topic = "zigbee2mqtt/+"
field = "temperature"
[rule.frost]
watch = "rooms"
below = 5
"""
IN_ORDER = [f"rooms[room{n}]" for n in range(30)]


@pytest.fixture
def hear(site, home, broker, device):
    """Gives the way to make rooms report, in a random order."""

    def report(numbers, value):
        for n in random.Random(value).sample(numbers, len(numbers)):
            device.publish(f"zigbee2mqtt/room{n}", json.dumps({"temperature": value}))
        readings = lambda: home.status()["sensors"]["rooms"]["readings"]  # noqa: E731
        home.wait(lambda: sum(each["value"] == value for each in readings()) == len(numbers))

    site.configure(f'[mqtt]\nurl = "{broker.url}"', ROOMS).simulate().settle()
    return report


def test_now_says_what_is_watched_and_by_which_rule(site, home):
    home.append("app.log")
    site.configure(LOG, HEAT + 'for = "2m"').simulate().settle()
    home.wait(lambda: "heat.value 20 rule hot: above 80 for 2m" in site.words("/"))
    assert "app 0 lines rule errors: a line with ERROR" in site.words("/")


def test_with_nothing_to_watch_each_page_says_what_to_do(site):
    site.configure().simulate().settle()
    advice = {"/": "[discover]", "/sensors": "[sensor.NAME]", "/ask": "[[model]]", "/report": "[action.NAME]"}
    assert all(words in site.words(path) for path, words in advice.items())
    assert site.words("/").startswith("Nothing is being guarded")


def test_devices_are_in_order_and_found_by_topic_or_field(site, hear):
    hear(range(30), 20)
    assert site.titles("/sensors") + site.titles("/sensors?page=2") == IN_ORDER
    assert site.titles("/sensors?q=zigbee2mqtt/room17") == ["rooms[room17]"]
    assert site.titles("/sensors?q=Temperature") == IN_ORDER[:24]
    assert site.titles("/sensors?q=humidity") == []


def test_a_silent_device_is_first_and_each_keeps_its_card_with_the_broker_down(site, home, broker, hear):
    hear(range(30), 20)
    home.advance(10 * MINUTE)
    hear([n for n in range(30) if n != 26], 21)
    home.advance(6 * MINUTE)
    assert site.titles("/sensors")[:2] == ["rooms[room26]", "rooms[room0]"]
    assert re.search(
        r"1 unknown 29 well rule frost: below 5 room26 unknown .*? last heard 16m ago", site.words("/")
    )
    home.end_simulation()
    broker.stop()
    home.simulate().settle()
    assert site.titles("/sensors") + site.titles("/sensors?page=2") == IN_ORDER
    assert site.get("/sensors").count("<guardian-chart") == site.words("/sensors").count(" unknown ") == 24
    assert 21 in [point[2] for point in site.chart("name=rooms&key=room3")["points"]]


def test_readings_that_this_host_lacks_are_left_out(site, home):
    site.configure('[sensor.host]\ntype = "host"').simulate()
    home.wait(lambda: home.settle() or site.titles("/sensors"))
    readings = home.status()["sensors"]["host"]["readings"]
    lacking = {label(each["name"], each["key"]) for each in readings if each["value"] is None}
    assert lacking  # if nothing else, what takes a while to measure
    assert site.titles("/sensors?q=host.memory")[0] == "host.memory"
    assert not any(name in site.titles(f"/sensors?q={quote(name)}") for name in lacking)


def test_a_subject_has_its_incidents_and_what_depends_on_what(site, home, host):
    host.set(
        {f"unit:{name}.service": "running" for name in ("db", "app", "proxy")} | {"container:old": "stopped"}
    )
    site.configure(TABLES).simulate().settle()
    host.set({"unit:app.service": "failed"})
    home.wait(lambda: home.settle() or home.events("opened"))
    with home.daemon.parts.store.write() as batch:
        batch.put(
            "graph", {"unit:app.service": ["unit:db.service"], "unit:proxy.service": ["unit:app.service"]}
        )
    assert re.search("Services 1 with a fault 2 well .*? app fault .* Containers 1 stopped", site.words("/"))
    edit = Noted(home.clock.wall(), "/etc/app.ini", "edited", "/etc/app.ini was edited")
    KnownGood(home.state).note("unit:app.service", [edit])
    said = site.words("/subject?name=unit:app.service")
    assert "What changed /etc/app.ini was edited" in said
    assert "It depends on db service running What depends on it proxy service running" in said
    assert "Incidents app.service has failed" in said and "Until it clears" in said
    assert site.ask("/subject?name=unit:none", Authorization=f"Bearer {site.token}").status == 404


def test_uptime_counts_only_the_time_in_which_guardian_looked(site, home, host):
    def spend(state, seconds):
        host.set({"unit:app.service": state})
        home.settle()
        home.advance(1)
        home.advance(1)
        home.advance(seconds)

    def uptime():
        said = site.words("/subject?name=unit:app.service")
        percent, parts = re.search(r"([\d.]+)% up, of the known time (.*?), unknown", said).groups()
        return round(float(percent)), parts

    host.set({"unit:app.service": "running"})
    site.configure(TABLES).simulate()
    spend("running", 20 * MINUTE)
    spend("failed", 10 * MINUTE)
    spend("stopped", 5 * MINUTE)
    spend("lost", 7 * MINUTE)
    spend("running", 5 * MINUTE)
    home.clock.skip(3 * HOUR)  # the machine sleeps
    home.settle()
    home.end_simulation()
    home.clock.skip(2 * DAY)
    home.simulate()
    spend("running", 5 * MINUTE)
    assert uptime() == (75, "up 30m, down 10m, stopped 5m")
    home.clock.wall_skew -= 10 * DAY  # a wrong date changes nothing
    home.settle()
    assert uptime() == (75, "up 30m, down 10m, stopped 5m")


def test_the_time_after_a_crash_is_unknown(site, home):
    site.configure(HEAT).start()
    home.wait(lambda: "100% up" in site.words("/subject?name=heat.value"))
    home.stop()
    home.start()
    home.kill()
    home.clock.skip(5 * DAY)
    home.simulate().settle()
    home.wait(lambda: home.settle() or "100% up" in site.words("/subject?name=heat.value"))
    assert re.search(r"known time up \d+[sm], unknown", site.words("/subject?name=heat.value"))
