"""Watches the systemd journal, through `journalctl --follow`."""

import fnmatch
import glob
import itertools
import os
import queue
import re
import subprocess
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from machine.unit_log import environment, field_bytes
from machine.units import own_subject
from plumbing.needs import Needs
from plumbing.programs import capture
from sensors.base import Context, Report, Sensor, SensorSettings
from sensors.logs import formats
from sensors.logs.decoding import UTF8
from sensors.logs.scan import Scanner
from sensors.logs.tally import shown

MAX_ENTRY = 1024 * 1024  # bytes of JSON; a larger entry is dropped and counted
BATCH = 1024 * 1024  # bytes waiting for a poll, past which journalctl is left to wait

# The fields in which `journalctl --unit` and `--user-unit` look for a name.
_OF_UNIT = "_SYSTEMD_UNIT", "UNIT", "COREDUMP_UNIT", "OBJECT_SYSTEMD_UNIT", "_SYSTEMD_SLICE"
_OF_USER_UNIT = tuple(re.sub("UNIT|SLICE", r"USER_\g<0>", name) for name in _OF_UNIT)
_FIELDS = ",".join(["MESSAGE", "PRIORITY", "SYSLOG_IDENTIFIER", "_PID", *_OF_UNIT, *_OF_USER_UNIT])
_UNIT_TYPE = re.compile(r"\.(?:service|socket|target|device|(?:auto)?mount|swap|timer|path|slice|scope)$")
_CHUNK = 64 * 1024
_REMEDY = "Guardian's user needs the group systemd-journal or adm, on a machine that runs systemd"

_Record = dict[str, bytes]


class JournaldSettings(SensorSettings, kw_only=True, frozen=True):
    units: tuple[str, ...] = ()  # names or globs; none is the whole journal
    user: bool = False  # they are units of `systemctl --user`
    directory: Path | None = None  # of journal files, such as a host's journal seen from a container

    def needs(self) -> Needs:
        return Needs(groups=["systemd-journal"])


class _Entry(NamedTuple):
    cursor: str
    source: str
    lines: list[bytes]  # wrapped as Docker does it; none for an entry that is left out
    written: float


class JournaldSensor(Sensor):
    Settings = JournaldSettings
    reads_lines = True
    if_silent = "the journal takes the group systemd-journal"

    def __init__(self, settings: JournaldSettings, context: Context) -> None:
        super().__init__(settings, context)
        flag = "--user-unit" if settings.user else "--unit"
        self._command = ["journalctl", "--output=json", "--all", f"--output-fields={_FIELDS}"]
        self._command += [f"--directory={settings.directory}"] if settings.directory else []
        self._of_units = self._followed = [f"{flag}={unit}" for unit in settings.units]
        self._is_wanted: Callable[[_Record], bool] = lambda record: True
        if any(map(glob.has_magic, settings.units)):
            # journalctl expands a glob once, and would miss a unit that first runs later.
            self._followed = ["--quiet", f"_UID={os.getuid()}"] if settings.user else []
            self._is_wanted = _unit_filter(settings)
        self._scanner = Scanner(context.watches, context.now, context.mask)
        stored = context.cursor or {}
        self._position: str = stored.get("position", "")  # the journalctl option to go on from
        self._counters: Counter[str] = Counter(stored.get("counters", {}))
        self._reported = context.cursor
        self._opened = 0.0
        self._own_unit = ""
        self._follower: _Follower | None = None
        self._waiting: list[_Entry] = []
        self._problem = ""

    def open(self) -> None:
        self._opened, self._own_unit = time.time(), own_unit()
        self._position = self._position or f"--since=@{self._opened:.6f}"
        self._follow()

    def poll(self) -> Report:
        if not self._follower and not self._waiting:
            self._follow()
        more = self._receive(self._follower) if self._follower else False
        entries = self._waiting
        old = sum(entry.written < self._opened for entry in entries)
        end = old or self._not_held(entries)
        entries, self._waiting = entries[:end], entries[end:]
        for source, block in _blocks(entries).items():
            self._scanner.feed(source, block, label=_label(source))
            self._counters["lines"] += block.count(b"\n")
        if entries:
            self._position = f"--after-cursor={entries[-1].cursor}"
        tally = self._scanner.take()
        self._counters["folded"] += tally.folded
        cursor, reported = {"position": self._position, "counters": dict(+self._counters)}, self._reported
        self._reported = cursor
        return Report(
            findings=tally.findings(),
            active=tally.active,
            cursor=None if cursor == reported else cursor,
            counters={"lines": 0, **+self._counters},
            problem=self._problem,
            backlog=bool(old),
            again_in=0 if more or (old and self._waiting) else self._scanner.again_in(),
        )

    def recent(self, count: int) -> list[str]:
        command = [*self._command, *self._of_units, f"--lines={count}"]
        try:
            done = capture(command, 10, environment())
        except OSError:
            return []
        skipped_unit = own_unit()
        entries = filter(
            None, (_entry(line, skipped_unit, self._is_wanted) for line in done.output.splitlines())
        )
        labelled = [
            (_label(entry.source), formats.unwrap(line)[:-1].decode())
            for entry in entries
            for line in entry.lines
        ]
        lines = [
            label + line
            for label, group in itertools.groupby(labelled, lambda each: each[0])
            for line in shown((text for _, text in group), self.context.mask)
        ]
        return lines[max(0, len(lines) - count) :]

    def log_files(self) -> list[Path]:
        raise ValueError("watches the journal; give a file, as from `journalctl -o cat > FILE`")

    def close(self) -> None:
        if self._follower:
            self._follower.stop()
            self._follower = None

    def _follow(self) -> None:
        try:
            self._follower = _Follower(
                [*self._command, *self._followed, "--follow", "--no-tail", self._position], self.context
            )
        except OSError as error:
            self._problem = f"cannot run journalctl ({error.strerror}): without systemd, use a `log` sensor"

    def _receive(self, follower: "_Follower") -> bool:
        ended = follower.ended.is_set()
        lines, more = follower.lines()
        for line in lines:
            if entry := _entry(line, self._own_unit, self._is_wanted):
                self._waiting.append(entry)
            elif line.startswith(b"{") or not line:
                self._counters["dropped"] += 1
            else:
                follower.said = f"{follower.said} {line.decode(errors='replace').strip()}"[-300:]
        if ended and not more:
            self._problem = f"journalctl ended:{follower.said or ' it gave no reason.'} {_REMEDY}"
            self.close()
        elif re.search("No journal files|insufficient permissions|not seeing messages", follower.said):
            self._problem = f"journalctl says:{follower.said} {_REMEDY}"
        elif time.monotonic() - follower.started > 1:  # or one that fails at each start would seem to recover
            self._problem = ""
        if self._waiting:
            self._problem = follower.said = ""
        return more

    def _not_held(self, entries: list[_Entry]) -> int:
        """How many entries come before the first that belongs to an unfinished traceback."""
        held = Counter(
            {source: self._scanner.hold(source, block) for source, block in _blocks(entries).items()}
        )
        end = len(entries)
        while end and any(count > 0 for count in held.values()):
            end -= 1
            held[entries[end].source] -= len(entries[end].lines)
        return end


class _Follower:
    """A journalctl, and the thread that wakes the sensor when it speaks."""

    def __init__(self, command: list[str], context: Context) -> None:
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            env=environment(),
        )
        self._chunks: queue.Queue[bytes] = queue.Queue(BATCH // _CHUNK)
        self._partial: bytes | None = b""  # None inside an entry that is too large
        self._wake = context.wake
        self.started = time.monotonic()
        self.ended = threading.Event()
        self.said = ""
        threading.Thread(target=self._pump, args=(self._process.stdout,), name="journal", daemon=True).start()

    def lines(self) -> tuple[list[bytes], bool]:
        """The whole lines so far, an empty one for each that was too large, and whether there are more."""
        data = b"".join([self._chunks.get_nowait() for _ in range(self._chunks.qsize())])
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = b"" if self._partial is None else self._partial + lines[0]
            self._partial = b""
        if self._partial is not None:
            self._partial = self._partial + rest if len(self._partial) + len(rest) <= MAX_ENTRY else None
        return lines, not self._chunks.empty()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self.lines()  # makes room, so that the thread gets to the end of the pipe

    def _pump(self, output: IO[bytes]) -> None:
        with output:
            while chunk := output.read(_CHUNK):
                self._chunks.put(chunk)
                if chunk.startswith(b"{") or b"}" in chunk:  # a complaint waits for the tick: no hot loop
                    self._wake()
        self.ended.set()


def _blocks(entries: list[_Entry]) -> dict[str, bytes]:
    lines: dict[str, list[bytes]] = defaultdict(list)
    for entry in entries:
        lines[entry.source] += entry.lines
    return {source: b"".join(each) for source, each in lines.items() if each}


def _label(source: str) -> str:
    """The instances of a template unit have the same problems."""
    return re.sub(r"@.+(?=\.service$)", "@", source) + ": "


def _unit_filter(settings: JournaldSettings) -> Callable[[_Record], bool]:
    names = [
        unit if glob.has_magic(unit) or _UNIT_TYPE.search(unit) else f"{unit}.service"
        for unit in settings.units
    ]
    wanted = re.compile("|".join(map(fnmatch.translate, names)).encode())
    fields = _OF_USER_UNIT if settings.user else _OF_UNIT
    return lambda record: any(wanted.match(record[name]) for name in fields if name in record)


def _entry(line: bytes, own_unit: str, is_wanted: Callable[[_Record], bool]) -> _Entry | None:
    try:
        record = {name: field_bytes(value) for name, value in msgspec.json.decode(line, type=dict).items()}
        cursor, written = record["__CURSOR"].decode(), int(record["__REALTIME_TIMESTAMP"]) / 1e6
    except (ValueError, KeyError):
        return None
    if not is_wanted(record):
        return _Entry(cursor, "", [], written)
    unit, by, identifier, priority, pid = (
        next(filter(None, map(record.get, names.split())), b"").decode(errors="replace")
        for names in (
            "USER_UNIT UNIT _SYSTEMD_USER_UNIT _SYSTEMD_UNIT",
            "_SYSTEMD_USER_UNIT _SYSTEMD_UNIT",
            "SYSLOG_IDENTIFIER",
            "PRIORITY",
            "_PID",
        )
    )
    if pid == str(os.getpid()) or (own_unit and own_unit in (unit, by)):
        return _Entry(cursor, "", [], written)
    text, _ = UTF8.lines(record.get("MESSAGE", b"").rstrip(b"\r\n") + b"\n")
    wrapper = {"unit": unit, "identifier": identifier, "priority": priority}
    lines = [msgspec.json.encode({"log": each, **wrapper}) + b"\n" for each in text.decode().split("\n")[:-1]]
    source = unit if unit.endswith(".service") else identifier or unit or "journal"
    return _Entry(cursor, source, lines, written)


def own_unit() -> str:
    return own_subject().removeprefix("unit:").rpartition("/")[2]
