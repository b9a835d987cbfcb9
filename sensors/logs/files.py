"""Watches log files for the lines that rules match."""

import contextlib
import time
from pathlib import Path

from sensors.base import Context, Finding, Report, Sensor, SensorSettings
from sensors.logs import decoding, formats
from sensors.logs.logfile import LogFile
from sensors.logs.scan import Scanner
from sensors.logs.tail import Tail
from sensors.logs.tally import shown

TURN = 0.2  # seconds of reading, after which a poll reports what it has


class LogSettings(SensorSettings, kw_only=True, frozen=True):
    path: Path | list[Path]  # files or globs
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.path == []:
            raise ValueError("path: name at least one file or glob")
        decoding.check(self.encoding)


class LogSensor(Sensor):
    Settings = LogSettings
    reads_lines = True

    def __init__(self, settings: LogSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._paths = settings.path if isinstance(settings.path, list) else [settings.path]
        self.encoding = settings.encoding
        self._scanner = Scanner(context.watches, context.now, context.mask)
        self._tail = Tail(self._paths, context, context.cursor, settings.encoding)
        stored = context.cursor or {}
        self._is_new = stored.get("encoding") != settings.encoding
        doubts = {} if self._is_new else stored["doubts"]
        self._doubts = decoding.EncodingDoubts(settings.encoding, context.watches, context.now, doubts)
        self._reported: object = None

    def open(self) -> None:
        self._tail.open()
        for block in self._tail.before():
            self._scanner.recall(block.source, block.lines)
            if self._is_new:
                self._doubts.note(block.source, block.fit)

    def poll(self) -> Report:
        tail, backlog = self._tail, self._tail.backlog
        deadline = time.monotonic() + TURN
        while True:
            block, more = tail.read_block(self._scanner.hold)
            self._scanner.feed(block.source, block.lines, reported=block.reported)
            self._doubts.note(block.source, block.fit)
            if not more or tail.backlog != backlog or time.monotonic() > deadline:
                break
        tally = self._scanner.take()
        tail.counters["folded"] += tally.folded
        problem = "; ".join(filter(None, (tail.problem, self._doubts.problem())))
        waits = [wait for wait in (self._scanner.again_in(), tail.again_in()) if wait is not None]
        cursor = tail.cursor | {"encoding": self.encoding, "doubts": dict(self._doubts.until)}
        reported, self._reported = self._reported, cursor
        return Report(
            findings=tally.findings(),
            active=tally.active,
            cursor=None if cursor == reported else cursor,
            counters={"lines": 0, **+tail.counters},
            problem=problem,
            backlog=backlog,
            again_in=0 if more else min(waits, default=None),
            is_unchanged=None if problem else tail.is_unchanged,
        )

    def recheck(self) -> None:
        self._tail.recheck()

    def recent(self, count: int) -> list[str]:
        lines = (formats.unwrap(line + b"\n")[:-1] for line in self._tail.recent(count))
        return shown((line.decode() for line in lines), self.context.mask)[-count:]

    def log_files(self) -> list[Path]:
        return self._paths

    def scan_existing(self, max_bytes: int) -> list[Finding]:
        """What the rules match in the files as they are, newest file first, each from its start.

        Stops after the block that passes `max_bytes`. Works without `open`, and moves no cursor.
        """
        scanner = Scanner(self.context.watches, self.context.now, self.context.mask)
        for path in reversed(self._tail.paths()):
            with contextlib.suppress(OSError), contextlib.closing(LogFile(path, self.encoding)) as file:
                end = 0 if file.is_compressed() else min(max_bytes, file.stat().st_size)
                while (before := file.place.reach) < end:
                    block = file.read()
                    scanner.feed(block.source, block.lines, reported=block.reported)
                    if file.place.reach == before:  # it was truncated meanwhile
                        break
                max_bytes -= file.place.reach
        return scanner.take().findings()

    def close(self) -> None:
        self._tail.close()
