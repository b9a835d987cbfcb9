"""Enrolling, and who can order what."""

import subprocess
import sys
import time

from guardian.fleet import letters
from guardian.fleet.contents import Command, Report
from guardian.fleet.keys import Keys, Secrets
from guardian.outputs import topics
from tests.fleets import FAN, code_in, keys_of, send_call
from tests.waiting import until


def overhear(connection):
    heard = []
    connection.subscribe("guardian/#", lambda topic, payload, _: heard.append((topic, payload)))
    assert connection.wait_ready(10)
    return heard


def test_a_running_host_is_enrolled_commanded_and_revoked(fleet, connection):
    heard, head, shed = overhear(connection), fleet.host("attic"), fleet.host("shed", FAN)
    for each in head, shed:
        each.start()
    code = code_in(head.cli("fleet", "invite"))
    fleet.head = head
    assert "not a whole code" in shed.cli("fleet", "join", code[:-9], status=2)
    assert "attic can now see" in shed.cli("fleet", "join", "-", stdin=f"{code}\r\n")
    assert "used up" in fleet.host("van").cli("fleet", "join", code, status=1)
    shed.write("heat", 91.25)
    (asked,) = until(lambda: fleet.seen(shed)["approvals"])
    listed, shown = head.cli("fleet"), head.cli("fleet", "show", "SHED")
    print(listed, shown)
    assert "1 needs you, 1 ok" in listed and asked["change"] in listed and "91.25" in shown
    assert "run it on attic" in shed.cli("fleet", "pause", "attic", status=1)
    assert "no longer the one" in head.cli("fleet", "approve", "shed", f"{asked['change']}@0000", status=1)
    assert "silenced hot" in head.cli("fleet", "silence", "shed", "hot", "--for", "2h")
    assert "was ended" in head.cli("fleet", "silence", "shed", "hot", "--end")
    assert "paused" in head.cli("fleet", "pause", "shed", "1h")
    # Its own gate still has the last word.
    assert "it waits" in head.cli(*shown.partition("    guardian ")[2].split()[:4]) and not shed.ran
    head.cli("fleet", "resume", "shed")
    shed.see("verified")
    assert shed.see("approved")["by"].endswith("at the terminal, from attic") and shed.ran == ["on"]
    assert not any(
        secret in payload for _, payload in heard for secret in (b"91.25", b"echo on", b"terminal")
    )

    assert "could not be told" not in head.cli("fleet", "revoke", "shed")
    assert shed.see("revoked") and not list(shed.state.glob("fleet.*"))
    assert 'no host "shed"' in head.cli("fleet", "pause", "shed", status=1)
    assert ["not enrolled"] in [each["remarks"] for each in head.json("fleet")]


def test_only_the_heads_fresh_order_for_that_host_and_preview_works_and_only_once(fleet, device):
    head = fleet.lead(fleet.host("attic"))
    shed, van = fleet.enrol(fleet.host("shed", FAN)), fleet.host("van")
    van.cli("fleet", "join", fleet.code)
    assert "is taken" in fleet.host("Shed").cli("fleet", "join", fleet.code, status=1)
    shed.write("heat", 90)
    change, boss = shed.see("pending")["change"], keys_of(head)

    def refusal():
        refusal.count += 1
        return shed.see("order_refused", refusal.count)["text"]

    refusal.count = 0
    pause = Command(verb="pause", by="someone", id="1")
    for sender in keys_of(van), Keys("attic", Secrets.new()):
        send_call(device, sender, shed, pause)
        assert "only attic, the head" in refusal()
    send_call(device, keys_of(van), head, pause)
    assert "only attic, the head" in head.see("order_refused", 2)["text"]
    for age in 600, -600:
        send_call(device, boss, shed, pause, age)
        assert "expired" in refusal()
    for_van = send_call(device, boss, van, pause)
    damaged = for_van[:-20] + bytes([for_van[-20] ^ 1]) + for_van[-19:]
    for payload, why in (for_van, "for another host"), (damaged, "signature"), (b"{}", "not from a Guardian"):
        device.publish(topics.inbox("shed"), payload)
        assert why in refusal()
    send_call(device, boss, shed, Command(verb="approve", subject=change, by="someone", id="2"))
    assert "does not name the preview" in refusal()
    send_call(device, boss, shed, Command(verb="approve", subject=change, sight="old", by="someone", id="3"))
    assert not shed.events("paused")

    letter = send_call(device, boss, shed, pause)
    shed.see("paused")
    shed.cli("resume")
    shed.kill()
    shed.start()
    head.cli("fleet", "silence", "shed", "hot", "--for", "1h")  # so it is known to listen again
    device.publish(topics.inbox("shed"), letter)
    assert "has come before" in refusal()
    assert len(shed.events("paused")) == 1 and not shed.events("approved") and shed.status()["pending"]


def test_the_broker_cannot_make_a_host_look_well(fleet, device):
    head, shed = fleet.lead(fleet.host("attic")), fleet.host("shed")
    shed.cli("fleet", "join", fleet.code)
    well = Report(status=topics.BriefStatus(name="shed", health="ok"))
    device.publish(topics.status("shed"), '{"name": "shed", "health": "ok"}', retain=True)

    def health_after(keys, age):
        presence = letters.Presence(patience=180)
        report = letters.write(keys, "report", keys_of(head).peer, time.time() - age, well, "", presence)
        device.publish(topics.report("shed"), report, retain=True)
        return fleet.seen(shed)["health"]

    assert health_after(keys_of(shed), 0) == "ok"
    assert health_after(keys_of(shed), 600) == health_after(keys_of(shed), -600) == "silent"
    assert health_after(Keys("shed", Secrets.new()), 0) == "silent"
    assert "shed is silent, so nothing was sent" in head.cli("fleet", "approve", "shed", "abc", status=1)


def test_a_host_that_is_not_enrolled_loads_no_cryptography(fleet):
    home = fleet.host("alone")
    script = f"""
import sys
from pathlib import Path
from guardian.cli.commands import dispatch
from guardian.config.loading import load
from guardian.daemon import Daemon
from state.clock import Clock
Daemon(load(Path("{home.config}")), Clock()).close()
dispatch(["fleet", "--config", "{home.config}"])
assert "cryptography" not in sys.modules"""
    assert "1 Guardian" in subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "is in no fleet" in home.cli("fleet", "pause", "shed", status=1)


def test_a_rule_on_the_fleet_does_not_stop_a_host_that_is_in_none(fleet):
    home = fleet.host("alone", '[rule.host_silent]\nwatch = "fleet_hosts"\nseverity = "warning"')
    assert home.simulate().see("started")
