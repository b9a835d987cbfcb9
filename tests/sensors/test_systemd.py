"""What a test host cannot stage for the systemd sensor: kills for memory, a long past, and no systemd."""

import dataclasses
import json
import os
import time

import pytest

from machine import bus
from sensors.systemd import managers
from sensors.systemd.sensor import SystemdSensor
from tests.sensors.manager import Manager
from tests.sensors.rig import Rig
from tests.waiting import until

KILLED_FOR_MEMORY = {"Result": "oom-kill", "ExecMainCode": 2, "ExecMainStatus": 9}
RUNS_AGAIN = {"ActiveState": "active", "SubState": "running", "Result": "success"}
# The follower is given the file `new`. A look at the past is given what `old` has up to that date.
JOURNALCTL = """#!/bin/sh
cd "$(dirname "$0")"
all="$*"
case "$all" in
    *--follow*) exec tail -n +1 -f new ;;
    *--until=*) awk -F '"' -v until="${all##*--until=@}" '$4 / 1e6 <= until' old ;;
esac
"""


@pytest.fixture
def watch(tmp_path, monkeypatch):
    """Opens the sensor on a host that is only a temporary folder."""
    monkeypatch.setattr(bus, "RUN", tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for name, text in {"journalctl": JOURNALCTL, "new": "", "old": ""}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "journalctl").chmod(0o700)
    rigs = []

    def start(cursor=None, **settings):
        class Restarted(SystemdSensor):
            def __init__(self, settings, context):
                super().__init__(settings, dataclasses.replace(context, cursor=cursor))

        rigs.append(Rig(Restarted, "units", **settings))
        return rigs[-1]

    yield start
    for rig in rigs:
        rig.sensor.close()


@pytest.fixture
def manager(tmp_path):
    made = Manager(tmp_path)
    made.set("app.service")
    yield made
    made.close()


def look(rig, condition):
    """For what only a sweep finds."""
    until(lambda: rig.sensor.recheck() or (rig.poll() and condition()), what=lambda: rig.readings)


def log(path, unit, text, ages, priority=6):
    fields = {"MESSAGE": text, "PRIORITY": str(priority), "_SYSTEMD_UNIT": unit}
    with path.open("a") as file:
        for age in ages:
            print(
                json.dumps({"__REALTIME_TIMESTAMP": f"{(time.time() - age) * 1e6:.0f}"} | fields), file=file
            )


def test_a_kill_for_memory_is_named(manager, watch):
    rig = watch()
    assert rig.get(key="app.service").value is False
    manager.set("app.service", ActiveState="failed", SubState="failed", **KILLED_FOR_MEMORY)
    found = rig.expect(True, key="app.service")
    assert (found.state, found.title) == ("out of memory", "app.service was killed for lack of memory")


def test_kills_for_memory_are_a_fault_also_while_systemd_keeps_restarting(manager, watch):
    rig = watch()
    for _ in range(3):
        manager.set("app.service", ActiveState="activating", SubState="auto-restart", **KILLED_FOR_MEMORY)
        now = int(time.monotonic() * 1e6)
        manager.set("app.service", **RUNS_AGAIN, ActiveEnterTimestampMonotonic=now)
    assert rig.expect(True, key="app.service").state == "out of memory"


@pytest.mark.parametrize("name", ["app.service", "app@1.service"])
def test_a_failed_unit_is_not_well_between_its_reset_and_its_start(manager, watch, name):
    manager.set(name, ActiveState="failed", SubState="failed", Result="exit-code")
    rig = watch()
    manager.set(name, ActiveState="inactive", SubState="dead", Result="success")  # unloaded, so with no dates
    rig.wait(lambda: rig.get(key=name).value is not True)
    assert rig.get(key=name).value is None


def test_a_killed_service_that_ends_at_once_after_its_restart_has_died(manager, watch):
    manager.set("app.service", StateChangeTimestampMonotonic=int((time.monotonic() - 60) * 1e6))
    rig = watch()
    manager.set("app.service", ActiveState="failed", SubState="failed", Result="signal")
    rig.expect(True, key="app.service")
    for state in ("inactive", "dead"), ("active", "running"), ("inactive", "dead"):
        manager.set("app.service", ActiveState=state[0], SubState=state[1], Result="success")
    rig.wait(lambda: rig.get(key="app.service").state == "died")
    assert rig.get(key="app.service").value is True


def test_a_run_that_fell_while_the_host_was_off_is_missed_until_the_job_runs(manager, watch):
    def days(count):
        return int((time.time() + count * 86400) * 1e6)

    never = dict.fromkeys(
        ["LastTriggerUSec", "NextElapseUSecMonotonic", "AccuracyUSec", "RandomizedDelayUSec"], 0
    )
    timer = never | {"SubState": "waiting", "TimersCalendar": [], "TimersMonotonic": [], "Persistent": False}
    manager.set("backup.service", ActiveState="inactive", SubState="dead", TriggeredBy=["backup.timer"])
    manager.set("backup.timer", **timer, Triggers=["backup.service"], NextElapseUSecRealtime=days(-0.5))
    cursor = watch().report.cursor
    manager.set("backup.timer", InactiveExitTimestamp=days(0), NextElapseUSecRealtime=days(0.5))

    rig = watch(cursor=cursor)
    assert rig.get(key="backup.timer").title.startswith("backup.timer missed its run of")
    manager.set("backup.service", ActiveState="activating", SubState="start", InactiveExitTimestamp=days(0))
    rig.expect(False, key="backup.timer")


def test_dependencies_are_real_services_and_mounts(manager, watch):
    for name in "db.service", "systemd-journald.service", "docker.service":
        manager.set(name)
    after = ["db.service", "systemd-journald.socket", "absent.service", "network.target", "-.mount"]
    manager.set("app.service", After=after, Requires=[r"srv-my\x2ddata.mount", "docker.socket"])
    found = watch().get(key="app.service").depends_on
    assert found == ("mount:/srv/my-data", "unit:db.service", "unit:docker.service")


def test_only_the_named_units_are_watched_and_a_wrong_name_is_told(manager, watch):
    for name in "web-1.service", "other.service":
        manager.set(name)
    rig = watch(units=("app", "web-*", "ap"))
    assert {key for _, key in rig.readings} == {"app.service", "web-1.service"}
    assert rig.report.problem == "systemd has no unit ap.service"


def test_a_host_without_systemd_is_no_fault(watch):
    report = watch().report
    assert (report.readings, report.problem) == ([], "")
    assert report.unseen == ["systemd does not run here, so its services are not watched"]


def test_losing_systemd_makes_its_units_unknown(manager, watch, monkeypatch):
    monkeypatch.setattr(managers, "OUTAGE", 0)
    rig = watch()
    manager.close()
    look(rig, lambda: rig.get(key="app.service").value is None)
    assert rig.report.problem.startswith("systemd cannot be read")


def test_only_errors_that_go_on_and_are_new_for_the_unit_are_a_fault(manager, watch, tmp_path):
    lately, timeout = range(40, 0, -2), "Error: the feed timed out after 30 s"
    for hours in 1, 6:
        log(tmp_path / "old", "usual.service", timeout, range(hours * 3600 + 10, hours * 3600 + 200, 2))
    log(tmp_path / "old", "again.service", "ERROR no database", range(3610, 3800, 2))
    well = {
        "usual": (timeout, lately),
        "traceback": ("ValueError: no such tin", [1] * 50),
        "over": ("ERROR no database", range(80, 40, -1)),
        "chatty": ("level=info msg=done error=timeout", lately),
        "counting": ('{"errors":0,"error":null}', lately),
        "serving": ('"GET /error HTTP/1.1" 404 9 denied', lately),
    }
    faulty = {
        "again": ("ERROR no database", lately),
        "python": ("psycopg2.OperationalError: no route", lately),
        "urgent": ("The tape has jammed", lately, 2),
    }
    for name, lines in (well | faulty).items():
        manager.set(f"{name}.service")
        log(tmp_path / "new", f"{name}.service", *lines)
    rig = watch()
    look(rig, lambda: rig.get(key="urgent.service").value)
    assert {key for (_, key), each in rig.readings.items() if each.value} == {f"{n}.service" for n in faulty}
    assert rig.get(key="python.service").detail == "psycopg2.OperationalError: no route"
