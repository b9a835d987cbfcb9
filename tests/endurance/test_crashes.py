"""kill -9 at every step from proposal to verification, on_clear and undo, for every actuator.

The story is played again and again. Each of its stages may kill the daemon once, at a point where it has
not died before, until a whole story passes with no such point left.
"""

import itertools
import signal
import subprocess
from collections import Counter

import psutil
import pytest

from guardian.lab.running import git
from state import inbox
from state.records import CaseState, ChangeState, Request
from tests.endurance.mortal import Mortal, whole_journal
from tests.home import Home, model_table
from tests.models import call, say
from tests.waiting import until

STORY = """
[sensor.heat]
type = "command"
argv = ["cat", "heat"]
every = "50ms"

[rule.hot]
watch = "heat.value"
above = 80
actions = ["act"]
{rule}

[action.act]
cooldown = "0s"
max_per_hour = 100
{action}
"""
SWITCH = 'fix = { action = "act", payload = "ON" }\non_clear = { action = "act", payload = "OFF" }'
VALUES = 'parameters = { payload = ["ON", "OFF"] }'


class Switch:
    """An effect that cannot be looked at afterwards: it happens at most once, and once if that is claimed."""

    rule, tables, can_undo = SWITCH, "", True

    def __init__(self, home, request):
        self.home, self.request = home, request

    def check(self, events):
        effects = Counter(self.effects())
        outcomes = {
            "ON": [each["status"] for each in events if each["kind"] == "acted" and each["purpose"] == "fix"],
            "OFF": [e["status"] for e in events if e["kind"] == "acted" and e["purpose"] == "on_clear"],
            "UNDO": [e.get("status", "success") for e in events if e["kind"] in ("undone", "undo_failed")],
        }
        assert effects.keys() <= outcomes.keys()
        for effect in ["ON", "OFF", "UNDO"][: 2 + self.can_undo]:
            assert (outcomes[effect], effects[effect]) in [
                (["success"], 1),
                (["unknown"], 1),
                (["unknown"], 0),
            ]


class Command(Switch):
    action = f"""type = "command"\n{VALUES}
        argv = ["sh", "-c", "echo $0 >> ran", "{{payload}}"]\nundo = ["sh", "-c", "echo UNDO >> ran"]"""

    def effects(self):
        return self.home.ran


class Proposed(Command):
    """The same, proposed by a model."""

    rule = SWITCH.partition("\n")[2]

    def __init__(self, home, request):
        super().__init__(home, request)
        model = request.getfixturevalue("model")
        model.script = [call("act", payload="ON")]
        self.tables = model_table(model)


class Mqtt(Switch):
    def __init__(self, home, request):
        self.device, self.topic = request.getfixturevalue("device"), f"cmnd/{home.folder.name}"
        self.device.subscribe(self.topic)
        self.tables = f'[mqtt]\nurl = "{request.getfixturevalue("broker").url}"'
        self.action = f'type = "mqtt"\ntopic = "{self.topic}"\npayloads = ["ON", "OFF"]\nundo = "UNDO"'

    def heard(self):
        return [text for topic, text, _ in self.device.received if topic == self.topic]

    def effects(self):
        self.device.publish(self.topic, "end")
        until(lambda: "end" in self.heard())
        return [text for text in self.heard() if text != "end"]


class Http(Switch):
    can_undo = False

    def __init__(self, home, request):
        self.server = request.getfixturevalue("model")  # it keeps whatever JSON is posted to it
        self.server.script, self.server.requests = [say("ok")], []
        url = f"{self.server.url}/chat/completions"
        self.action = f'type = "http"\nurl = "{url}"\nbody = {{ to = "{{payload}}" }}\n{VALUES}'

    def effects(self):
        return [body["to"] for body in self.server.requests]


class Patch:
    # A patch that ran twice would show, since the new text holds the old.
    rule = 'fix = { action = "act", path = "a.txt", find = "fan", replace = "fan fan" }'
    action = 'type = "patch"\nroot = "site"\ncommit = true'
    tables, can_undo = "", True

    def __init__(self, home, request):
        self.site = home.repository("site", {"a.txt": "fan\n"})

    def check(self, events):
        assert git(self.site, "status", "--short", "--ignored") == ""
        assert not list(self.site.glob(".git/**/*.lock"))
        commits = git(self.site, "rev-list", "--reverse", "HEAD").split()
        versions = [git(self.site, "show", f"{commit}:a.txt") for commit in commits]
        assert versions == ["fan\n", "fan fan\n", "fan\n"][: 2 + self.can_undo]


class Git(Patch):
    rule, action, can_undo = 'fix = { action = "act" }', 'type = "git"\nroot = "site"', False

    def __init__(self, home, request):
        super().__init__(home, request)
        home.write("site/a.txt", "fan fan\n")


class Throttle:
    rule, action = 'fix = { action = "act" }', 'type = "throttle"\npid_file = "worker.pid"'
    tables, can_undo = "", False  # it is undone when the problem is over

    def __init__(self, home, request):
        worker = subprocess.Popen(["sleep", "600"])
        request.addfinalizer(lambda: (worker.kill(), worker.wait()))
        home.write("worker.pid", worker.pid)
        self.worker = psutil.Process(worker.pid)

    def require_free(self):
        until(lambda: self.worker.status() != psutil.STATUS_STOPPED)

    def check(self, events):
        made = [each["change"] for each in events if each["kind"] == "acted" and each["ok"]]
        assert made == [each["change"] for each in events if each["kind"] == "undone"] != []


def play(home, daemon, world):
    store, approved = daemon.store, set()
    require_free = getattr(world, "require_free", lambda: None)

    def stage(is_over):
        def goes_on():
            if daemon.process.is_alive():
                return is_over()
            assert daemon.process.exitcode == -signal.SIGKILL, daemon.said()
            require_free()
            daemon.start()
            return False

        until(goes_on, 60, daemon.said)

    def approve_until_made():
        for change in store.live_changes():
            if change.state == ChangeState.PENDING and change.id not in approved:
                approved.add(change.id)
                inbox.send(store, Request("approve", change.id), timeout=0)
        return [case.state for case in store.live_cases()] == [CaseState.VERIFYING]

    home.write("heat", 90)
    home.write("armed", "")
    daemon.start()
    stage(lambda: daemon.latest("pending"))
    home.write("armed", "")
    stage(approve_until_made)
    home.write("armed", "")
    home.write("heat", 60)
    stage(lambda: not store.live_cases() and not store.live_changes())
    if world.can_undo:
        home.write("armed", "")
        inbox.send(store, Request("undo", *approved), timeout=0)
        stage(lambda: not inbox.unanswered(store) and not store.live_changes())
    # Once it answers, it has passed every point of the story.
    inbox.send(store, Request("arm"), timeout=0)
    stage(lambda: not inbox.unanswered(store))
    require_free()
    daemon.stop()
    return approved


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "kind", [Patch, Git, Http, Throttle, Command, Proposed, pytest.param(Mqtt, marks=pytest.mark.mqtt)]
)
def test_a_kill_at_any_step_repeats_nothing_and_loses_nothing(kind, tmp_path, request):
    # With a model, only the steps up to the proposal are new.
    later = [
        f"{when} {what}"
        for when in ("before commit of", "before journal of", "after journal of")
        for what in ("approved", "verified", "closed", "undoing", "undone", "undo_failed", "acted on_clear")
    ]
    died = later if kind is Proposed else []
    for round in itertools.count():
        home = Home(tmp_path / f"round{round}")
        home.folder.mkdir()
        home.append("died", *died)
        world = kind(home, request)
        home.configure(world.tables, STORY.format(rule=world.rule, action=world.action))
        with Mortal(home.folder, kills=True) as daemon:
            approved = play(home, daemon, world)
        events = whole_journal(home.folder)
        kinds = Counter(event["kind"] for event in events)
        assert (kinds["opened"], kinds["closed"], kinds["approved"]) == (1, 1, len(approved))
        assert kinds["acting"] == kinds["acted"]
        assert {each["change"] for each in events if each["kind"] == "acting"} >= approved
        assert "Traceback" not in home.log.read_text()
        world.check(events)
        died, before = (home.folder / "died").read_text().splitlines(), died
        if died == before:
            break
    for step in "pending", "approved", "acting fix", "acted fix", "verified":
        assert {f"before commit of {step}", f"before journal of {step}", f"after journal of {step}"} <= {
            *died
        }
    assert {"before effect of fix", "after effect of fix"} <= {*died}
    print(f"{round + 1} stories, {len(died)} points")
