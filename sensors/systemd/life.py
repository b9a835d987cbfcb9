"""What a unit's state does not say: why it is down, how often it crashed, and whether it should be up."""

import math
import time

from msgspec import Struct

from machine import unit_log
from machine.units import DOWN, Unit
from sensors.systemd.watcher import JobEnd, Step, Update

LOOP = 3  # crashes in a row that make a loop
LONG_RUN = 150.0  # seconds. A crash after it is a first one, and a program that gets there is a daemon.
BRIEF_RUN = 5.0  # even what looks like a daemon may end by design before this
STEADY = 10.0  # seconds for which a unit must stay as it is, before a fault is over

STOPPED, ENDED, BLOCKED = "stopped", "ended", "blocked"
_KILLED = "signal", "core-dump", "oom-kill", "watchdog"


class Memory(Struct, omit_defaults=True):
    """What outlives Guardian's restart."""

    is_daemon: bool = False  # it is meant to keep running
    end: str = ""  # why it is down: a stop job, its own end, or a dependency that failed
    started: float = 0  # the date of the run that ended so
    fault: tuple[str, str] | None = None  # the state and title of its last one, until it is steady again
    is_erring: bool = False
    due: float = 0  # the date of a timer's next run
    period: float = 0  # seconds between a timer's runs
    missed: float = 0  # the date of a run that fell while the host was off


class Life:
    def __init__(self, unit: Unit, memory: Memory) -> None:
        self.unit, self.memory = unit, memory
        self.crashes: list[float] = []  # how long each of the last runs lasted
        self.crash_result = ""
        self.crash_ending = ""
        self.waiting_since = math.inf  # for a job that has not begun
        self.ended_early = False  # cleanly, but sooner than the run before, which was killed
        self._killed_after = 0.0
        self._heard_at = 0.0
        self._state = unit.active_state, unit.sub_state
        self._up_at: float | None = None
        self._job, self._job_started_it = 0, False

    @property
    def changed_at(self) -> float:
        """systemd forgets this when it unloads a unit, as it may right after a reset-failed."""
        return max(self.unit.changed_monotonic, self._heard_at)

    @property
    def is_looping(self) -> bool:
        return len(self.crashes) >= LOOP

    @property
    def steady_after(self) -> float:
        """A slow loop takes longer to rule out than a fast one."""
        return max(STEADY, 1.5 * max(self.crashes[1:], default=0)) if self.is_looping else STEADY

    @property
    def may_be_daemon(self) -> bool:
        """A login prompt is of type idle, and what is started on demand may end when it has no work."""
        unit = self.unit
        is_on_demand = unit.triggered_by or (unit.type == "dbus" and not unit.wanted_by)
        return unit.type not in ("", "oneshot", "idle") and not (is_on_demand or unit.transient)

    def take(self, update: Update) -> None:
        before, unit = self.unit, update.unit
        self.unit = unit
        if update.is_first:
            self._state = ("inactive", "dead") if update.history else (unit.active_state, unit.sub_state)
        for each in update.history:
            if isinstance(each, JobEnd):
                self._end_job(each)
            else:
                self._step(each)
        self._state = unit.active_state, unit.sub_state
        if update.is_first:
            self._catch_up(has_history=bool(update.history))
        if unit.active_state in DOWN:
            has_run = any(isinstance(each, Step) and _is_up(each.active, each.sub) for each in update.history)
            self._note_end(before, has_run)
        else:
            self.memory.end, self.memory.started = "", 0
        if unit.result != "success" and unit.ending:
            self.crash_ending = unit.ending
        is_waiting = unit.has_job and unit.active_state in DOWN
        self.waiting_since = min(self.waiting_since, time.monotonic()) if is_waiting else math.inf
        if unit.schedule:
            self._note_schedule(update.is_first)

    def note_run(self, seconds: float) -> None:
        """It has run for so long. Many a boot script has the type of a daemon, so that is not enough."""
        unit = self.unit
        looks_like_one = unit.type.startswith(("notify", "forking")) or unit.restart.startswith("on-")
        is_wanted = bool(unit.wanted_by) or unit.restart == "always"
        if (looks_like_one and seconds >= BRIEF_RUN) or (is_wanted and seconds >= LONG_RUN):
            self.memory.is_daemon = self.may_be_daemon

    def _step(self, step: Step) -> None:
        before, state = self._state, (step.active, step.sub)
        self._state = state
        if step.job and step.job != self._job:
            self._job, self._job_started_it = step.job, False
        if state == before:
            return
        self._heard_at = step.at
        if _is_up(*state):
            self._job_started_it = True
            self.memory.end = ""
            self._up_at = step.at if self._up_at is None else self._up_at
        elif step.job and step.job == self._job and not self._job_started_it:
            self._up_at = None  # it is being stopped or restarted, so an unclean end is no crash
        elif step.active != "deactivating" and self._up_at is not None:
            self._end_run(step, step.at - self._up_at)
            self._up_at = None

    def _end_run(self, step: Step, seconds: float) -> None:
        self.note_run(seconds)
        self.memory.end = ENDED
        if step.result in _KILLED:
            self._killed_after = seconds
        self.ended_early = self.may_be_daemon and seconds < min(self._killed_after, BRIEF_RUN)
        if step.result == "success" and not (self.memory.is_daemon or self.ended_early):
            self.crashes, self._killed_after = [], 0
            return
        self.crashes = [*(self.crashes[-LOOP:] if seconds < LONG_RUN else ()), seconds]
        self.crash_result = step.result

    def _end_job(self, end: JobEnd) -> None:
        """A signal does not give a job's type, but only a stop is done with a unit that it never started."""
        if self._state[0] in DOWN:
            # An idle job, as of a try-restart, is never the unit's own. One that is unloaded announces none.
            is_stop = not self._job_started_it if end.job == self._job else not self.unit.started
            if end.result == "done" and is_stop:
                self.memory.end = STOPPED
            elif end.result == "dependency":
                self.memory.end = BLOCKED
        if end.job == self._job:
            self._job = 0

    def _catch_up(self, has_history: bool) -> None:
        """With what happened while nobody listened."""
        unit, memory, now = self.unit, self.memory, time.monotonic()
        is_up = _is_up(unit.active_state, unit.sub_state)
        self._up_at = unit.changed_monotonic if is_up else None
        is_fresh = not is_up or now - unit.changed_monotonic < STEADY
        if unit.restarts >= LOOP and is_fresh and not self.is_looping:
            self.crashes, self.crash_result = [0.0] * LOOP, unit.result
        if unit.active_state not in DOWN or has_history or (memory.end and memory.started == unit.started):
            return
        self.note_run(unit.ended - unit.started)
        memory.end = ""
        is_expected = memory.is_daemon or (unit.wanted_by and self.may_be_daemon and not unit.skipped)
        if not unit.has_job and (unit.active_state == "failed" or is_expected):
            memory.end = _end_in_journal(unit)

    def _note_end(self, before: Unit, has_run: bool) -> None:
        unit, memory = self.unit, self.memory
        was_reset = before.active_state == "failed" and unit.active_state == "inactive"
        was_disabled = before.file_state.startswith("enabled") and not unit.file_state.startswith("enabled")
        if (was_reset and not has_run) or was_disabled or unit.load_state == "masked":
            memory.end = STOPPED
        if memory.end == ENDED and unit.exit_code == "killed" and unit.wanted_by:
            memory.is_daemon = self.may_be_daemon  # systemd takes SIGTERM from anyone for a clean end
        if memory.end == STOPPED:
            self.crashes = []
        memory.started = unit.started if memory.end else 0

    def _note_schedule(self, is_first: bool) -> None:
        schedule, memory, now = self.unit.schedule, self.memory, time.time()
        assert schedule is not None
        has_passed = schedule.last < memory.due < now - schedule.slack
        if is_first and has_passed and not schedule.persistent and self.unit.started > memory.due:
            memory.missed = memory.due
        if schedule.last > memory.missed or self.unit.active_state in DOWN:
            memory.missed = 0
        if self.unit.sub_state == "waiting":
            memory.due = schedule.next
            by_interval = schedule.next_monotonic and now + schedule.next_monotonic - time.monotonic()
            if schedule.last and (coming := schedule.next or by_interval):
                memory.period = round(coming - schedule.last)
        elif self.unit.active_state in DOWN and not self.unit.has_job and not memory.end:
            memory.due = 0


def _is_up(active: str, sub: str) -> bool:
    return active not in (*DOWN, "deactivating") and "auto-restart" not in sub


def _end_in_journal(unit: Unit) -> str:
    if unit_log.was_stopped(unit):
        return STOPPED
    return BLOCKED if unit_log.last_job(unit.subject) == "start dependency" else ENDED
