"""A unit or a container, as far as its files go."""

import os
import re
import shutil
import time
from typing import Literal

from msgspec import Struct

from machine import control, engine, units
from machine.container import Container
from machine.known import processes
from machine.known.accounts import home_of, uid_of
from machine.known.names import base

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"  # systemd's
READS_CONFIG_IN = 2  # seconds after its start
READ_AT_RELOAD = "config", "secret", "content"  # the roles that need no new start


class Service(Struct, frozen=True, kw_only=True):
    subject: str
    key: str  # "nginx.service"
    name: str  # "nginx"
    manager: int = 0  # the account whose systemd or engine runs it
    account: int = 0  # that it runs as
    pid: int = 0
    works: bool = False  # it runs, or is a job whose last run succeeded
    is_up: bool = False  # though perhaps not ready
    is_job: bool = False
    awaits_first_run: bool = False  # a timer's job that has not run since the boot
    is_stopped: bool = False  # and has not failed
    is_passing: bool = False  # it leaves nothing behind when it ends
    started: float = 0
    reloaded: float = 0  # the last try
    accepted: float = 0  # the last reload that is not known to have failed
    can_reload: bool = False
    needs_daemon_reload: bool = False
    takes_along: tuple[str, ...] = ()  # the services that restart with it
    run_by: str = ""  # the subject of the unit that runs a container
    unit_files: tuple[str, ...] = ()
    drop_in_folders: tuple[str, ...] = ()
    start: tuple[str, ...] = ()  # its main command
    preparations: tuple[tuple[str, ...], ...] = ()
    commands: tuple[tuple[str, ...], ...] = ()
    environment: dict[str, str] = {}
    environment_files: tuple[str, ...] = ()
    working_folder: str = ""
    folders: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    image: str = ""

    @property
    def program(self) -> str:
        return base(self.start[0]) if self.start else ""

    def tried_at(self, role: str) -> float:
        """When it last read files of that role, or tried to."""
        return max(self.started, self.reloaded if role in READ_AT_RELOAD else 0)

    def loaded_at(self, role: str) -> float:
        return max(self.started, self.accepted if role in READ_AT_RELOAD else 0)


def service_of(subject: str) -> Service | None:
    """None for a subject that has no files. Raises FileNotFoundError if there is no such service."""
    if subject.startswith("container:"):
        return _of_container(engine.container(subject))
    if subject.startswith("unit:") and subject.endswith(".service"):
        return _of_unit(units.unit(subject))
    return None


def load(service: Service, how: Literal["reload", "restart"], timeout: float) -> None:
    """Starts it if it is down. Raises as `control.run` does."""
    if service.image and not service.run_by:
        engine.restart(service.subject)
    else:
        control.run(service.run_by or service.subject, how, timeout)


def require_to_stay_up(service: Service) -> None:
    """A start counts as done as soon as the program exists, which is before it has read its config."""
    first = service_of(service.subject)
    time.sleep(READS_CONFIG_IN)
    now = service_of(service.subject)
    if not (first and now and now.is_up and now.started == first.started):
        raise control.JobFailed(f"{service.key} ended again at once")


def _of_unit(unit: units.Unit) -> Service:
    manager, account = uid_of(unit.manager), uid_of(unit.account)
    commands = [(each.phase, (_full_path(each.program), *each.argv[1:])) for each in unit.commands]
    start = next((argv for phase, argv in commands if phase == "ExecStart"), ())
    is_nginx = bool(start) and base(start[0]) == "nginx"
    workers = processes.workers_started_at(unit.main_pid) if is_nginx else 0
    has_succeeded = unit.result == "success" and unit.started > 0 and unit.active_state == "inactive"
    places = ["/etc/systemd/system", "/run/systemd/system"]
    if manager:
        places = [f"{home_of(manager)}/.config/systemd/user"]
    folder = unit.working_folder or ("~" if manager else "")
    return Service(
        subject=unit.subject,
        key=unit.subject.removeprefix("unit:"),
        name=unit.name.removesuffix(".service"),
        manager=manager,
        account=account,
        pid=unit.main_pid,
        works=(unit.active_state == "active" and not (unit.is_job and unit.main_pid))
        or (unit.is_job and has_succeeded and not unit.skipped),
        is_up=unit.active_state not in units.DOWN and not unit.sub_state.startswith("auto-restart"),
        is_job=unit.is_job,
        awaits_first_run=unit.is_job
        and not unit.started
        and any(each.endswith(".timer") for each in unit.triggered_by),
        is_stopped=unit.active_state == "inactive" and not unit.is_job,
        is_passing=unit.transient,
        started=unit.started,
        reloaded=max(unit.reloaded, workers),
        accepted=workers or (unit.reloaded if unit.reload_result == "success" else 0),
        can_reload=unit.can_reload and unit.sub_state == "running",
        needs_daemon_reload=unit.needs_daemon_reload,
        takes_along=tuple(name for name in unit.required_by if name.endswith(".service")),
        unit_files=(unit.unit_file or f"{places[0]}/{unit.name}", *unit.drop_ins),
        drop_in_folders=tuple(
            f"{place}{kind}/{name}.d"
            for place in places
            for kind in ("", ".control")
            for name in dict.fromkeys([unit.name, re.sub(r"@.*\.", "@.", unit.name)])
        ),
        start=start,
        preparations=tuple(argv for phase, argv in commands if phase == "ExecStartPre"),
        commands=tuple(argv for _, argv in commands),
        environment={name: value for name, _, value in (each.partition("=") for each in unit.environment)},
        environment_files=tuple(path for path, _ in unit.environment_files),
        working_folder=home_of(account) if folder == "~" else folder.rstrip("/"),
        folders=unit.folders,
    )


def _full_path(program: str) -> str:
    return program if "/" in program else shutil.which(program, path=PATH) or program


def _of_container(found: Container) -> Service:
    owner = uid_of(found.engine.prefix.rstrip("/"))
    return Service(
        subject=found.subject,
        key=found.key,
        name=found.name,
        manager=owner,
        account=owner,
        works=found.state == "running" and found.health not in ("starting", "unhealthy"),
        is_up=found.state == "running",
        is_stopped=found.state == "paused" or (not found.is_running and not found.exit_code),
        is_passing=found.auto_remove and not found.unit,
        started=found.started,
        run_by=found.unit and f"unit:{found.engine.prefix}{found.unit}",
        mounts=tuple(sorted(os.path.normpath(each.source) for each in found.mounts if each.kind == "bind")),
        image=f"{found.image} ({found.image_id.removeprefix('sha256:')[:12]})",
    )
