"""Whether a container is well. No I/O: its state, its story and the date are passed in."""

import math
import signal
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from machine.container import Container
from plumbing.words import plural, span
from sensors.containers.story import CLEAN_EXITS, LOOP_WINDOW, Story

LOOP_CRASHES = 3
STEADY = 10.0  # seconds for which it must run before a fault counts as over
STOP_TAKES = 2.0  # within which Podman's word of a stop, or the start of a restart, follows an exit
MEMORY_KILL_LASTS = 120.0  # as a fault, if the container goes on
KILLED = 137  # SIGKILL, which also ends a stop that takes too long


class Verdict(NamedTuple):
    is_fault: bool | None  # None while it is too early to call an earlier fault over
    state: str
    said: str = ""  # completes "The container web …"
    until: float = math.inf  # the date at which it may change with no event


def judge(container: Container, story: Story, now: float, horizon: float, was_well: bool) -> Verdict:
    """An exit before `horizon` of which no event tells is taken to be a stop."""
    if container.state == "paused":
        return Verdict(False, "stopped", "is paused")
    if container.state in ("running", "restarting"):
        return _loop(container, story, now) or _running(container, story, now, was_well)
    return _ended(container, story, now, horizon, was_well)


def _loop(container: Container, story: Story, now: float) -> Verdict | None:
    is_down = not container.is_running
    crashes = [
        *story.crashes,
        *([story.exit] if story.exit and story.exit.status and not story.asked else []),
    ]
    crashes = [each for each in crashes if each.date > crashes[-1].date - LOOP_WINDOW]
    is_unheard_loop = is_down and not story.started and container.restarts >= LOOP_CRASHES
    if not is_unheard_loop and (len(crashes) < LOOP_CRASHES or now > crashes[-1].date + LOOP_WINDOW):
        return None
    until = math.inf
    if not is_down:
        # It must outlive its recent runs by a margin, or a slow loop would look well most of the time.
        until = container.started + max(STEADY, *(1.5 * each.lived for each in crashes[-2:]))
        if now >= until:
            return None
        if story.by_hand:
            return Verdict(None, "starting", until=until)
    if container.oom_killed or story.out_of_memory > now - LOOP_WINDOW:
        return Verdict(True, "crash-looping", f"keeps being killed for memory{_limit(container)}", until)
    status = crashes[-1].status if crashes else container.exit_code
    return Verdict(True, "crash-looping", f"keeps restarting: it ends with {_ending(status)}", until)


def _running(container: Container, story: Story, now: float, was_well: bool) -> Verdict:
    until = story.out_of_memory + MEMORY_KILL_LASTS
    is_inside = story.out_of_memory > container.started and container.is_running
    if now < until and (is_inside or container.restarts):  # a start by hand resets the count
        what = "had a process killed" if is_inside else "was killed"
        return Verdict(True, "out of memory", f"{what} for memory{_limit(container)}", until)
    if not container.is_running:
        return Verdict(False if was_well else None, "starting")
    if container.health == "unhealthy" and _was_checked(container):
        return Verdict(True, "unhealthy", "fails its health check")
    is_checking = container.health in ("starting", "unhealthy")
    until = container.started + (LOOP_WINDOW if is_checking else STEADY)
    if not was_well and now < until:
        return Verdict(None, "starting", until=until)
    return Verdict(False, "running")


def _was_checked(container: Container) -> bool:
    """For a moment after a start, the status may still be that of the last run."""
    return not container.health_log or container.health_log[-1].ended >= container.started


def _ended(container: Container, story: Story, now: float, horizon: float, was_well: bool) -> Verdict:
    status = container.exit_code
    if container.error and container.restart_policy:
        return Verdict(True, "died", "cannot be started")
    is_clean = story.asked or status in CLEAN_EXITS or container.state in ("created", "initialized")
    until = max(container.finished, story.cleaned) + STOP_TAKES
    is_passing = container.state in ("stopping", "removing")
    if is_passing or (now < until and (is_clean or container.engine.name == "podman")):
        looping = _loop(container, story, now) if story.exit and not (story.asked or is_passing) else None
        stopping = Verdict(False if was_well else None, "stopping")
        return (looping or stopping)._replace(until=now + STOP_TAKES if is_passing else until)
    if not container.started:
        return Verdict(False, "stopped", "has never been started")
    if container.unit:
        return Verdict(False, "stopped", "has ended, and is left to the unit that runs it")
    is_known = story.exit is not None or container.finished > horizon
    if is_known and container.oom_killed and status and not story.asked:
        return Verdict(True, "out of memory", f"was killed for memory{_limit(container)}")
    if is_known and not is_clean and (story.exit or status != KILLED):
        return Verdict(True, "died", f"has died with {_ending(status)}")
    return Verdict(False, "stopped", "was stopped" if story.asked else f"has ended with {_ending(status)}")


def evidence(container: Container, verdict: Verdict) -> list[str]:
    """Sentences beyond the verdict. They may hold secrets."""
    if verdict.state == "unhealthy" and container.health_log:
        last = container.health_log[-1]
        return [f"The check ended with status {last.status}: {last.output.strip() or 'it printed nothing'}"]
    if verdict.state == "crash-looping":
        return [f"The engine has restarted it {plural(container.restarts, 'time')}."]
    if verdict.is_fault and container.error:
        return [f"The engine says: {container.error}"]
    if verdict.is_fault and container.finished > container.started:
        return [f"It had run for {span(container.finished - container.started)}."]
    if container.is_running:
        return [f"It was started at {datetime.fromtimestamp(container.started):%Y-%m-%d %H:%M:%S}."]
    return []


def _ending(status: int) -> str:
    with suppress(ValueError):
        return f"status {status} ({signal.Signals(status - 128).name})"
    return f"status {status}"


def _limit(container: Container) -> str:
    return f" at its limit of {container.memory_limit / 2**20:,.0f} MiB" if container.memory_limit else ""
