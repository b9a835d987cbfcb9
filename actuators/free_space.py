"""Frees space by trimming text logs, and by clearing the journal and package caches. Never data."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil
from msgspec import Struct, convert, to_builtins

from actuators.base import ActionSettings, Actuator, Arguments, Busy, Outcome, Refused, Status
from actuators.trimming import trim
from machine import control, units
from machine.known.at_work import at_work, package_manager
from machine.known.reading import place_of, status_of
from machine.space import amount
from machine.space.holders import DELETED, Holder, has_deleted_files, held_on, identity
from machine.space.mounts import holder, is_under
from machine.space.survey import size_of
from machine.spare import logs
from machine.spare.caches import Cache, caches
from plumbing.needs import Access, Needs
from plumbing.tools import Schema, schema
from state.records import Preview

MOST_PATHS = 12
HOLDERS_FOR = 10  # seconds
RELOAD_TAKES = 3  # seconds after its signal, in which a service reopens its log


class Step(Struct):
    """It holds no size, so that an approval outlasts the log's growth."""

    path: str
    summary: str
    file: tuple[int, int] | None = None  # a log's identity; None for a cache
    release: str = ""  # the service that is to let go of a deleted log


class FreeSpaceSettings(ActionSettings, kw_only=True, frozen=True):
    def needs(self) -> Needs:
        return Needs(access=Access.GUARD_HOST)


class FreeSpaceActuator(Actuator):
    Settings = FreeSpaceSettings
    does = "Trim text logs to their end, or clear the journal or a package cache. It cannot be undone."

    def parameters(self) -> Schema:
        about = f'Logs, or the folder of a cache. The path of a deleted log ends in "{DELETED}".'
        return schema({"paths": {"type": "array", "items": {"type": "string"}, "description": about}})

    def reach(self) -> set[str]:
        return {"trim text logs", "have a deleted log released", "vacuum the journal", "clear package caches"}

    def preview(self, arguments: Arguments) -> Preview:
        paths = arguments.get("paths")
        is_list = isinstance(paths, list) and 0 < len(paths) <= MOST_PATHS
        if not (
            paths
            and is_list
            and all(isinstance(each, str) and each[:1] == "/" and "\0" not in each for each in paths)
        ):
            raise Refused(f"paths must be a list of 1 to {MOST_PATHS} absolute paths")
        paths = sorted({os.path.normpath(each) for each in paths})
        steps: list[Step] = []
        for path in paths:
            try:
                steps += self._steps(path)
            except (logs.NotALog, OSError) as why:
                raise Refused(f"{path} is left alone: {_said(why)}") from None
        summary = "; ".join(dict.fromkeys(each.summary for each in steps)) + " (this cannot be undone)"
        targets = [f"file:{each}" for each in paths] + [each.release for each in steps if each.release]
        return Preview(
            {"paths": paths}, tuple(dict.fromkeys(targets)), summary, plan={"steps": to_builtins(steps)}
        )

    def _steps(self, path: str) -> Iterator[Step]:
        if cache := _cache_at(path):
            if not cache.is_journal and (running := package_manager()):
                raise Busy(running)
            if not cache.spare():
                raise Refused(f"{cache.title} holds nothing that may go")
            if not os.access(path, os.W_OK):
                raise PermissionError("this account may not change it")
            kept = f", keeping its newest {amount(cache.kept)}" * cache.is_journal
            yield Step(path, f"clear {cache.title}{kept}")
            return
        if is_under(path, map(str, self.context.protected)):
            raise Refused(f"{path} is Guardian's own")
        for holders in _files_at(path):
            with logs.opened(path, holders, os.O_RDWR) as file:
                logs.judge(path, file, holders)
                release = _releaser(path, holders) if path.endswith(DELETED) else None
                summary = f"trim {path} to its last {amount(logs.kept_of(file))}"
                if release:
                    how = "reload, or else restart," if release.can_reload else "restart"
                    summary += f", and {how} {release.name} so that it lets go of it"
                yield Step(path, summary, identity(os.fstat(file)), release.subject if release else "")

    def apply(self, preview: Preview, why: str) -> Outcome:
        freed, steps = 0, convert(preview.plan["steps"], list[Step])
        for step in steps:
            try:
                freed += _trim(step) if step.file else _clear(step)
            except (logs.NotALog, OSError) as error:
                return Outcome(
                    Status.LASTING, f"{step.path}: {_said(error)}; {amount(freed)} were freed before"
                )
        for subject, path in {each.release: each.path for each in steps if each.release}.items():
            try:
                self._release(subject, path)
            except OSError as error:
                return Outcome(Status.LASTING, f"{amount(freed)} were freed, but {_said(error)}")
        return Outcome(Status.SUCCESS if freed else Status.EMPTY, f"{amount(freed)} were freed")

    def _release(self, subject: str, path: str) -> None:
        def holds() -> bool:
            return any(
                units.subject_of(each.pid) == subject for holders in _deleted(path) for each in holders
            )

        if holds() and units.unit(subject).can_reload:
            control.reload(subject, self.timeout / 3)  # if it refuses its config, a restart would end it
            deadline = time.monotonic() + RELOAD_TAKES
            while holds() and time.monotonic() < deadline:
                time.sleep(0.2)
        if holds():
            control.restart(subject, self.timeout / 2)


def _said(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _cache_at(path: str) -> Cache | None:
    return next((each for each in caches() if each.folder == path), None)


def _held(path: str) -> dict[tuple[int, int], list[Holder]]:
    held, is_whole = held_on(holder(path), HOLDERS_FOR)
    if not is_whole:
        raise TimeoutError("it took too long to find out who has it open")
    return held


def _deleted(path: str) -> list[list[Holder]]:
    return [
        holders
        for holders in _held(path).values()
        if holders[0].path == path and not holders[0].status.st_nlink
    ]


def _files_at(path: str) -> list[list[Holder]]:
    """The holders of each. Several deleted files may have had one name."""
    if path.endswith(DELETED):
        found = _deleted(path)
    else:
        found = [_held(path).get(identity(status), [])] if (status := status_of(path)) else []
    if not found:
        raise FileNotFoundError("there is no such file")
    return found


def _releaser(path: str, holders: list[Holder]) -> units.Unit | None:
    """The service that holds it, if a restart can do no harm. The trim alone frees the space, too."""
    subject, *others = {units.subject_of(each.pid) for each in holders}
    if others or not subject or control.vital(subject) or at_work(subject):
        return None
    pids = [pid for pid in psutil.pids() if units.subject_of(pid) == subject]
    unit = units.unit(subject)
    is_safe = not (unit.is_job or unit.transient or unit.needs_daemon_reload or unit.required_by)
    return unit if is_safe and not any(has_deleted_files(pid, {path}) for pid in pids) else None


def _trim(step: Step) -> int:
    """Gives the bytes that it freed."""
    for holders in _files_at(step.path):
        with logs.opened(step.path, holders, os.O_RDWR) as file:
            if identity(before := os.fstat(file)) == step.file:
                trim(file, logs.kept_of(file), all(each.appends for each in holders if each.writes))
                return max(0, size_of(before) - size_of(os.fstat(file)))
    raise FileNotFoundError("it has been replaced since the preview")


def _clear(step: Step) -> int:
    spare = cache.spare() if (cache := _cache_at(step.path)) else {}
    for path in spare:
        with suppress(FileNotFoundError), place_of(path) as place:
            os.unlink(place.name, dir_fd=place.folder)
    return sum(spare.values())
