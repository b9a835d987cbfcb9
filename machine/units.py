"""What systemd knows of its units. Dates are seconds since 1970, and 0 for never."""

import math
import os
import re
import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct, convert, to_builtins

from machine.bus import ROOT, SYSTEM, Bus, locate, manager_of, managers

DOWN = "inactive", "failed"

_NEVER = 2**64 - 1
_PHASES = "Condition", "StartPre", "Start", "StartPost", "Reload", "Stop", "StopPost"
_EXIT_CODES = {1: "exited", 2: "killed", 3: "dumped"}
_LIMITS = "LimitNOFILE", "LimitNOFILESoft", "LimitNPROC", "LimitFSIZE", "LimitAS", "MemoryMax", "TasksMax"
_FOLDERS = {
    "StateDirectory": "/var/lib",
    "LogsDirectory": "/var/log",
    "CacheDirectory": "/var/cache",
    "RuntimeDirectory": "/run",
    "ConfigurationDirectory": "/etc",
}


class Exec(Struct, frozen=True):
    """One Exec line, and how its last run ended."""

    phase: str  # as in the unit file: "ExecStartPre", "ExecStart", "ExecReload"
    program: str
    argv: tuple[str, ...]  # with variables such as $OPTIONS unexpanded
    may_fail: bool = False
    exit_code: str = ""  # "exited", "killed" or "dumped"; empty if it has not ended
    exit_status: int = 0  # or the signal's number


class Schedule(Struct, frozen=True):
    """A timer's."""

    last: float  # the date at which it last fired
    next: float  # the date of its next run by the calendar
    next_monotonic: float  # of its next run by an interval, on time.monotonic's clock
    slack: float  # seconds by which it may be late
    repeats: bool
    persistent: bool  # it makes up for a run that fell while the host was off


class Unit(Struct, frozen=True, kw_only=True):
    subject: str  # "unit:nginx.service", "unit:lab/app.service"
    name: str
    aliases: tuple[str, ...] = ()
    manager: str = ""  # the account whose systemd runs it; empty for the system's
    description: str = ""
    load_state: str = "loaded"  # or "not-found", "masked", "bad-setting", "error"
    load_error: str = ""
    active_state: str = "active"
    sub_state: str = "running"
    file_state: str = ""  # "enabled", "disabled", "static", "generated", ...
    transient: bool = False
    has_job: bool = False
    skipped: bool = False  # a condition kept it from starting
    result: str = "success"  # or "exit-code", "signal", "oom-kill", "timeout", "watchdog", ...
    reload_result: str = "success"
    exit_code: str = ""  # of the main process, as in Exec
    exit_status: int = 0
    restarts: int = 0  # by systemd, since it was last started by hand
    type: str = ""  # "simple", "oneshot", "notify", "forking", ...
    restart: str = "no"
    remains: bool = False  # RemainAfterExit
    account: str = "root"  # that it runs as
    group: str = ""
    dynamic_account: bool = False
    main_pid: int = 0
    control_group: str = ""
    pid_file: str = ""
    commands: tuple[Exec, ...] = ()
    unit_file: str = ""
    drop_ins: tuple[str, ...] = ()
    environment: tuple[str, ...] = ()  # "NAME=value", which may be secret
    environment_files: tuple[tuple[str, bool], ...] = ()  # a path, and whether it may be absent
    working_folder: str = ""
    folders: tuple[str, ...] = ()  # StateDirectory and its like, and ReadWritePaths
    limits: dict[str, int] = {}  # those that are finite, by systemd's names: "LimitNOFILESoft", "MemoryMax"
    start_timeout: float = math.inf
    stop_timeout: float = math.inf
    started: float = 0  # when its last start began, which is before it read its files
    reloaded: float = 0  # when its last reload since then ended
    ended: float = 0
    changed_monotonic: float = 0  # when it entered its state, on time.monotonic's clock
    active_monotonic: float = 0  # when it last became active
    needs_daemon_reload: bool = False
    can_reload: bool = False
    requires: tuple[str, ...] = ()  # names in the same manager: Requires, Requisite and BindsTo
    wants: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    required_by: tuple[str, ...] = ()  # these stop when it is stopped: RequiredBy, BoundBy and ConsistsOf
    wanted_by: tuple[str, ...] = ()
    mounts_for: tuple[str, ...] = ()  # RequiresMountsFor
    triggered_by: tuple[str, ...] = ()  # timers, sockets and paths
    triggers: tuple[str, ...] = ()
    schedule: Schedule | None = None

    @property
    def is_job(self) -> bool:
        """It runs to an end, as a one-shot or a timer's job does, so a start does its work again."""
        return self.type == "oneshot" or any(name.endswith(".timer") for name in self.triggered_by)

    @property
    def ending(self) -> str:
        """How its program ended, as "status 1" or "signal SIGKILL"; empty if that is not known."""
        failed = [each for each in self.commands if each.exit_status and each.phase.startswith("ExecStart")]
        last = failed[0] if failed and not self.exit_status else self
        if last.exit_code in ("killed", "dumped"):
            with suppress(ValueError):
                return f"signal {signal.Signals(last.exit_status).name}"
            return f"signal {last.exit_status}"
        return f"status {last.exit_status}" if last.exit_code else ""


def units(kinds: Iterable[str] = ("service", "timer")) -> list[Unit]:
    """The loaded units of every manager in reach. Each takes about 3 ms, so prefer `unit`."""
    found = []
    for manager in managers():
        try:
            with Bus(manager) as bus:
                found += [read(bus, name) for name in listed(bus, kinds)]
        except OSError:
            if manager == SYSTEM:  # a user's may end at any moment
                raise
    return found


def unit(subject: str) -> Unit:
    """Raises FileNotFoundError if systemd knows none of that name."""
    manager, name = locate(subject)
    with Bus(manager) as bus:
        found = read(bus, name)
    if found.load_state == "not-found" and found.active_state == "inactive":
        raise FileNotFoundError(f"{manager} has no unit {name}")
    return found


def subject_of(pid: int) -> str:
    """The service that a process belongs to; empty if there is none, or the process has gone."""
    try:
        groups = Path(f"/proc/{pid}/cgroup").read_text(errors="replace")
    except OSError:
        return ""
    path = re.search(r"^\d+:(?:name=systemd)?:(/.+)$", groups, re.M)
    names = [part for part in path[1].split("/") if part.endswith((".service", ".scope"))] if path else []
    if not names or not names[0].endswith(".service"):
        return ""
    if (user := re.fullmatch(r"user@(\d+)\.service", names[0])) and names[1:] not in ([], ["init.scope"]):
        return manager_of(int(user[1])).subject(names[1]) if names[1].endswith(".service") else ""
    return SYSTEM.subject(names[0].removeprefix("_"))


def own_subject() -> str:
    """Guardian's own service. That of the shell or terminal that started it is not its own."""
    is_service = os.environ.get("SYSTEMD_EXEC_PID") == str(os.getpid()) or "NOTIFY_SOCKET" in os.environ
    return subject_of(os.getpid()) if is_service else ""


def listed(bus: Bus, kinds: Iterable[str]) -> dict[str, tuple[str, str]]:
    """The active state and the sub-state of each unit that is loaded or at work."""
    rows = bus.call("ListUnitsByPatterns", "asas", [], [f"*.{kind}" for kind in kinds])
    try:
        return {
            str(name): (active, sub)
            for name, _, load, active, sub, *_ in rows
            if load not in ("not-found", "masked") or active != "inactive"
        }
    except (TypeError, ValueError):
        raise OSError(f"{bus.manager} gave no list of units") from None


def path_of(name: str) -> str:
    escaped = re.sub(rb"^[0-9]|[^A-Za-z0-9]", lambda match: b"_%02x" % match[0][0], name.encode())
    return f"{ROOT}/unit/{escaped.decode() or '_'}"


def name_at(path: str) -> str:
    """Empty for an object that is no unit."""
    folder, _, escaped = path.rpartition("/")
    name = re.sub("_([0-9a-f]{2})", lambda match: chr(int(match[1], 16)), escaped)
    return name if folder == f"{ROOT}/unit" else ""


def read(bus: Bus, name: str) -> Unit:
    properties = bus.properties(path_of(name))
    try:
        found = _unit(bus, properties)
        # A user's manager may say anything, so the types are checked.
        return convert(to_builtins(found), Unit) if found.manager else found
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise OSError(f"{bus.manager} describes {name} in an unknown way: {error!r}") from None


def _unit(bus: Bus, has: dict[str, Any]) -> Unit:
    def names(*keys: str) -> tuple[str, ...]:
        return tuple(sorted({str(name) for key in keys for name in has.get(key, ())}))

    def seconds(key: str) -> float:
        return math.inf if has.get(key, 0) == _NEVER else float(has.get(key, 0) / 1e6)

    account = bus.manager.account
    pid = int(has.get("MainPID", 0))
    is_its_own = not account or subject_of(pid).startswith(bus.manager.subject(""))
    changed = seconds("StateChangeTimestamp")
    was_reloaded = has["SubState"] == "running" and changed > seconds("ActiveEnterTimestamp")
    # Once it has ended, only the date of the command tells of a reload, which may be what ended it.
    commanded = max((float(each[3] / 1e6) for each in has.get("ExecReload", ())), default=0)
    commanded = commanded if commanded > seconds("InactiveExitTimestamp") else 0
    # Those of a user's unit lie in places that only that user's environment names.
    folders = [f"{top}/{name}" for key, top in _FOLDERS.items() for name in names(key) if not account]
    return Unit(
        subject=bus.manager.subject(has["Id"]),
        name=has["Id"],
        aliases=tuple(name for name in names("Names") if name != has["Id"]),
        manager=account,
        description=has.get("Description", ""),
        load_state=has["LoadState"],
        load_error=has.get("LoadError", ("", ""))[1],
        active_state=has["ActiveState"],
        sub_state=has["SubState"],
        file_state=has.get("UnitFileState", ""),
        transient=has.get("Transient", False),
        has_job=bool(has.get("Job", (0,))[0]),
        skipped=bool(has.get("ConditionTimestamp")) and not has["ConditionResult"],
        result=has.get("Result", "success"),
        reload_result=has.get("ReloadResult", "success"),
        exit_code=_EXIT_CODES.get(has.get("ExecMainCode", 0), ""),
        exit_status=int(has.get("ExecMainStatus", 0)),
        restarts=int(has.get("NRestarts", 0)),
        type=has.get("Type", ""),
        restart=has.get("Restart", "no"),
        remains=has.get("RemainAfterExit", False),
        account=account or has.get("User") or "root",  # a user's manager may claim anything
        group="" if account else has.get("Group", ""),
        dynamic_account=has.get("DynamicUser", False),
        main_pid=pid if is_its_own else 0,
        control_group=has.get("ControlGroup", ""),
        pid_file=has.get("PIDFile", ""),
        commands=tuple(
            Exec(f"Exec{phase}", program, tuple(argv), may_fail, _EXIT_CODES.get(code, ""), status)
            for phase in _PHASES
            for program, argv, may_fail, *_, code, status in has.get(f"Exec{phase}", ())
        ),
        unit_file=has.get("FragmentPath", ""),
        drop_ins=tuple(has.get("DropInPaths", ())),
        environment=tuple(has.get("Environment", ())),
        environment_files=tuple(has.get("EnvironmentFiles", ())),
        working_folder=has.get("WorkingDirectory", "").lstrip("!-"),
        folders=(*folders, *(path.lstrip("-+") for path in names("ReadWritePaths"))),
        limits={key: has[key] for key in _LIMITS if has.get(key, _NEVER) != _NEVER},
        start_timeout=seconds("TimeoutStartUSec") or math.inf,
        stop_timeout=seconds("TimeoutStopUSec") or math.inf,
        started=seconds("InactiveExitTimestamp"),
        reloaded=changed if was_reloaded else commanded,
        ended=seconds("InactiveEnterTimestamp"),
        changed_monotonic=seconds("StateChangeTimestampMonotonic"),
        active_monotonic=seconds("ActiveEnterTimestampMonotonic"),
        needs_daemon_reload=has.get("NeedDaemonReload", False),
        can_reload=has.get("CanReload", False),
        requires=names("Requires", "Requisite", "BindsTo"),
        wants=names("Wants"),
        after=names("After"),
        required_by=names("RequiredBy", "BoundBy", "ConsistsOf"),
        wanted_by=names("WantedBy"),
        mounts_for=names("RequiresMountsFor"),
        triggered_by=names("TriggeredBy"),
        triggers=names("Triggers"),
        schedule=_schedule(has) if "TimersCalendar" in has else None,
    )


def _schedule(has: dict[str, Any]) -> Schedule:
    last, by_calendar, by_interval = (
        has[key] % _NEVER / 1e6
        for key in ("LastTriggerUSec", "NextElapseUSecRealtime", "NextElapseUSecMonotonic")
    )
    repeats = bool(by_calendar) or any(base.startswith("OnUnit") for base, *_ in has["TimersMonotonic"])
    slack = (has["AccuracyUSec"] + has["RandomizedDelayUSec"]) / 1e6
    return Schedule(last, by_calendar, by_interval, slack, repeats, has["Persistent"])
