"""The evidence that a model may ask for. Each look only reads, is bounded, and is masked."""

from collections.abc import Callable
from pathlib import Path

from machine import sockets
from machine.causes import obstacles, websites
from machine.causes.service import Service
from machine.causes.space import why_full
from machine.wiring import Owners

MOST_LINES = 40


def _state(service: Service) -> list[str]:
    if unit := service.unit:
        said = (
            f"{unit.active_state} ({unit.sub_state}), result {unit.result}, last end: {unit.ending or 'none'}"
        )
        return [f"{unit.name}: {said}; {unit.restarts} restarts; runs as {unit.account}", *_needs(service)]
    if box := service.container:
        said = f"{box.state}, exit status {box.exit_code}, health {box.health or 'unchecked'}"
        return [f"{box.name}: {said}; {box.restarts} restarts; image {box.image}", *_needs(service)]
    raise FileNotFoundError(f"there is no service {service.subject}")


def _needs(service: Service) -> list[str]:
    return [f"it depends on {each}" for each in service.needs()]


def _log(service: Service) -> list[str]:
    return [line.text for line in sorted(service.all_lines(), key=lambda each: each.at)[-MOST_LINES:]]


def _changes(service: Service) -> list[str]:
    return [each.text for each in service.differences]


def _diff(service: Service) -> list[str]:
    return [line for each in service.differences for line in (each.diff or each.text).splitlines()]


def _test(service: Service) -> list[str]:
    if not (test := service.test):
        return ["it has no config test"]
    return [f"{test.command} {'passes' if test.passed else 'fails'}", *test.output.splitlines()]


def _config(service: Service) -> list[str]:
    masked = {
        path: service.lenses.mask_file(Path(path).name, text).split("\n")
        for path, text in service.texts.items()
    }
    environments = {each.path for each in service.files if each.role == "environment"}
    return [
        f"{path}:{number}: {line.partition('=')[0] if path in environments else masked[path][number - 1]}"
        for path, number, line in service.settings()
        if number <= len(masked[path])
    ]


def _permissions(service: Service) -> list[str]:
    return list(dict.fromkeys(step for each in service.files for step in obstacles.along(each.path)))


def _ports(_service: Service) -> list[str]:
    owners = Owners()
    return [
        f"{each.protocol} {each.host}:{each.port} {owners.of_listener(each)} "
        f"{obstacles.process_line(each.pid)}"
        for each in sockets.listeners()
        if each.protocol != "unix"
    ]


def _space(service: Service) -> list[str]:
    cause = why_full(Path(service.subject.removeprefix("mount:")))
    return [cause.text, *cause.grounds]


def _reply(service: Service) -> list[str]:
    return websites.error_page(service.subject)


Look = Callable[[Service], list[str]]
LOOKS: dict[str, Look] = {
    "state": _state,
    "log": _log,
    "changes": _changes,
    "permissions": _permissions,
    "ports": _ports,
    "space": _space,
    "reply": _reply,
}
INTO_CONFIGS: dict[str, Look] = {"config": _config, "diff": _diff, "test": _test}  # they quote its files
