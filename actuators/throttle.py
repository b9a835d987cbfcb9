"""Pauses or slows down declared processes, and lets them go again."""

import os
import re
import select
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import psutil
from msgspec import Meta

from actuators import keeper
from actuators.base import ActionSettings, Arguments, Context, Outcome, Refused, Status
from actuators.declared import Declared, DeclaredActuator
from plumbing.needs import Access, Needs
from plumbing.tools import Schema
from state.records import Preview

MAX_PROCESSES = 256
PID_FILE_SLACK = 2  # seconds; file times are coarse
RELEASE_SECONDS = 5


class ThrottleSettings(ActionSettings, kw_only=True, frozen=True):
    names: tuple[str, ...] = ()
    match: str = ""
    pid_file: Path | None = None
    levels: tuple[Annotated[int, Meta(ge=0, le=99)], ...] = (0,)  # percent of the time that they may run

    def __post_init__(self) -> None:
        if not (self.names or self.match or self.pid_file):
            raise ValueError("names: say which processes, with names, match or pid_file")
        if not self.levels:
            raise ValueError("levels: list at least one")
        try:
            if self.match and re.search(self.match, ""):
                raise ValueError("match: this pattern would match every process")
        except (re.error, OverflowError) as error:
            raise ValueError(f"match: {error}") from error

    def needs(self) -> Needs:
        return Needs(access=Access.SEE_PROCESSES)


class Hold:
    """A running keeper."""

    def __init__(self, level: int, identities: list[str]) -> None:
        self.identities = identities
        self.process = subprocess.Popen(
            [sys.executable, "-P", keeper.__file__, str(level), *identities],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # a kill of Guardian's process group must miss it
        )
        self.watcher = threading.Thread(target=self._watch, daemon=True)
        self.watcher.start()

    def count(self, timeout: float) -> int:
        """Waits until the keeper says how many processes it holds."""
        assert self.process.stdout
        with self.process.stdout as report:
            return int(report.readline() or 0) if select.select([report], [], [], timeout)[0] else 0

    def release(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        self.watcher.join(RELEASE_SECONDS)
        self.process.kill()
        self.watcher.join()

    def _watch(self) -> None:
        if self.process.wait():
            _continue(self.identities)


_holds: list[Hold] = []  # of all actions, since two keepers of one process would fight
_holds_lock = threading.Lock()


def _release(identities: list[str]) -> set[str]:
    """Ends every hold on one of these processes, and returns all that those held."""
    with _holds_lock:
        ended = [h for h in _holds if set(h.identities) & set(identities) or not h.watcher.is_alive()]
        _holds[:] = [hold for hold in _holds if hold not in ended]
    for hold in ended:
        hold.release()
    return {known for hold in ended for known in hold.identities}


def _continue(identities: list[str]) -> None:
    keeper.send(keeper.families(identities), signal.SIGCONT)


class ThrottleActuator(DeclaredActuator):
    Settings = ThrottleSettings
    settings: ThrottleSettings
    does = "Slow down or pause the declared processes."
    temporary = True
    occasional = True
    can_undo = True

    def __init__(self, settings: ThrottleSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.declared = Declared({"level": settings.levels} if len(settings.levels) > 1 else {})

    def parameters(self) -> Schema:
        schema = super().parameters()
        for level in schema["properties"].values():
            level["description"] = "Percent of the time that the processes may run; 0 pauses them"
        return schema

    def reach(self) -> set[str]:
        selectors = [*(("name", name) for name in self.settings.names), ("match", self.settings.match)]
        selectors.append(("pid_file", str(self.settings.pid_file or "")))
        levels = {f"level {level}" for level in self.settings.levels}
        return levels | {f"throttle {kind} {value}" for kind, value in selectors if value}

    def preview(self, arguments: Arguments) -> Preview:
        chosen = self.declared.choose(arguments)
        level = chosen.get("level", self.settings.levels[0])
        found = self._find()
        if not found:
            raise Refused("no declared process that Guardian may signal is running")
        if len(found) > MAX_PROCESSES:
            raise Refused(f"more than {MAX_PROCESSES} processes match")
        labels = [f"{name} ({pid})" for pid, name, _ in found]
        named = ", ".join(labels[:5]) + (f" and {len(labels) - 5} more" if labels[5:] else "")
        return Preview(
            arguments=chosen,
            targets=tuple(f"process:{pid}" for pid, _, _ in found),
            summary=f"slow {named} to {level}% of the time" if level else f"pause {named}",
            result=f"{level}%",
            plan={"level": level, "processes": [known for _, _, known in found]},
        )

    def apply(self, preview: Preview, why: str) -> Outcome:
        identities = preview.plan["processes"]
        _release(identities)
        try:
            hold = Hold(preview.plan["level"], identities)
        except OSError as error:
            return Outcome(Status.PASSING, f"the keeper process could not start: {error.strerror}")
        if not (count := hold.count(self.timeout)):
            hold.release()
            return Outcome(
                Status.LASTING, "nothing was held back: the processes ended, or were stopped already"
            )
        with _holds_lock:
            _holds.append(hold)
        return Outcome(Status.SUCCESS, f"holding back {count} process{'es' if count > 1 else ''}")

    def inspect(self, preview: Preview, why: str) -> Outcome:
        self.undo(preview, {}, why)
        return Outcome(Status.PASSING, "the throttle ended when Guardian stopped")

    def undo(self, preview: Preview, receipt: dict[str, Any], why: str) -> Outcome:
        identities = preview.plan["processes"]
        released = _release(identities)
        _continue([known for known in identities if known not in released])
        return Outcome(Status.SUCCESS, "the processes run freely again")

    def inspect_undo(self, preview: Preview, receipt: dict[str, Any], why: str) -> Outcome:
        return self.undo(preview, receipt, why)

    def _find(self) -> list[tuple[int, str, str]]:
        """PID, name and identity of the topmost matches: their workers come and go, and go with them."""
        me = psutil.Process()
        spared = {1, me.pid, *(process.pid for process in (*me.parents(), *me.children(recursive=True)))}
        listed, written = self._pid_file()
        matches = {}
        for pid in set(psutil.pids()) - spared:
            with suppress(psutil.Error, OSError):
                known, process = keeper.identity(pid), psutil.Process(pid)
                is_listed = pid == listed and process.create_time() <= written + PID_FILE_SLACK
                # Kernel threads and zombies have no command line.
                if (line := " ".join(process.cmdline())) and (
                    is_listed or self._matches(process.name(), line)
                ):
                    os.kill(pid, 0)
                    matches[pid] = (process.ppid(), process.name(), known)
        return [(pid, name, known) for pid, (up, name, known) in sorted(matches.items()) if up not in matches]

    def _matches(self, name: str, line: str) -> bool:
        return name in self.settings.names or bool(
            self.settings.match and re.search(self.settings.match, line)
        )

    def _pid_file(self) -> tuple[int, float]:
        if self.settings.pid_file:
            with suppress(OSError, ValueError), self.settings.pid_file.open(encoding="utf-8-sig") as file:
                return int(file.read(200).strip().partition("\n")[0]), os.fstat(file.fileno()).st_mtime
        return 0, 0
