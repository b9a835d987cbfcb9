"""Goes from a fault to its deepest cause. The first explanation that the host bears out is taken."""

import itertools
import os
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from machine import sockets
from machine.causes import changes, databases, obstacles, restarts, signs, syntax, typos, websites
from machine.causes.base import Cause, Lenses, Scene, Standing
from machine.causes.service import Service, is_service, name_of
from machine.causes.space import why_full
from machine.wiring import Owners

TOGETHER = 600  # seconds within which two faults may be one, with no evidence but the graph
MOST_NEEDS = 6  # whose logs and files are read
_UNREACHED = re.compile(
    r"refused|connect.*(fail|error|no such file|timed? ?out)|(error|fail|timeout|timed out|cannot"
    r"|could not|unable).*(connect|upstream)",
    re.I,
)
_ADVICE = {
    "disk": "Make sure of your backups, and plan to replace the disk.",
    "pool": "Make sure of your backups, then replace the failed member.",
    "host": "Look at what has changed on this host; `guardian ask` can list the busiest processes.",
}

Check = Callable[[Service], Cause | None]


class Detective:
    def __init__(self, scene: Scene, lenses: Lenses) -> None:
        self._scene, self._lenses, self._began = scene, lenses, time.time()
        self._services: dict[str, Service] = {}
        self._asked: set[str] = set()  # the subjects on the way here, as the graph may have circles

    def why(self, subject: str, title: str) -> Cause:
        """`title` says what is wrong with it, as it may have several faults."""
        self._began = self._standing(subject).since or self._began
        return self._with_followers(self._why(subject, title))

    def _why(self, subject: str, title: str = "") -> Cause:
        standing, (kind, _, name) = self._standing(subject), subject.partition(":")
        self._asked.add(subject)
        if kind == "mount":
            return replace(why_full(Path(name)), blames=subject)
        if kind == "site":
            return self._why_site(subject, title)
        if is_service(subject):
            return self._why_service(self._service(subject))
        return Cause(
            title or standing.fault, (standing.detail,), _ADVICE.get(kind, ""), needs_person=kind != "host"
        )

    def _standing(self, subject: str) -> Standing:
        return self._scene.standings.get(subject, Standing("unknown"))

    def _service(self, subject: str) -> Service:
        if subject not in self._services:
            self._services[subject] = Service(subject, self._scene, self._lenses, self._began)
        return self._services[subject]

    def _why_site(self, subject: str, title: str) -> Cause:
        if cause := websites.certificate(subject, title):
            return cause
        behind = [each for each in self._scene.needs.get(subject, ()) if is_service(each)]
        for each in filter(self._is_down, behind):
            if each == behind[0] or self._fell_together(each):
                return self._why(each)
        behind = [each for each in behind if not self._is_down(each)]
        # The app comes before the server in front of it, which only repeats its trouble.
        services = [self._service(each) for each in reversed(behind)]
        for service in services[:1]:
            services[-1].site = subject.partition("//")[2].rpartition(":")[0].lower()
            service.replies = websites.error_page(subject)
        if services[1:] and services[0].replies:  # the error is the app's own, so its server works
            services.pop()
        standing = self._standing(subject)
        return (
            websites.firewall(subject, standing)
            or self._explain(services)
            or websites.unexplained(standing, services)
        )

    def _why_service(self, service: Service) -> Cause:
        if service.was_stopped:
            text = f"{service.name} was stopped on purpose, and others fail without it"
            option = restarts.restart(service, "they need it", certain=True)
            return Cause(
                text,
                (service.standing.detail,),
                "Start it, or stop them too.",
                (option,),
                blames=service.subject,
            )
        if service.standing.state == "missed":
            advice = f"See why with `systemctl status {service.name}`, and run its job by hand."
            return Cause(service.standing.fault, (service.standing.detail,), advice, needs_person=True)
        if service.was_struck_down:
            cause = signs.shown(service, signs.GRAVE) or changes.loaded_change(service, is_certain=False)
        else:
            cause = self._explain([service])
        return cause or restarts.unexplained(service)

    def _explain(self, services: list[Service]) -> Cause | None:
        checks: tuple[Check, ...] = (
            obstacles.absent_mount,
            obstacles.full_mount,
            lambda service: signs.shown(service, signs.GRAVE),
            self._recovering,
            self._needed_is_gone,
            self._taken_port,
            restarts.outdated_login,
            changes.loaded_change,
            changes.changed_names,
            typos.cannot_start,
            obstacles.denied,
            self._wrong_address,
            obstacles.missing,
            obstacles.out_of_files,
            lambda service: syntax.refused_config(service) if service.has_ended else None,
            self._needed_is_down,
            self._needed_has_changed,
            lambda service: databases.hoarded_connections(service, self._others(service)),
            lambda service: None if service.has_ended else changes.unloaded_change(service, self._began),
            lambda service: signs.shown(service, signs.LASTING),
        )
        changed = None  # a change that Guardian may not take back; a later check may know another way
        for check, service in itertools.product(checks, services):
            with suppress(OSError):  # what cannot be read is no evidence
                cause = check(service)
                if cause and check is changes.loaded_change and not cause.options:
                    changed = changed or cause
                elif cause:
                    return cause if cause.options or not changed else changed
        return changed

    def _is_down(self, subject: str) -> bool:
        return subject not in self._asked and self._standing(subject).is_down

    def _unreached(self, service: Service) -> Iterator[tuple[str, str]]:
        """Each address that it says it cannot reach, with the line."""
        for line in service.said(_UNREACHED):
            yield from ((address, line.text) for address in obstacles.addresses_in(line.text))

    def _spoken_of(self, service: Service) -> list[str]:
        """The other services that its errors name, by address or by name, and then those that it needs."""
        said = "\n".join(service.telling(5))
        by_address = [self._scene.holders.get(address, "") for address in obstacles.addresses_in(said)]
        holders = dict.fromkeys(self._scene.holders.values())
        by_name = [each for each in holders if len(stem := _stem(each)) > 3 and stem in said.lower()]
        found = dict.fromkeys([*by_address, *by_name, *service.needs()])
        return [each for each in found if each and each != service.subject][:MOST_NEEDS]

    def _others(self, service: Service) -> list[Service]:
        return [self._service(each) for each in self._spoken_of(service)]

    def _recovering(self, service: Service) -> Cause | None:
        """The service that says so itself is named before a client that only repeats it."""
        if not (own := signs.recovering(service)) and not next(service.said(signs.RECOVERING.pattern), None):
            return None
        others = map(signs.recovering, self._others(service))
        return next(filter(None, others), own)

    def _needed_is_gone(self, service: Service) -> Cause | None:
        if service.standing.state == "blocked":
            needed = filter(self._is_down, self._scene.needs.get(service.subject, ()))
            advice = f"See which with `systemctl list-dependencies {service.name}`."
            return next(map(self._why, needed), Cause(service.standing.fault, (), advice, needs_person=True))
        listening = _open_addresses() if any(self._unreached(service)) else set()
        for address, line in self._unreached(service):
            holder = self._scene.holders.get(address) or self._meant_to_hold(address) or service.subject
            if self._is_down(holder):
                return _with_ground(self._why(holder), line)
            if holder != service.subject and address not in listening:
                return _with_ground(restarts.has_left(self._service(holder), address), line)
        return None

    def _meant_to_hold(self, address: str) -> str:
        """A service that was down before Guardian saw it listen is known by its settings, or by the port."""
        down = [
            self._service(each) for each in self._scene.standings if is_service(each) and self._is_down(each)
        ]
        down = [each for each in down if each.standing.since or not each.was_stopped][:MOST_NEEDS]
        kind, _, place = address.partition(":")
        with suppress(OSError, ValueError, OverflowError):
            usual = socket.getservbyport(int(place)) if kind == "port" else ""
            if named := [each for each in down if usual.startswith(_stem(each.subject))]:
                return named[0].subject
        mention = re.compile(rf"(?<![\w/]){re.escape(place)}(?![\w.])")
        return next(
            (each.subject for each in down if any(mention.search(line) for *_, line in each.settings())), ""
        )

    def _taken_port(self, service: Service) -> Cause | None:
        if not (found := obstacles.taken_port(service)):
            return None
        cause, holder = found
        if (changed := changes.loaded_change(service)) or (
            holder and (changed := changes.loaded_change(self._service(holder)))
        ):
            return replace(changed, text=f"{cause.text}; {changed.text}")
        return cause

    def _wrong_address(self, service: Service) -> Cause | None:
        for address, line in self._unreached(service):
            listeners, owners = [each for each in sockets.listeners() if each.protocol != "udp"], Owners()
            text = f"{service.name} connects to {address.replace(':', ' ')}, where nothing listens"
            cause = Cause(
                text, (line,), "Correct that address, or start what belongs there.", blames=service.subject
            )
            if there := [each for each in listeners if each.address == address]:
                mended = (typos.with_host_mended(service, cause, line, each) for each in there)
                if found := next(filter(None, mended), None):
                    return found
            elif not any(map(self._is_down, service.needs())):
                held = {each.address: owners.of_listener(each) for each in listeners}
                others = {
                    where: name_of(who) for where, who in held.items() if who not in ("", service.subject)
                }
                return typos.with_address_mended(service, cause, address, others)
        return None

    def _needed_is_down(self, service: Service) -> Cause | None:
        """With no word of it in the log, only one that went down at about the same time counts."""
        for needed in filter(self._is_down, self._spoken_of(service)):
            if self._fell_together(needed) or _stem(needed) in "\n".join(service.telling(5)).lower():
                return self._why(needed)
        return None

    def _fell_together(self, subject: str) -> bool:
        standing = self._standing(subject)
        return abs(self._began - standing.since) < TOGETHER if standing.since else bool(standing.fault)

    def _needed_has_changed(self, service: Service) -> Cause | None:
        for needed in self._others(service):
            cause = (
                obstacles.full_mount(needed)
                or signs.shown(needed, signs.GRAVE)
                or changes.loaded_change(needed)
                or signs.recovering(needed)
                or databases.waiting_sessions(needed)
            )
            if cause:
                return _with_ground(cause, service.complaint())
        return None

    def _with_followers(self, cause: Cause) -> Cause:
        """Its fix also starts the services that died for want of it."""
        if not (cause.options and is_service(cause.blames)):
            return cause
        broken = (
            each for each, standing in self._scene.standings.items() if standing.fault and is_service(each)
        )
        followers = [each for each in broken if self._fell_with(self._service(each), cause.blames)]
        then = {"then": " ".join(followers)} if followers else {}
        return replace(
            cause, options=tuple(replace(each, arguments=each.arguments | then) for each in cause.options)
        )

    def _fell_with(self, follower: Service, subject: str) -> bool:
        if (
            follower.subject == subject
            or not follower.has_ended
            or follower.is_job
            or follower.was_struck_down
        ):
            return False
        return not any(each.loaded for each in follower.differences) and subject in self._spoken_of(follower)


def _open_addresses() -> set[str]:
    """The kernel still lists a socket whose file was deleted."""
    return {
        each.address for each in sockets.listeners() if each.host[:1] != "/" or os.path.lexists(each.host)
    }


def _stem(subject: str) -> str:
    """ "postgres" for unit:postgresql@15-main.service."""
    return re.split(r"[\W_]", subject.rpartition(":")[2].rpartition("/")[2].lower())[0][:8]


def _with_ground(cause: Cause, line: str) -> Cause:
    return replace(cause, grounds=(*cause.grounds, line))
