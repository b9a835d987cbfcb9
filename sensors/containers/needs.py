"""What each container depends on."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePath

from machine.container import COMPOSE, Container
from machine.sockets import socket_address
from machine.space.mounts import fstab, is_under, mounts

NO_STORAGE = "/proc", "/sys", "/dev", "/run"


class Dependencies:
    def __init__(self, containers: Iterable[Container]) -> None:
        self._named: dict[tuple[str, ...], list[str]] = {}
        for each in containers:
            for name in (each.id,), (each.name,), (each.project, each.service):
                self._named.setdefault((each.engine.path, *name), []).append(each.subject)

    def of(self, container: Container) -> tuple[str, ...]:
        """Labels only choose among the containers that exist, so none of their text gets through."""
        names: list[tuple[str, ...]] = [(container.network_of,)]
        for entry in container.labels.get(COMPOSE + "depends_on", "").split(","):
            service, _, condition = entry.strip().partition(":")
            if service and not condition.startswith("service_completed"):  # that one is meant to have ended
                names.append((container.project, service))
        found = [subject for name in names for subject in self._named.get((container.engine.path, *name), ())]
        for mount in container.mounts:
            if mount.kind == "bind":
                found += self._holding(PurePath(mount.source))
        if re.fullmatch(r"[\w@.:\\-]{1,200}\.service", container.unit, re.ASCII):
            found.append(f"unit:{container.engine.prefix}{container.unit}")
        return tuple(dict.fromkeys(each for each in found if each != container.subject))

    def _holding(self, source: PurePath) -> list[str]:
        if source.suffix == ".sock":
            return [socket_address(str(source))]
        points = [f"mount:{each}" for each in (source, *source.parents) if str(each) in self._mount_points]
        return points[:1]

    @cached_property
    def _mount_points(self) -> set[str]:
        """Also those that should be mounted and are not. All lies on the root, so it says nothing."""
        points = {*(each.point for each in mounts()), *fstab()} - {"/"}
        return {each for each in points if not is_under(each, NO_STORAGE)}
