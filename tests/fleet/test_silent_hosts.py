"""The daemons run in the test's thread, on one clock that it pushes."""

import time

import pytest

from tests.home import SkewedClock


class Lab:
    def __init__(self, fleet, phones):
        self.broker, self.clock, self.phones = fleet.broker, SkewedClock(), [phones() for _ in range(3)]
        names = zip(("attic", "barn", "cellar"), self.phones, strict=True)
        self.homes = [fleet.host(name, notify=f'urls = ["{phone.url}"]') for name, phone in names]
        fleet.lead(self.homes[0])
        for each in self.homes[1:]:
            each.cli("fleet", "join", fleet.code)
        self.homes[0].stop()
        self.frozen = set()
        for each in self.homes:
            each.clock = self.clock
            each.simulate()

    def wait(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, [each.events()[-6:] for each in self.homes]
            for each in self._awake():
                each.daemon.loop.step(0.005)

    def _awake(self):
        return [each for each in self.homes if each.daemon and each not in self.frozen]

    def pass_minutes(self, minutes):
        for _ in range(2 * minutes):
            self.clock.skip(30)
            for each in self._awake():
                each.daemon.loop.tick()
            passes = iter(range(8, -1, -1))
            self.wait(lambda passes=passes: not next(passes))

    def open(self):
        return [[case["title"] for case in each.status()["incidents"]] for each in self._awake()]

    def told(self, words):
        return [sum(words in each["message"] for each in phone.got) for phone in self.phones]


@pytest.fixture
def lab(fleet, phones):
    made = Lab(fleet, phones)
    made.pass_minutes(2)
    return made


def test_a_silent_host_is_an_incident_on_the_others_and_told_once(lab):
    attic, barn, cellar = lab.homes
    lab.frozen = {cellar}
    lab.pass_minutes(5)
    lab.wait(lambda: lab.open() == [["cellar has gone silent"], ["cellar has gone silent, says attic"]])
    assert "[barn] heard, [cellar] silent" in attic.cli("status")
    lab.wait(lambda: lab.told("cellar has gone silent") == [1, 0, 0])
    for each in attic, barn:
        each.simulate()
    lab.pass_minutes(5)
    assert [len(each.events("opened", "closed")) for each in (attic, barn)] == [1, 1]
    lab.frozen = set()
    lab.pass_minutes(2)
    lab.wait(lambda: lab.open() == [[], [], []])
    assert not cellar.events("opened")  # it slept, which is no fault of the others

    lab.frozen = {attic}
    lab.pass_minutes(5)
    lab.wait(lambda: lab.open() == [["attic has gone silent"]] * 2 and any(lab.told("attic has gone")))
    assert lab.told("attic has gone silent") == [0, 1, 0] and lab.told("cellar has gone")[1:] == [0, 0]


def test_neither_a_broker_that_is_down_nor_a_short_stop_is_a_silent_host(lab):
    attic, _, cellar = lab.homes
    lab.broker.stop()
    lab.wait(lambda: all(each.daemon.parts.broker.problem for each in lab.homes))
    lab.pass_minutes(6)
    lab.broker.start()
    lab.wait(lambda: not any(each.daemon.parts.broker.problem for each in lab.homes))
    lab.pass_minutes(1)
    cellar.end_simulation()
    lab.pass_minutes(13)
    assert not any(each.events("opened") for each in lab.homes) and attic.events("broker_down")
    lab.pass_minutes(4)
    lab.wait(lambda: lab.open()[0] == ["the Guardian on cellar was stopped, and has not come back"])
    attic.cli("fleet", "revoke", "cellar")
    lab.pass_minutes(2)
    lab.wait(lambda: lab.open() == [[], []])


def test_a_broker_that_denies_the_reports_is_named(fleet, mosquitto, home):
    home.write("acl", "topic readwrite tele/#\n")
    fleet.broker = mosquitto("allow_anonymous true", f"acl_file {home.folder / 'acl'}")
    (head := fleet.host("attic")).cli("fleet", "invite")
    head.simulate().advance(400)
    assert "let this host read and write guardian/#" in head.see("sensor_down")["text"]
