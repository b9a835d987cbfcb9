"""What each container depends on."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath

from machine.container import COMPOSE, Container
from machine.sockets import socket_address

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
        points = set()
        for table in "/proc/self/mounts", "/etc/fstab":
            with suppress(OSError):
                text = Path(table).read_text(errors="replace")
                points |= set(re.findall(r"^[ \t]*[^#\s]+[ \t]+(/\S*[^/\s])", text, re.M))
        points = {each.replace(r"\040", " ") for each in points}
        return {each for each in points if not any(map(PurePath(each).is_relative_to, NO_STORAGE))}
