"""Watches log files for the lines that rules match."""

import contextlib
import time
from collections import Counter
from pathlib import Path

from sensors import formats
from sensors.base import Context, Finding, Report, Sensor, SensorSettings
from sensors.logfile import LogFile
from sensors.scan import Scanner
from sensors.tail import Tail
from sensors.tally import MAX_SAMPLE

TURN = 0.2  # seconds of reading, after which a poll reports what it has


class LogSettings(SensorSettings, kw_only=True, frozen=True):
    path: Path | list[Path]  # files or globs

    def __post_init__(self) -> None:
        if self.path == []:
            raise ValueError("path: name at least one file or glob")


class LogSensor(Sensor):
    Settings = LogSettings
    reads_lines = True

    def __init__(self, settings: LogSettings, context: Context) -> None:
        super().__init__(settings, context)
        paths = settings.path if isinstance(settings.path, list) else [settings.path]
        self._scanner = Scanner(context.watches, context.now)
        self._tail = Tail(paths, context, context.cursor)
        self._reported: object = None
        self._counters: dict[str, int] = {}

    def open(self) -> None:
        self._tail.open()

    def poll(self) -> Report:
        if self._tail.is_untouched():
            return Report(counters=self._counters)
        tail, backlog = self._tail, self._tail.backlog
        deadline = time.monotonic() + TURN
        while True:
            block, more = tail.read(self._scanner.hold)
            self._scanner.feed(tail.source, block)
            if not more or tail.backlog != backlog or time.monotonic() > deadline:
                break
        tally = self._scanner.take()
        tail.counters["folded"] += tally.folded
        cursor, reported = tail.cursor, self._reported
        self._reported, self._counters = cursor, {"lines": 0, **+tail.counters}
        return Report(
            findings=tally.findings(),
            cursor=None if cursor == reported else cursor,
            counters=self._counters,
            problem=tail.problem,
            backlog=backlog,
            again_in=0 if more else self._scanner.again_in(),
        )

    def recent(self, count: int) -> list[str]:
        lines = (formats.unwrap(line + b"\n")[:-1] for line in self._tail.recent(count))
        return [line[:MAX_SAMPLE].decode(errors="ignore") for line in lines]

    def scan_existing(self, max_bytes: int) -> list[Finding]:
        """What the rules match in the files as they are, newest file first, each from its start.

        Stops after the block that passes `max_bytes`. Works without `open`, and moves no cursor.
        """
        scanner = Scanner(self.context.watches, self.context.now)
        for path in reversed(self._tail.paths()):
            with contextlib.suppress(OSError), contextlib.closing(LogFile(path)) as file:
                end = 0 if file.is_compressed() else min(max_bytes, file.stat().st_size)
                while (before := file.place.offset) < end:
                    scanner.feed(str(path), file.read(Counter(), None, last=True))
                    if file.place.offset == before:  # it was truncated meanwhile
                        break
                max_bytes -= file.place.offset
        return scanner.take().findings()

    def close(self) -> None:
        self._tail.close()
