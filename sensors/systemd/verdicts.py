"""Says in what state a unit is, and whether that is a fault."""

import math
import time
from datetime import datetime
from typing import NamedTuple

from machine.units import DOWN, Unit
from plumbing.words import span
from sensors.systemd.life import BLOCKED, ENDED, STOPPED, Life

SOON = 3600  # seconds. A run that was missed is no fault if the next one is this near.
_VENDOR = "/lib/", "/usr/lib/"
_RESULTS = {
    "timeout": "as it took too long to start or stop",
    "protocol": "as it never became ready",
    "resources": "as systemd could not set it up",
    "start-limit-hit": "as it was started too often",
    "service-start-limit-hit": "as its service was started too often",
}


class Verdict(NamedTuple):
    state: str
    title: str = ""  # only a fault has one
    until: float = math.inf  # when it may change with no signal, by time.monotonic


def judge(life: Life, stuck_after: float, job: Unit | None = None) -> Verdict:
    """`job` is the service that a timer starts."""
    unit, now = life.unit, time.monotonic()
    if unit.active_state in DOWN:
        return _down(life, stuck_after, now)
    if unit.schedule:
        return _timer(life, job, stuck_after, now)
    is_between_runs = "auto-restart" in unit.sub_state
    if life.is_looping:
        steady_at = unit.active_monotonic + life.steady_after if unit.active_state == "active" else math.inf
        if now < steady_at:
            return _looping(life)._replace(until=steady_at)
        life.crashes = []
    if is_between_runs:
        return Verdict("restarting")
    if unit.active_state == "active":
        return Verdict("finished" if unit.sub_state == "exited" else "running")
    return _on_its_way(unit, stuck_after, now)


def name_of(unit: Unit) -> str:
    return f"{unit.manager}'s {unit.name}" if unit.manager else unit.name


def _down(life: Life, stuck_after: float, now: float) -> Verdict:
    unit, end, name = life.unit, life.memory.end, name_of(life.unit)
    if unit.load_state in ("bad-setting", "error"):
        return Verdict("failed", f"{name} cannot start, as its unit file is wrong")
    if unit.has_job:
        if now < (limit := life.waiting_since + 3 * stuck_after):
            return Verdict("starting", until=limit)
        return Verdict("hung", f"{name} has waited more than {span(3 * stuck_after)} for its turn to start")
    if end == STOPPED:
        return Verdict("stopped")
    if unit.active_state == "failed":
        return _failed(life)
    if end == BLOCKED:
        return Verdict("blocked", f"{name} did not start, as something that it needs has failed")
    if end == ENDED and (life.memory.is_daemon or life.ended_early) and life.may_be_daemon:
        return Verdict("died", f"{name} has ended{_with(unit.ending)}, though nobody stopped it")
    if unit.is_job or (end == ENDED and not unit.triggered_by):
        return Verdict("finished" if unit.started else "idle")
    return Verdict("idle" if unit.triggered_by else "stopped")


def _failed(life: Life) -> Verdict:
    unit, name = life.unit, name_of(life.unit)
    if unit.result == "oom-kill":
        return Verdict("out of memory", f"{name} was killed for lack of memory")
    if unit.result == "watchdog":
        return Verdict("hung", f"{name} stopped answering its watchdog, and was killed")
    if life.is_looping and unit.restarts:
        return _looping(life, ", and systemd has given up")
    how = f", {_RESULTS[unit.result]}" if unit.result in _RESULTS else _with(unit.ending)
    if timers := [each for each in unit.triggered_by if each.endswith(".timer")]:
        return Verdict("failed", f"{name}, which {timers[0]} runs, has failed{how}")
    return Verdict("failed", f"{name} has failed{how}")


def _looping(life: Life, more: str = "") -> Verdict:
    name = name_of(life.unit)
    if life.crash_result == "oom-kill":
        return Verdict("out of memory", f"{name} is killed for lack of memory again and again{more}")
    if life.crash_result == "watchdog":
        return Verdict("hung", f"{name} stops answering its watchdog again and again{more}")
    if life.crash_result == "success":
        return Verdict("crash-looping", f"{name} keeps ending right after its start{more}")
    return Verdict("crash-looping", f"{name} keeps crashing{_with(life.crash_ending)}{more}")


def _with(ending: str) -> str:
    return f" with {ending}" if ending else ""


def _on_its_way(unit: Unit, stuck_after: float, now: float) -> Verdict:
    doing = {"activating": "starting", "deactivating": "stopping"}.get(unit.active_state, "reloading")
    if doing == "starting" and unit.is_job:
        return Verdict("running")  # for as long as its work takes
    # A unit that asks for more time gets it, within reason. systemd ends the job at that time itself.
    timeout = unit.stop_timeout if doing == "stopping" else unit.start_timeout
    limit = stuck_after if timeout == math.inf else min(max(timeout, stuck_after), 10 * stuck_after)
    if now < unit.changed_monotonic + limit:
        return Verdict("running" if doing == "reloading" else doing, until=unit.changed_monotonic + limit)
    return Verdict("hung", f"{name_of(unit)} has been {doing} for more than {span(limit)}")


def _timer(life: Life, job: Unit | None, stuck_after: float, now: float) -> Verdict:
    unit, memory, name, date = life.unit, life.memory, name_of(life.unit), time.time()
    schedule = unit.schedule
    assert schedule is not None
    if unit.sub_state == "elapsed":
        if schedule.repeats:
            return Verdict("missed", f"{name} will never run again, as nothing gives it a next time")
        return Verdict("finished")
    if unit.sub_state == "running":
        if not (job and schedule.repeats):
            return Verdict("running")
        if job.sub_state == "exited":
            return Verdict("missed", f"{name} cannot run again, as {job.name} remains active after its end")
        limit = max(2 * (memory.period or 86400), 10 * stuck_after)
        if now < unit.changed_monotonic + limit or job.type != "oneshot":
            return Verdict("running", until=max(unit.changed_monotonic + limit, now + stuck_after))
        return Verdict("missed", f"{name} misses its runs, as {job.name} has run for more than {span(limit)}")
    # A package's own timers are made for hosts that are off at times.
    is_made_up_for = job is not None and job.started > memory.missed
    is_owners = not unit.unit_file.startswith(_VENDOR)
    if memory.missed and is_owners and not is_made_up_for and schedule.next - memory.missed > SOON:
        return Verdict(
            "missed", f"{name} missed its run of {_date(memory.missed)}, as it was not running then"
        )
    if schedule.next and date > schedule.next + schedule.slack + stuck_after:
        return Verdict("missed", f"{name} has not begun its run of {_date(schedule.next)}")
    # The date may be set, so this looks again long before it is due.
    return Verdict("waiting", until=now + 10 * stuck_after)


def _date(date: float) -> str:
    return f"{datetime.fromtimestamp(date):%Y-%m-%d %H:%M}"
