"""Reports each service and timer that systemd runs, and what is wrong with it."""

import math
import time
from datetime import timedelta

from msgspec.structs import replace

from machine.units import own_subject
from plumbing.needs import Access, Needs
from sensors.base import Context, Reading, Report, Sensor, SensorSettings
from sensors.systemd.dependencies import depends_on
from sensors.systemd.follower import Errors
from sensors.systemd.hangs import Hangs
from sensors.systemd.life import LONG_RUN, STEADY, Life
from sensors.systemd.managers import Managers
from sensors.systemd.roster import Roster
from sensors.systemd.verdicts import Verdict, name_of

SWEEP = 10.0  # seconds between looks for what no signal announces: hangs, errors and users' managers
CLOSE_LOOK = 2.0  # the same, while something may be wrong
FINDS_AGAIN = 30.0  # seconds after a start, in which a hang or a burst from before shows again


class SystemdSettings(SensorSettings, kw_only=True, frozen=True):
    units: tuple[str, ...] = ("*",)  # names or globs; a user's unit also matches as "lab/app.service"
    stuck_after: timedelta = timedelta(seconds=90)  # a start, a stop or a wait for I/O is a hang after this

    def __post_init__(self) -> None:
        if not (self.units and all(each.strip() for each in self.units)):
            raise ValueError('units: name at least one, as in ["nginx", "backup.timer"], or leave it out')
        if self.stuck_after < timedelta(seconds=1):
            raise ValueError("stuck_after: must be at least 1s")

    def needs(self) -> Needs:
        return Needs(groups=["systemd-journal"], access=Access.GUARD_HOST)


class SystemdSensor(Sensor):
    """Its own name has every fault. Three more readings part them, so that each can have its severity."""

    Settings = SystemdSettings
    finds_faults = True

    def __init__(self, settings: SystemdSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.interval = SWEEP
        stuck_after = settings.stuck_after.total_seconds()
        self._wanted = context.wanted.intersection(self.names()) or frozenset([context.name])
        self._managers = Managers(settings.units, context.cursor or (), context.wake)
        self._roster = Roster(context.cursor or {}, self._managers.named, stuck_after)
        self._hangs, self._errors = Hangs(stuck_after), Errors(context.mask)
        self._own = ""
        self._hung: dict[str, tuple[int, str]] = {}  # by subject: the main process that was meant, and why
        self._erring: dict[str, str] = {}
        self._lost: dict[str, str] = {}
        self._changed: set[str] = set()
        self._due: dict[str, float] = {}  # when to judge a subject again
        self._said: dict[str, tuple[object, list[Reading]]] = {}
        self._swept_at: float | None = None
        self._warm_at = 0.0
        self._must_repeat = False

    def names(self) -> list[str]:
        return [self.context.name + ending for ending in ("", ".services", ".jobs", ".errors")]

    def open(self) -> None:
        self._own, self._warm_at = own_subject(), time.monotonic() + FINDS_AGAIN
        self._managers.find()

    def recheck(self) -> None:
        self._must_repeat = True

    def close(self) -> None:
        self._managers.close()
        self._errors.close()

    def poll(self) -> Report:
        if self._swept_at is None:
            self._managers.wait_for_first_look()
        roster, must_repeat, self._must_repeat = self._roster, self._must_repeat, False
        changed = self._changed  # kept until the end, in case this poll fails
        changed |= roster.take(each for each in self._managers.updates() if each.unit.subject != self._own)
        now = time.monotonic()
        # The loop polls at the tick that is nearest to the time.
        if must_repeat or self._swept_at is None or now - self._swept_at >= 0.7 * self._sweep_interval():
            changed |= self._sweep(now)
        changed |= {subject for subject, at in self._due.items() if at <= now}
        report = Report(unseen=self._managers.unseen() + self._errors.unseen, problem=self._problem())
        if must_repeat:
            changed |= self._said.keys()
        for subject in sorted(changed):
            self._report(subject, report, now, must_repeat)
        report.cursor = roster.cursor() if changed else None
        soon = min(self._sweep_interval(), min(self._due.values(), default=math.inf) - now)
        report.again_in = max(soon, 0) if soon < SWEEP else None
        changed.clear()
        return report

    def _sweep_interval(self) -> float:
        return CLOSE_LOOK if self._hangs.is_in_doubt or self._hung or self._erring else SWEEP

    def _problem(self) -> str:
        if "" in self._lost:
            return self._lost[""]
        has_seen = any(watcher.has_seen for watcher in self._managers.watchers.values())
        absent = self._roster.absent() if has_seen else []
        return f"systemd has no unit {', '.join(absent)}" if absent else ""

    def _sweep(self, now: float) -> set[str]:
        """Gives the subjects that it bears on."""
        roster, is_first = self._roster, self._swept_at is None
        self._swept_at = now
        changed = roster.drop_those_of({manager.account for manager in self._managers.find()})
        lost = self._managers.lost()
        changed |= roster.those_of(lost.keys() ^ self._lost.keys())
        pids = {subject: life.unit.main_pid for subject, life in roster.running.items()}
        hung = {subject: (pids[subject], why) for subject, why in self._hangs.look(pids, now).items()}
        for subject, life in roster.running.items():
            if not life.memory.is_daemon and self._proves_daemon(life, now, is_first):
                changed.add(subject)
        wants_errors = not self._wanted.isdisjoint({self.context.name, f"{self.context.name}.errors"})
        erring = self._errors.look(roster.running) if wants_errors and self._managers.watchers else {}
        changed |= {subject for subject, _ in hung.items() ^ self._hung.items()}
        changed |= erring.keys() ^ self._erring.keys()
        self._lost, self._hung, self._erring = lost, hung, erring
        return changed

    def _proves_daemon(self, life: Life, now: float, is_first: bool) -> bool:
        if life.may_be_daemon:
            life.note_run(age := now - life.unit.active_monotonic)
            if not life.memory.is_daemon and (is_first or age < LONG_RUN):
                life.memory.is_daemon = self._hangs.listens(life.unit.main_pid)
        return life.memory.is_daemon

    def _report(self, subject: str, report: Report, now: float, must_repeat: bool) -> None:
        last_run, before = self._said.pop(subject, (None, []))
        self._due.pop(subject, None)
        self._roster.prune(subject)
        run, readings = None, []
        if life := self._roster.subject(subject):
            # A start, a reload and the end of a job are news, though the state may be the same.
            run = life.unit.started, life.unit.reloaded, life.unit.ended
            readings = self._readings(life, now, {each.name for each in before})
            self._said[subject] = run, readings
        if must_repeat or (run, readings) != (last_run, before):
            report.readings += [replace(each, at=self.context.now()) for each in readings]
        names = {each.name for each in readings}
        report.gone += [(each.name, each.key) for each in before if each.name not in names]

    def _readings(self, life: Life, now: float, names_before: set[str]) -> list[Reading]:
        unit, (plain, services, jobs, errors) = life.unit, self.names()
        value, verdict = self._verdict(life, now)
        if verdict.until < math.inf:
            self._due[unit.subject] = verdict.until
        own = Reading(
            plain,
            value,
            at=0,
            fresh_for=math.inf,
            key=unit.subject.removeprefix("unit:"),
            detail=self._lost.get(unit.manager) or self.context.mask(_detail(life, verdict)),
            warming=value is None and unit.manager not in self._lost,
            subject=unit.subject,
            state=verdict.state,
            title=verdict.title,
            depends_on=depends_on(unit, self._roster.unit),
        )
        in_logs = replace(own, value=None if value is None else False, title="")
        if value is False and (error := self._erring.get(unit.subject)):
            title = f"{name_of(unit)} is logging errors that are new for it"
            in_logs = replace(own, value=True, state="logging errors", title=title, detail=error)
        is_unsure = life.memory.is_erring and now < self._warm_at and not in_logs.value
        if is_unsure:
            in_logs = replace(in_logs, value=None, warming=True)
            self._due[unit.subject] = min(verdict.until, self._warm_at)
        life.memory.is_erring = is_unsure or bool(in_logs.value)
        # What keeps its effect, as a firewall or a tunnel does, is missed like a service.
        is_job = unit.schedule or (unit.is_job and not unit.remains)
        found = [
            in_logs if life.memory.is_erring and value is False else own,
            replace(own, name=jobs if is_job else services),
        ]
        if life.memory.is_erring or errors in names_before:
            found.append(replace(in_logs, name=errors))
        return [each for each in found if each.name in self._wanted]

    def _verdict(self, life: Life, now: float) -> tuple[bool | None, Verdict]:
        unit, subject = life.unit, life.unit.subject
        if unit.manager in self._lost:
            return None, Verdict("")
        verdict = self._roster.judge(life)
        pid, why = self._hung.get(subject, (None, ""))
        if pid == unit.main_pid and verdict.state == "running":
            verdict = Verdict("hung", f"{name_of(unit)} hangs: {why}")
        if verdict.title:
            life.memory.fault = verdict.state, verdict.title
            return True, verdict
        if (fault := life.memory.fault) is None:
            return False, verdict
        if unit.type == "oneshot" and verdict.state in ("starting", "running", "restarting"):
            return True, Verdict(*fault, verdict.until)  # only a run that succeeds ends it
        # A program that is up may be about to crash again, and a stop may be half of a restart.
        if verdict.state in ("starting", "stopping", "restarting"):
            return None, verdict
        steady_at = life.changed_at + (STEADY if verdict.state == "running" else CLOSE_LOOK)
        if fault[0] == "hung" and verdict.state == "running":
            steady_at = max(steady_at, self._warm_at)
        is_job_done = unit.type == "oneshot" and verdict.state == "finished"
        if now < steady_at and not (unit.schedule or is_job_done):
            return None, verdict._replace(until=steady_at)
        life.memory.fault = None
        return False, verdict._replace(until=now)  # it may now be pruned


def _detail(life: Life, verdict: Verdict) -> str:
    unit = life.unit
    if not verdict.title:
        return ""
    facts = [f"systemd says {unit.active_state} ({unit.sub_state})", unit.load_error]
    facts += [f"result {unit.result}"] * (unit.result != "success")
    return ", ".join(filter(None, facts))
