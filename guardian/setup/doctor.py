"""Tries every part of a config. It applies no change, stores no cursor and publishes nothing."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from actuators.base import Actuator, Arguments, Refused
from guardian.act.keys import lacks_subject
from guardian.config.kinds import ACTIONS, SENSORS
from guardian.config.tables import Config, call_of
from guardian.io import machine
from guardian.parts import Parts
from guardian.setup.check import Check, explained
from guardian.setup.try_commands import try_commands
from guardian.setup.try_models import try_models
from guardian.setup.try_sensors import SensorTrial
from state.inbox import is_running

BROKER_WITHIN = 10

Progress = Callable[[str], None]


def examine(parts: Parts, wait: float, progress: Progress, in_unit: bool = False) -> Iterator[Check]:
    yield from _machine(parts)
    with ExitStack() as stack:
        trial = SensorTrial(parts)
        stack.callback(trial.close)
        if broker := parts.broker:
            stack.callback(broker.stop)
            progress("connecting to the broker")
            broker.start()
            broker.wait_ready(BROKER_WITHIN)
            yield _broker(parts, broker.problem)
        yield from trial.checks(wait, progress)
        for name, actuator in parts.actuators.items():
            progress(f"previewing {name}")
            doubts = list(try_commands(actuator)) if in_unit and not actuator.problems() else []
            found = _action(parts, name, actuator)
            yield from (check for check in (*found, *doubts) if check.state != "ok" or not doubts)
        yield from _rules(parts)
    yield from try_models(parts, progress)


def _machine(parts: Parts) -> Iterator[Check]:
    config = parts.config
    yield Check("config", "ok", str(config.path or "there is no file, so Guardian watches this host"))
    for clash in (*SENSORS.clashes(), *ACTIONS.clashes()):
        problem, _, remedy = clash.rpartition("; ")
        yield Check("plug-ins", "warn", problem, remedy)
    if not os.access(config.state_dir, os.W_OK):
        remedy = "run this as the user that Guardian runs as, or set state_dir"
        yield Check("state", "fail", f"cannot write to {config.state_dir}", remedy)
    elif warning := machine.state_warning(config.state_dir):
        yield explained("state", "warn", warning, "")
    else:
        yield Check("state", "ok", f"{config.state_dir}{', in use' * is_running(config.state_dir)}")
    if machine.is_wsl() and machine.runs_systemd():
        yield Check("wsl2", "ok", "systemd is on; docs/service.md says how to keep the VM from stopping")
    elif machine.is_wsl():
        remedy = "put systemd=true under [boot] in /etc/wsl.conf, then run `wsl --shutdown` in Windows"
        yield Check("wsl2", "warn", "systemd is off, so nothing will start Guardian", remedy)


def _broker(parts: Parts, problem: str) -> Check:
    assert parts.config.file.mqtt
    if not problem:
        return Check("mqtt", "ok", f"connected to {parts.config.file.mqtt.url}")
    return explained("mqtt", "fail", problem, "start the broker, or correct url in [mqtt]")


def _action(parts: Parts, name: str, actuator: Actuator) -> Iterator[Check]:
    part, gate = f"action.{name}", actuator.settings.gate
    failures = [
        explained(part, "fail", problem, f"put that right, or correct [{part}]")
        for problem in actuator.problems()
    ]
    if why := actuator.unavailable():
        failures.append(Check(part, "fail", why, "mend what it depends on first"))
    failures += [
        Check(part, "fail", f"cannot write to {folder}", _way_to_write(folder))
        for folder in actuator.settings.needs().written_folders()
        if folder.exists() and not os.access(folder, os.W_OK)
    ]
    if failures:
        yield from failures
        return
    previews = [_preview(parts, part, name, arguments) for arguments in actuator.options() or ()]
    if refused := [check for check in previews if check.state != "ok"]:
        yield refused[0]
    else:
        lines = [check.text for check in previews] or [f"may {each}" for each in sorted(actuator.reach())[:5]]
        yield Check(part, "ok", f'ready, with gate = "{gate}"', details=lines)


def _way_to_write(folder: Path) -> str:
    if os.statvfs(folder).f_flag & os.ST_RDONLY:
        return (
            "it is mounted read-only; if the unit's sandbox does that, run `guardian service --start` again"
        )
    return "give Guardian's user write access, as its owner"


def _preview(parts: Parts, part: str, action: str, arguments: Arguments) -> Check:
    try:
        preview = parts.actuators[action].preview(arguments)
    except (Refused, OSError) as error:
        if parts.actuators[action].occasional:
            remedy = f"if that is not as you expect just now, correct [{part}]"
            return Check(part, "warn", f"no preview: {error}", remedy)
        return Check(part, "fail", f"refused: {error}", f"correct [{part}]")
    return Check(part, "ok", f"would {preview.summary}", details=preview.diff.splitlines()[:20])


def _rules(parts: Parts) -> Iterator[Check]:
    file = parts.config.file
    for name, rule in file.rule.items():
        for key, table in ("fix", rule.fix), ("on_clear", rule.on_clear):
            if table:
                action, arguments = call_of(table)
                if not lacks_subject(parts.config, rule, parts.actuators[action], arguments):
                    yield _preview(parts, f"rule.{name}.{key}", action, arguments)
        finds_own = f"rule.{name}" in parts.config.built_in or parts.sensors.watched_by(rule).finds_faults
        if rule.actions and not (rule.fix or file.model or finds_own):
            remedy = f'add fix = {{ action = "{rule.actions[0]}" }} with its arguments, or a [[model]]'
            yield Check(f"rule.{name}", "warn", "nothing can choose among its actions", remedy)


def _head_of(config: Config) -> str:
    """Nothing, unless this host is a member of a fleet."""
    if not config.is_enrolled:
        return ""
    from guardian.fleet.roster import RosterFile

    roster = RosterFile(config.state_dir).read()
    return roster.head.name if roster and not roster.is_head else ""


def try_notifying(parts: Parts, send: bool) -> Iterator[Check]:
    notify = parts.config.file.notify
    if notify.has_phones:
        from guardian.setup.try_phones import try_phones

        yield from try_phones(parts.config, send)
    if not notify.tells_anyone and (head := _head_of(parts.config)):
        yield Check("notify", "ok", f"its news goes to {head}, the fleet's head; try the recipients there")
    elif not notify.tells_anyone:
        remedy = 'add [notify] with urls = ["ntfys://ntfy.example.org/lab"], or any other Apprise URL'
        yield Check("notify", "fail" if send else "warn", "nobody is told of an incident", remedy)
    elif not any(urls for _, urls in notify.url_lists.values()):
        return
    elif not send:
        yield Check("notify", "ok", "not tried; `guardian doctor --notify` sends a test")
    else:
        from guardian.outputs.notify import send_test

        problems = send_test(parts.config, parts.children, parts.store)
        for problem in problems:
            yield Check("notify", "fail", problem, "correct urls in [notify], or start that service")
        if not problems:
            yield Check("notify", "ok", "a test message was delivered to each URL")
