"""Drives a log sensor as the daemon does."""

import json
import threading
from collections import Counter

from sensors.base import Context, Watch
from sensors.log import LogSensor, LogSettings

ERRORS = (Watch("errors", match=("ERROR",)),)


def append(path, data):
    with path.open("ab") as file:
        file.write(data.encode() if isinstance(data, str) else data)


class Driver:
    def __init__(self, settings, watches=ERRORS, kind=LogSensor, **context):
        self.settings = LogSettings(path=settings) if kind is LogSensor else settings
        self.kind, self.context = kind, {"watches": tuple(watches), **context}
        self.now, self.cursor, self.woken = 0.0, None, threading.Event()
        self.findings, self.reports = [], []
        self.start()
        self.drain()

    def start(self):
        context = Context("app", lambda: self.now, self.woken.set, cursor=self.cursor, **self.context)
        self.sensor = self.kind(self.settings, context)
        self.sensor.open()

    def stop(self):
        self.sensor.close()

    def drain(self):
        """Polls until there is nothing more to read at once, and returns the new findings."""
        found = []
        for _ in range(1000):
            self.report = self.sensor.poll()
            self.reports.append(self.report)
            found += self.report.findings
            if self.report.cursor is not None:
                self.cursor = json.loads(json.dumps(self.report.cursor))
            if self.report.again_in != 0:
                self.findings += found
                return found
        raise AssertionError("the sensor never rests")

    @property
    def lines(self):
        return self.report.counters["lines"]

    @property
    def counts(self):
        counts = Counter()
        for finding in self.findings:
            counts[finding.template] += finding.count
        return counts
