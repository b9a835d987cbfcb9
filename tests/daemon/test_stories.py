"""The founding stories, through the installed command."""

import json
import signal
import subprocess
import sys

import psutil
import pytest

from guardian.lab.running import git
from tests.home import GUARDIAN, model_table
from tests.models import call, say

RACK = """
[mqtt]
url = "{url}"

[sensor.rack]
type = "mqtt"
topic = "tele/rack/SENSOR"
field = "DS18B20.Temperature"

[action.fan]
type = "mqtt"
topic = "cmnd/fan/POWER"
payloads = ["ON", "OFF"]
gate = "{gate}"

[rule.rack_hot]
watch = "rack"
above = 80
clear = 75
actions = ["fan"]
on_clear = {{ action = "fan", payload = "OFF" }}
"""

SITE = """
[sensor.links]
type = "links"
log = "access.log"
root = "site"
settle = "0s"

[rule.broken_links]
watch = "links"
actions = ["site"]
verify_within = "1s"

[action.site]
type = "patch"
root = "site"
commit = true
gate = "auto"
"""


class Rack:
    def __init__(self, home, device):
        self.home, self.device = home, device
        device.subscribe("cmnd/fan/POWER")

    def report(self, temperature):
        self.device.publish("tele/rack/SENSOR", json.dumps({"DS18B20": {"Temperature": temperature}}))
        self.home.wait(lambda: self.home.status()["sensors"]["rack"].get("value") == temperature)

    @property
    def commands(self):
        return [text for _, text, _ in self.device.received]


@pytest.fixture
def rack(home, device):
    return Rack(home, device)


def missing(home, *paths):
    lines = (
        f'192.0.2.1 - - [01/Jan/2027:10:00:00 +0000] "GET {path} HTTP/1.1" 404 9 "-" "x"' for path in paths
    )
    home.append("access.log", *lines)


def test_a_hot_rack_is_cooled_with_one_model_call_even_across_a_crash(home, broker, rack, model):
    model.script = [call("fan", payload="ON")]
    home.configure(model_table(model, tool_mode=None), RACK.format(url=broker.url, gate="auto")).start()
    rack.report(80)
    assert (model.requests, home.status()["incidents"]) == ([], [])
    rack.report(86)
    home.see("acted")
    rack.report(87)
    home.kill()
    home.start()
    rack.report(88)
    rack.report(77)
    assert [each["state"] for each in home.status()["incidents"]] == ["verifying"]
    rack.report(74)
    home.wait(lambda: rack.commands == ["ON", "OFF"])
    home.see("acted", 2)
    story = [event["kind"] for event in home.events() if "incident" in event]
    assert story == ["opened", "thought", "acting", "acted", "verified", "closed", "acting", "acted"]
    assert len(model.requests) == 1
    assert model.requests[0]["tools"][0]["function"]["parameters"]["properties"]["payload"]["enum"] == ["ON"]
    assert home.status()["spent_today_usd"] == 0.00014
    assert home.json("budget")["days"][0]["by_rule"]["rack_hot"]["calls"] == 1
    assert "it worked: rack is 74" in home.cli("explain", home.see("opened")["incident"][:6])


def test_a_new_install_only_says_what_it_would_do_until_it_is_armed(home, broker, rack, model):
    model.script = [call("fan", payload="ON")]
    home.configure(model_table(model), RACK.format(url=broker.url, gate="auto"), probation="48h").start()
    rack.report(86)
    assert home.see("dry_run")["preview"]["summary"] == "publish ON to cmnd/fan/POWER"
    rack.report(87)
    assert (rack.commands, len(model.requests)) == ([], 1)
    assert "publish ON to cmnd/fan/POWER" in home.cli("report")
    assert "armed: fan" in home.cli("arm")
    home.wait(lambda: rack.commands == ["ON"])


def test_an_approval_survives_a_crash_and_runs_once(home, broker, rack, model):
    model.script = [call("fan", payload="ON")]
    home.configure(model_table(model), RACK.format(url=broker.url, gate="confirm")).start()
    rack.report(86)
    home.see("pending")
    home.kill()
    (pending,) = home.status()["pending"]
    assert "publish ON to cmnd/fan/POWER" in home.cli("status")
    assert "queued" in home.cli("approve", pending["id"])
    assert "queued" in home.cli("approve", pending["id"])
    home.start()
    home.see("acted")
    assert "nothing to approve" in home.cli("approve", pending["id"], status=1)
    rack.report(70)
    home.wait(lambda: rack.commands == ["ON", "OFF"])


def test_a_broker_that_is_down_is_reported_once_and_the_rest_goes_on(home, broker, connect):
    broker.stop()
    home.append("app.log")
    log = '[sensor.app]\ntype = "log"\npath = "app.log"\n[rule.errors]\nwatch = "app"\nmatch = "ERROR"'
    home.configure(RACK.format(url=broker.url, gate="auto"), log).start()
    home.see("broker_down")
    home.append("app.log", "ERROR one")
    home.see("opened")
    broker.start()
    home.see("broker_up")
    assert home.kinds().count("broker_down") == 1


def test_a_renamed_page_is_mended_without_a_model_and_no_other_byte_changes(home, model):
    page = b'<p>caf\xe9 old.html</p>\r\n<a href="old.html#top">x</a>\r\n<a href="/old.html?a=1">y</a>'
    site = home.repository("site", {"index.html": page, "old.html": "<h1>Hi</h1>", "notes.txt": "one"})
    git(site, "mv", "old.html", "new.html")
    git(site, "commit", "-qm", "Rename")
    home.write("site/notes.txt", "two")
    git(site, "add", "notes.txt")
    home.append("access.log")
    home.configure(model_table(model), SITE).start()
    missing(home, "/wp-login.php", "/old.html")
    home.see("closed")
    assert (site / "index.html").read_bytes() == page.replace(b'"old', b'"new').replace(b"/old", b"/new")
    assert git(site, "show", "--name-only", "--format=") == "index.html\n"
    assert "renamed" in git(site, "log", "-1", "--format=%b")
    assert git(site, "status", "--short") == "M  notes.txt\n"
    assert (len(home.events("opened")), len(home.events("verified")), model.requests) == (1, 1, [])
    assert "done" in home.cli("undo", home.see("opened")["incident"])
    assert (site / "index.html").read_bytes() == page


def test_several_broken_links_in_one_file_are_all_mended(home):
    links = "".join(f'<a href="p{n}.html">{n}</a>\n' for n in range(5))
    site = home.repository(
        "site", {"index.html": links} | {f"p{n}.html": f"page {n}\n" * 9 for n in range(5)}
    )
    for n in range(5):
        git(site, "mv", f"p{n}.html", f"page-{n}.html")
    git(site, "commit", "-qm", "Rename")
    home.append("access.log")
    home.configure(SITE).start()
    missing(home, *(f"/p{n}.html" for n in range(5)))
    home.see("verified", 5)
    assert (site / "index.html").read_text() == links.replace('"p', '"page-')
    assert not home.events("refused", "halted", "escalated")


@pytest.mark.parametrize(
    "reply",
    [
        call("choose", option=1),
        call("site", path="index.html", find="instal.html", replace="install.html"),
        call("site", path="index.html", sed="s/instal\\.html/install.html/"),
    ],
    ids=["candidate", "literal", "sed"],
)
def test_the_model_mends_a_link_that_git_cannot_explain(home, model, reply):
    site = home.repository("site", {"index.html": '<a href="instal.html">Install</a>', "install.html": "x"})
    model.script = [reply]
    home.append("access.log")
    home.configure(model_table(model), SITE).start()
    missing(home, "/instal.html")
    home.see("verified")
    assert (site / "index.html").read_text() == '<a href="install.html">Install</a>'
    assert "choose(option=1): point the link to /install.html" in model.requests[0]["messages"][1]["content"]


def test_a_patch_that_did_not_help_is_reverted_and_not_tried_again(home, model):
    site = home.repository("site", {"index.html": '<a href="gone.html">x</a>'})
    wrong = call("site", path="index.html", find="gone.html", replace="also-gone.html")
    model.script = [wrong, wrong, say("I see no page to link to.")]
    home.append("access.log")
    home.configure(model_table(model), SITE).start()
    missing(home, "/gone.html")
    home.see("escalated")
    assert (site / "index.html").read_text() == '<a href="gone.html">x</a>'
    assert len(git(site, "log", "--oneline").splitlines()) == 3
    assert (len(home.events("acted")), len(home.events("undone"))) == (1, 1)
    assert "did not help" in model.requests[1]["messages"][1]["content"]
    assert "ruled out" in home.see("refused")["reason"]


@pytest.fixture
def worker():
    process = subprocess.Popen([sys.executable, "-c", "import signal; signal.pause()"])
    yield psutil.Process(process.pid)
    process.kill()
    process.wait()


def test_compute_is_throttled_while_the_lab_is_hot_and_never_left_paused(home, worker):
    home.write("heat", 90)
    home.write("worker.pid", worker.pid)
    home.configure("""
        [sensor.heat]
        type = "command"
        argv = ["cat", "heat"]
        every = "50ms"
        [action.slow]
        type = "throttle"
        pid_file = "worker.pid"
        gate = "auto"
        cooldown = "0s"
        max_per_hour = 10
        [rule.hot]
        watch = "heat.value"
        above = 80
        actions = ["slow"]
        fix = { action = "slow" }
    """)
    for end in home.kill, home.stop, lambda: home.write("heat", 60):
        acted = len(home.events("acted"))
        home.start()
        home.see("acted", acted + 1)
        home.wait(lambda: worker.status() == psutil.STATUS_STOPPED)
        end()
        home.wait(lambda: worker.status() != psutil.STATUS_STOPPED)
    home.see("verified")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_stops_cleanly_and_refuses_a_second_daemon(home, number):
    home.configure().start()
    assert "already running" in home.cli("run", status=1)
    home.process.send_signal(number)
    assert home.process.wait(10) == 0
    assert home.kinds() == ["started", "stopped"]
    assert "Traceback" not in home.log.read_text()


@pytest.mark.parametrize("with_model", [False, True])
def test_the_demo_plays_both_stories_and_leaves_nothing_behind(home, model, with_model):
    model.script = [call("fan", payload="ON")]
    named = {"GUARDIAN_MODEL": "scripted", "OPENAI_BASE_URL": model.url, "GUARDIAN_PRICE": "1,2"}
    environment = home.environment | {"TMPDIR": str(home.folder)} | (named if with_model else {})
    said = subprocess.check_output([GUARDIAN, "demo"], cwd=home.folder, env=environment, text=True)
    assert "published OFF" in said
    assert '+<a href="docs/install.html#fans">' in said
    assert ("$0.00014 in 1 model call" if with_model else "model-free rung") in said
    assert list(home.folder.iterdir()) == []
