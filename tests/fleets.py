"""Several Guardians on one broker, enrolled as their owner would enrol them."""

import time

import pytest

from guardian.fleet import letters
from guardian.fleet.roster import RosterFile
from guardian.outputs import topics
from tests.home import Home

# The action mends the fault, and can be undone.
FAN = """
[sensor.heat]
type = "command"
argv = ["cat", "heat"]
every = "50ms"
timeout = "2m"

[action.fan]
type = "command"
argv = ["sh", "-c", "echo on >> ran; echo 20 > new; mv new heat"]
undo = ["sh", "-c", "echo off >> ran"]
cooldown = "0s"

[rule.hot]
watch = "heat.value"
above = 80
actions = ["fan"]
fix = { action = "fan" }
"""


class Fleet:
    def __init__(self, folder, broker):
        self.folder, self.broker, self.homes = folder, broker, []

    def host(self, name, *tables, notify=""):
        """Configured, and neither started nor enrolled."""
        (folder := self.folder / f"{name}-{len(self.homes)}").mkdir()
        self.homes.append(home := Home(folder))
        home.name = name
        home.write("heat", 20)
        mqtt = f'[mqtt]\nurl = "{self.broker.url}"\n[notify]\ngroup = "200ms"\n{notify}'
        return home.configure(mqtt, *tables, top=f'name = "{name}"', tick="200ms")

    def lead(self, head, hosts=5):
        """Starts it as the head, and gives a code."""
        self.head, self.code = head, code_in(head.cli("fleet", "invite", "--hosts", str(hosts)))
        head.start()
        return head

    def enrol(self, member):
        member.cli("fleet", "join", self.code)
        member.start()
        return member

    def seen(self, member):
        """As the head shows it."""
        return self.head.json("fleet", "show", member.name)


def code_in(invitation):
    return invitation.partition("guardian fleet join ")[2].split()[0]


def keys_of(home):
    return RosterFile(home.state).keys(home.name)


def send_call(device, sender, to, content, age=0):
    """A well-formed call, from whoever holds those keys."""
    letter = letters.write(sender, "call", keys_of(to).peer, time.time() - age, content, letters.new_id())
    device.publish(topics.inbox(to.name), letter)
    return letter


@pytest.fixture
def fleet(home, broker):
    """`home` has cleared the environment."""
    made = Fleet(home.folder, broker)
    yield made
    for each in made.homes:
        each.end_simulation()
        each.stop()
