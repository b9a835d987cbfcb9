"""A real head on Mosquitto, with simulated members that enrol and report as real ones do."""

import json
import subprocess
import time
from collections.abc import Callable
from statistics import median

import msgspec

from bench.contestants import Guardian, mosquitto
from bench.meter import cpu, is_resting, memory, until
from bench.report import Row, Trial, expect
from bench.web import Page
from guardian.config.mqtt import MqttSettings
from guardian.fleet import enrolling, letters
from guardian.fleet.contents import Incident, Join, Report
from guardian.fleet.keys import Keys, Peer, Secrets
from guardian.fleet.post import Post
from guardian.io.broker import Broker
from guardian.outputs import topics
from guardian.outputs.phone.cards import Card

ROUNDS = 5
TROUBLED = 10  # one host in so many has an incident, and an approval with a diff of 2 KiB


def run(trial: Trial) -> list[Row]:
    few, many = trial.size((50, 500), (10, 30))
    page, members, rows = Page(), [], []
    with mosquitto(trial.room("broker")) as port:
        url = f"mqtt://127.0.0.1:{port}"
        head = Guardian(trial.room("head"), 'name = "head"', f'[mqtt]\nurl = "{url}"', page.table)
        invitation = subprocess.check_output(head.command("fleet", "invite", "--hosts", str(many)), text=True)
        code = enrolling.read_code(invitation.partition("fleet join ")[2].split()[0])
        broker = Broker(MqttSettings(url=url))
        broker.start()
        try:
            with head:
                for size in 0, few, many:
                    members += [_enrol(broker, code, n) for n in range(len(members), size)]
                    before = cpu(head.pid)
                    for n, keys in enumerate(members):
                        _report(broker, keys, code.head, is_troubled=n % TROUBLED == 0)
                    until(lambda: is_resting(head.pid), "the head to take the reports in")
                    spent = cpu(head.pid) - before
                    until(
                        lambda size=size: f"{size + 1 - size // TROUBLED} ok".encode() in page.get("/fleet"),
                        "all",
                    )
                    rows.append(Row(f"Fleet: the head's memory with {size} members", "MiB", memory(head.pid)))
                hosts = json.loads(subprocess.check_output(head.command("fleet", "--json")))
                expect("approvals", sum(len(each["approvals"]) for each in hosts), many // TROUBLED)
                listed = _timed(lambda: subprocess.check_output(head.command("fleet")))
                shown = _timed(lambda: page.get("/fleet"))
        finally:
            broker.stop()
    return [
        Row(f"Fleet: `guardian fleet` with {many} members", "s", listed, limit=1),
        Row(f"Fleet: the page with {many} members", "s", shown, limit=1),
        Row(f"Fleet: the head's CPU time for one report from each of {many}", "s", spent),
        *rows,
    ]


def _timed(work: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        began = time.monotonic()
        work()
        times.append(time.monotonic() - began)
    return median(times)


def _enrol(broker: Broker, code: enrolling.Code, n: int) -> Keys:
    post = Post(keys := Keys(f"node-{n:03}", Secrets.new()), broker, time.time)
    expect("the connection", broker.wait_ready(10), True)
    expect("the answer", post.call(code.head, Join(code.secret)).text, "enrolled")
    return keys


def _report(broker: Broker, keys: Keys, head: Peer, is_troubled: bool) -> None:
    name, now = keys.peer.name, time.time()
    report = Report(status=topics.BriefStatus(name=name, health="ok", updated=int(now)))
    if is_troubled:
        about = {
            "name": "nginx.service",
            "title": "nginx.service has failed",
            "cause": "its config has a typo",
        }
        diff = "-wroker_processes 4;\n+worker_processes 4;\n" * 50
        report = Report(
            status=msgspec.structs.replace(report.status, health="needs you", incidents=1, pending=1),
            incidents=(Incident(id="1a2b3c4d5e", state="pending", **about),),
            cards=(
                Card(
                    host=name,
                    incident="1a2b3c4d5e",
                    change="6f7a8b9c0d",
                    summary="restore",
                    diff=diff,
                    **about,
                ),
            ),
        )
    letter = letters.write(keys, "report", head, now, report, "", letters.Presence(patience=180))
    broker.announce(topics.status(name), msgspec.json.encode(report.status))
    broker.announce(topics.availability(name), topics.ONLINE)
    broker.announce(topics.report(name), letter)
