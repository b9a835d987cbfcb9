"""A service's complaints about its surroundings. Each is checked on the host, as a log can say anything."""

import grp
import os
import pwd
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from msgspec.structs import replace

from machine import sockets
from machine.causes import typos
from machine.causes.base import Cause
from machine.causes.service import Service, name_of
from machine.causes.space import why_full
from machine.known.reading import status_of
from machine.space import mounts
from machine.wiring import Owners

NEARLY_NO_ROOM = 0.02  # of a mount's blocks or inodes
_FULL = re.compile(r"no space left|ENOSPC|disk (is )?full|disk quota|read-only file ?system|MISCONF", re.I)
_TAKEN = re.compile(r"address (already )?in use|EADDRINUSE|port is already allocated", re.I)
_DENIED = re.compile(
    r"permission denied|EACCES|not permitted|bad ownership|permissions|(group|world) access", re.I
)
_MISSING = re.compile(
    r"no such file|not found|ENOENT|does not exist|(cannot|can.t|unable to) (open|find)", re.I
)
_NO_FILES = re.compile(r"too many open files|EMFILE", re.I)
_PATH = re.compile(r"(?<![\w./])(?<!GET )(?<!HEAD )(?<!POST )(/[\w.@+-]+(?:/[\w.@+-]+)+)")
_ADDRESS = re.compile(
    r"(?:\d+\.\d+\.\d+\.\d+|localhost|\]|\*)(?::|', |, )(\d{2,5})\b|\bport[ =:]+'?(\d{2,5})\b", re.I
)


def paths_in(text: str) -> list[str]:
    return [path.rstrip(".") for path in _PATH.findall(text.partition(", client: ")[0])]


def addresses_in(text: str) -> list[str]:
    """As `depends_on` has them. Only those on this host."""
    text = re.sub(r", host: .*", "", text)
    is_elsewhere = re.search(r"\b(?!127\.|0\.)\d+\.\d+\.\d+\.\d+", re.sub(r"client: \S+", "", text))
    ports = [] if is_elsewhere else [f"port:{first or second}" for first, second in _ADDRESS.findall(text)]
    named = re.findall(r"unix:(/[\w./@-]+)|(/[\w./@-]*(?:\.sock\w*|\.s\.PGSQL\.\d+))", text)
    return list(dict.fromkeys(ports + [sockets.socket_address(first or second) for first, second in named]))


def full_mount(service: Service) -> Cause | None:
    if not (lines := [line.text for line in service.said(_FULL)]):
        return None
    places = [*paths_in("\n".join(lines)), *(each.path for each in service.files if each.role == "folder")]
    places += ["/tmp", *service.scene.logs.get(service.subject, ())]
    named = {mounts.holder(Path(place)).point: None for place in places if place.startswith("/")}
    anywhere = [
        subject.partition(":")[2] for subject in service.scene.standings if subject.startswith("mount:")
    ]
    for point in anywhere if service.container else named:  # a container's paths are not the host's
        with suppress(OSError):
            if _is_unwritable(str(point), is_named=point in named and "read-only" in lines[0].lower()):
                cause = why_full(Path(point))
                return replace(cause, grounds=(*cause.grounds, lines[0]), blames=f"mount:{point}")
    return None


def _is_unwritable(point: str, is_named: bool) -> bool:
    if mounts.holder(Path(point)).may_hang:
        return False
    usage = os.statvfs(point)
    if usage.f_flag & os.ST_RDONLY:
        return is_named
    return usage.f_bavail < NEARLY_NO_ROOM * usage.f_blocks or usage.f_favail < NEARLY_NO_ROOM * usage.f_files


def taken_port(service: Service) -> tuple[Cause, str] | None:
    """With the subject that holds it, if any does."""
    if not (line := next(service.said(_TAKEN), None)):
        return None
    own = [address for address, holder in service.scene.holders.items() if holder == service.subject]
    told = [address for each in service.lines for address in addresses_in(each.text)]
    words = [text for *_, text in service.settings()] + list(
        service.container.command if service.container else ()
    )
    set_down = [f"port:{port}" for text in words for port in re.findall(r"\b\d{2,5}\b", text)]
    owners, listening = Owners(), {each.address: each for each in sockets.listeners() if each.pid}
    for address in (*addresses_in(line.text), *own, *told, *set_down):
        if (listener := listening.get(address)) and (
            holder := owners.of_listener(listener)
        ) != service.subject:
            who = f"{name_of(holder)}, " * bool(holder) + process_line(listener.pid)
            text = f"{service.name} cannot listen on {address.replace(':', ' ')}, which is in use by {who}"
            advice = f"Stop or move that program, then start {service.name}."
            return Cause(text, (line.text,), advice, needs_person=True, blames=service.subject), holder
    return None


def process_line(pid: int) -> str:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        program = " ".join(Path(word).name for word in process.cmdline()[:2] if not word.startswith("-"))
        return f"process {pid} ({program[:80] or process.name()}, run by {process.username()})"
    return f"process {pid}"


def denied(service: Service) -> Cause | None:
    for line in service.said(_DENIED):
        programs = [each.program for each in service.unit.commands] if service.unit else []
        for path in paths_in(line.text) or programs * (service.ending == "status 203"):
            if steps := list(along(path)):
                text = f"{service.name} is denied permission to use {path}: {_closest(steps)}"
                advice = "Give it the owner and mode that the service's account needs, and no more."
                return Cause(text, (line.text, *steps), advice, needs_person=True, blames=service.subject)
    return None


def along(path: str) -> Iterator[str]:
    """The owner and mode of each step to a file, as far as it exists."""
    for step in [*reversed(Path(path).parents), Path(path)][1:]:
        status = None
        with suppress(OSError):
            status = status_of(str(step), follow=True)
        if status is None:
            return
        owner, group = str(status.st_uid), str(status.st_gid)
        with suppress(KeyError):
            owner, group = pwd.getpwuid(status.st_uid).pw_name, grp.getgrgid(status.st_gid).gr_name
        yield f"{step} has the owner {owner}:{group} and the mode {stat.S_IMODE(status.st_mode):o}"


def _closest(steps: list[str]) -> str:
    """The first folder that others may not enter, or else the last step."""
    return next((step for step in steps[:-1] if not int(step[-1]) & 1), steps[-1])


def missing(service: Service) -> Cause | None:
    for text, path in _wanted_paths(service):
        if status_of(path, follow=True) is None:
            cause = Cause(
                f"{service.name} needs {path}, which does not exist",
                (text,),
                "Put it there, or correct the setting that names it.",
                blames=service.subject,
            )
            return typos.with_path_mended(service, cause, path)
    return None


def _wanted_paths(service: Service) -> Iterator[tuple[str, str]]:
    if unit := service.unit:
        if service.ending == "status 200":
            yield "systemd could not enter its WorkingDirectory", unit.working_folder
        for path, is_optional in unit.environment_files if unit.result == "resources" else ():
            if not is_optional:
                yield "systemd could not read its EnvironmentFile", path
    for line in service.said(_MISSING):
        named = paths_in(line.text)
        if service.container:  # its paths are not this host's
            named = []
        yield from ((line.text, path) for path in named if not path.endswith(("favicon.ico", ".pid")))


def absent_mount(service: Service) -> Cause | None:
    """One that its unit requires, or under which it misses a file."""
    wanted = [
        *(service.unit.mounts_for if service.unit else ()),
        *(path for _, path in _wanted_paths(service)),
    ]
    for point in sorted(mounts.fstab().keys() - {each.point for each in mounts.mounts()}):
        if f"mount:{point}" in service.scene.standings and any(
            mounts.is_under(path, [point]) for path in wanted
        ):
            return replace(why_full(Path(point)), blames=f"mount:{point}")
    return None


def out_of_files(service: Service) -> Cause | None:
    if not (line := next(service.said(_NO_FILES), None)):
        return None
    limit = service.unit.limits.get("LimitNOFILESoft") if service.unit else None
    text = f"{service.name} has too many open files" + f" for its limit of {limit} (LimitNOFILE)" * bool(
        limit
    )
    cause = Cause(
        text, (line.text,), "Raise the limit, or restart it if it leaks them.", blames=service.subject
    )
    return typos.with_limit_raised(service, cause)
