"""Starts, reloads or restarts a unit or a container, and then those that must follow it."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import cast, get_args

from actuators.base import ActionSettings, Actuator, Arguments, Outcome, Refused, Status
from machine import control, engine, unit_log, units
from machine.bus import Manager
from machine.container import COMPOSE, Container
from machine.control import How
from machine.known.at_work import at_work
from machine.units import DOWN, Unit
from plumbing.needs import Access, Needs
from plumbing.tools import Schema
from state.records import Preview

MOST_FOLLOWERS = 20
MOST_DRAWN_IN = 50  # units that are looked at for what a job takes along
_KINDS = ".service", ".timer", ".socket", ".path"
_ASKED_TO_END = 0, 130, 143  # a container's exit statuses


class RestartSettings(ActionSettings, kw_only=True, frozen=True):
    subjects: tuple[str, ...] = ("unit:*", "container:*")  # globs of what it may act on
    timeout: timedelta = timedelta(minutes=3)

    def __post_init__(self) -> None:
        if not (self.subjects and all(each.startswith(("unit:", "container:")) for each in self.subjects)):
            raise ValueError('subjects: name them as in ["unit:nginx.service", "container:web-*"]')

    def needs(self) -> Needs:
        return Needs(groups=["systemd-journal"], access=Access.GUARD_HOST)


class RestartActuator(Actuator):
    Settings = RestartSettings
    settings: RestartSettings
    does = "Start, reload or restart a service or a container."

    def parameters(self) -> Schema:
        properties = {
            "subject": {"type": "string", "description": "such as unit:nginx.service or container:web"},
            "how": {"type": "string", "enum": list(get_args(How))},
            "then": {"type": "string", "description": "subjects to restart after it, parted by spaces"},
        }
        return {"type": "object", "properties": properties, "required": ["subject"]}

    def reach(self) -> set[str]:
        return {f"restart {each}" for each in self.settings.subjects}

    def preview(self, arguments: Arguments) -> Preview:
        names = str(arguments.get("then") or "").replace(",", " ").split()
        if len(names) > MOST_FOLLOWERS:
            raise Refused(f"at most {MOST_FOLLOWERS} subjects may follow")
        first = self._find(str(arguments.get("subject", "")))
        how = _way(first, arguments.get("how"))
        then = {each.subject: each for each in map(self._find, names) if each.subject != first.subject}
        along = [each for each in _restarted_with(first, how) if each.subject not in then]
        summary = f"{how} {_name(first)}"
        if along:
            summary += f", and with it {', '.join(map(_name, along))}"
        if then:
            summary += f", then restart {', '.join(map(_name, then.values()))}"
        chosen = {"subject": first.subject, "how": how} | ({"then": " ".join(then)} if then else {})
        return Preview(chosen, (first.subject, *(each.subject for each in along), *then), summary, "running")

    def objection(self, preview: Preview) -> str:
        try:
            return next(self._objections(preview), "")
        except OSError as error:
            return f"it is not known whether this is safe: {error}"

    def apply(self, preview: Preview, why: str) -> Outcome:
        began, deadline, done = time.time(), time.monotonic() + self.timeout, list[str]()
        for subject, how in _steps(preview):
            try:
                found = _read(subject)
                if not (done and _has_started_since(found, began)):  # systemd may have taken it along
                    _run(found, how, max(1, deadline - time.monotonic()))
            except OSError as error:
                status = Status.UNKNOWN if isinstance(error, TimeoutError) else Status.LASTING
                said = (
                    str(error) if isinstance(error, control.JobFailed) else f"cannot {how} {subject}: {error}"
                )
                return Outcome(
                    status, self.context.mask(", but ".join(filter(None, (", ".join(done), said))))
                )
            done.append(f"{how}ed {_name(found)}")
        return Outcome(Status.SUCCESS, ", ".join(done))

    def _find(self, subject: str) -> Unit | Container:
        if not subject.startswith(("unit:", "container:")):
            raise Refused(f"{subject[:80]!r} is no subject such as unit:nginx.service or container:web")
        if subject.startswith("unit:") and not subject.endswith(_KINDS):
            raise Refused(f"a unit's name must end in one of {', '.join(_KINDS)}")
        try:
            found = _read(subject)
            self._require_reach(found)
            if isinstance(found, Container) and found.unit:  # its unit would take a restart for a crash
                found = units.unit(Manager(found.engine.prefix.rstrip("/")).subject(found.unit))
        except (OSError, ValueError) as error:
            raise Refused(str(error)[:300]) from None
        if isinstance(found, Unit) and found.load_state == "masked":
            raise Refused(f"{found.name} is masked, so that it cannot be started")
        return found

    def _require_reach(self, found: Unit | Container) -> None:
        if not any(fnmatchcase(found.subject, each) for each in self.settings.subjects):
            raise Refused(f"{found.subject} is not among this action's subjects")
        if isinstance(found, Container) and found.is_ignored:
            raise Refused(f"{_name(found)} has the label guardian.ignore")

    def _objections(self, preview: Preview) -> Iterator[str]:
        first = _read(preview.arguments["subject"])
        for subject, how in _steps(preview):
            found = _read(subject)
            if isinstance(found, Container):
                yield from _against_container(found)
                continue
            for unit in (found, *_restarted_with(found, how), *_started_with(found, how)):
                yield from _against_unit(unit, how, first)
        yield from filter(None, map(at_work, preview.targets))


def _steps(preview: Preview) -> list[tuple[str, How]]:
    arguments = preview.arguments
    return [
        (arguments["subject"], arguments["how"]),
        *((each, "restart") for each in arguments.get("then", "").split()),
    ]


def _read(subject: str) -> Unit | Container:
    return units.unit(subject) if subject.startswith("unit:") else engine.container(subject)


def _name(found: Unit | Container) -> str:
    return found.subject.removeprefix("unit:") if isinstance(found, Unit) else f"the container {found.key}"


def _way(found: Unit | Container, how: object) -> How:
    if isinstance(found, Unit):
        is_down, can_reload = found.active_state in DOWN, found.can_reload
    else:
        is_down, can_reload = found.state not in ("running", "restarting"), False
    if how not in (None, *get_args(How)):
        raise Refused(f"how must be one of: {', '.join(get_args(How))}")
    if how == "reload" and (is_down or not can_reload):
        raise Refused(f"{_name(found)} {'is not running' if is_down else 'cannot reload'}; restart it")
    return cast("How", how or ("start" if is_down else "restart"))


def _run(found: Unit | Container, how: How, timeout: float) -> None:
    if isinstance(found, Unit):
        control.run(found.subject, how, timeout)
    elif how == "start":
        engine.start(found.subject)
    else:
        engine.restart(found.subject)


def _has_started_since(found: Unit | Container, date: float) -> bool:
    return isinstance(found, Unit) and found.started > date and found.active_state == "active"


def _restarted_with(found: Unit | Container, how: How) -> list[Unit]:
    """systemd also restarts the running services that require it."""
    return _drawn_in(found, is_down=False) if isinstance(found, Unit) and how == "restart" else []


def _started_with(found: Unit, how: How) -> list[Unit]:
    """And it starts those that it needs."""
    return _drawn_in(found, is_down=True) if how != "reload" else []


def _drawn_in(first: Unit, is_down: bool) -> list[Unit]:
    found, seen = [first], {first.name}
    for unit in found:  # which grows meanwhile
        for name in (*unit.requires, *unit.wants) if is_down else unit.required_by:
            if name.endswith(".service") and name not in seen and len(seen) < MOST_DRAWN_IN:
                seen.add(name)
                with suppress(FileNotFoundError):
                    other = units.unit(Manager(unit.manager).subject(name))
                    if other.load_state == "loaded" and (other.active_state in DOWN) == is_down:
                        found.append(other)
    return found[1:]


def _against_unit(unit: Unit, how: How, first: Unit | Container) -> Iterator[str]:
    if part := control.vital(unit.subject):
        yield f"{_name(unit)} is part of {part}"
    if (unit.is_job and how != "reload") or unit.schedule:
        yield f"{_name(unit)} may do its job again"
    elif unit.active_state in DOWN and not _fell_with(unit, first) and unit_log.was_stopped(unit):
        yield f"{_name(unit)} was stopped on purpose"


def _fell_with(unit: Unit, first: Unit | Container) -> bool:
    """Whether systemd stopped it because the first one went down."""
    return isinstance(first, Unit) and unit.name in first.required_by and 0 <= unit.ended - first.ended < 5


def _against_container(container: Container) -> Iterator[str]:
    has_ended = container.state not in ("running", "restarting")
    if container.auto_remove or container.labels.get(COMPOSE + "oneoff", "").lower() == "true":
        yield f"{_name(container)} may do its job again"
    if has_ended and container.exit_code in _ASKED_TO_END and not (container.oom_killed or container.error):
        yield f"{_name(container)} was stopped on purpose, or has done its job"
