"""Reads each sensor once, and tries a rule on a log as it is. What they report is stored nowhere."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from guardian.config.loading import must_exist
from guardian.config.reader import Wrong
from guardian.parts import Parts
from guardian.setup.check import Check, explained
from plumbing.words import label, plural, show
from sensors.base import Finding, Reading, Sensor
from sensors.logs.files import LogSensor, LogSettings

POLL_WITHIN = 30  # seconds, beyond the sensor's own timeout
LOG_SETTLES = 0.5  # for journalctl to say that it may not read
OWN_LINES = 20  # the journal may end in so many about Guardian's own unit, which a sensor leaves out
MOST_SHOWN = 24
MOST_SCANNED = 256 << 20  # bytes


def _listens(sensor: Sensor) -> bool:
    """For devices. The fleet's sensor is told only by a running daemon."""
    return sensor.needs_broker and not sensor.finds_faults


class _Look:
    """Polls one sensor, in a thread that a hung mount may keep."""

    def __init__(self, sensor: Sensor) -> None:
        self.sensor = sensor
        self.readings: dict[tuple[str, str], Reading] = {}
        self.problem = ""
        self.last_lines: list[str] = []
        self.woken = threading.Event()
        self.thread = threading.Thread()

    def start(self, wait: float) -> None:
        self.thread = threading.Thread(target=self._look, args=(time.monotonic() + wait,), daemon=True)
        self.thread.start()

    def lacking(self) -> list[Reading]:
        """Of the readings that rules use (or else of all), those of a name that has no value at all."""
        readings = self.readings.values()
        known = {each.name for each in readings if each.value is not None}
        wanted = [each for each in readings if each.name in self.sensor.context.wanted]
        return [each for each in wanted or (() if known else readings) if each.name not in known]

    def _look(self, deadline: float) -> None:
        sensor = self.sensor
        try:
            again_in = self._poll()
            if sensor.reads_lines and not self.problem:
                self.last_lines = sensor.recent(OWN_LINES + 1)[-1:]
                self.woken.wait(LOG_SETTLES)
                self._poll()
            while _listens(sensor) and not self.problem and (self.lacking() or not self.readings):
                if (left := deadline - time.monotonic()) <= 0:
                    break
                self.woken.wait(min(left, again_in or left))
                again_in = self._poll()
        except Exception as error:  # as in the daemon, one sensor's failure is its own
            self.problem = f"{type(error).__name__}: {error}"

    def _poll(self) -> float | None:
        self.woken.clear()
        report = self.sensor.poll()
        self.problem = report.problem
        for gone in report.gone:
            self.readings.pop(gone, None)
        self.readings |= {(each.name, each.key): each for each in report.readings}
        return report.again_in


class SensorTrial:
    """Opens the sensors at once, so that they are subscribed when the broker connects."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._looks = {name: _Look(sensor) for name, sensor in parts.sensors.items()}
        parts.sensors.subscribe(lambda name: self._looks[name].woken.set())
        for sensor in parts.sensors.values():
            sensor.open()

    def close(self) -> None:
        for look in self._looks.values():
            if not look.thread.is_alive():
                look.sensor.close()

    def checks(self, wait: float, progress: Callable[[str], None]) -> Iterator[Check]:
        began = time.monotonic()
        for look in self._looks.values():
            look.start(wait)
        for name, look in self._looks.items():
            listens = _listens(look.sensor)
            progress(f"waiting up to {wait:g}s for a message for {name}" if listens else f"reading {name}")
            patience = POLL_WITHIN + (wait if listens else look.sensor.timeout)
            look.thread.join(began + patience - time.monotonic())
            yield _verdict(f"sensor.{name}", look)


def _verdict(part: str, look: _Look) -> Check:
    sensor, readings = look.sensor, look.readings.values()
    if look.thread.is_alive():
        return Check(part, "fail", "it hangs", "look for a dead mount or a stuck program")
    if look.problem:
        remedy = "mend the broker first" if sensor.needs_broker else f"put that right, or correct [{part}]"
        return explained(part, "fail", look.problem, remedy)
    if look.last_lines:
        return Check(part, "ok", f"its last line: {look.last_lines[0]}")
    if sensor.reads_lines:
        remedy = "; ".join(filter(None, [f"if it should have one, correct [{part}]", sensor.if_silent]))
        return Check(part, "warn", "it shows no line yet", remedy)
    if sensor.finds_faults:
        subjects = {each.subject for each in readings} - {""}
        faults = [each.title or each.detail for each in readings if each.value]
        said = f"sees {plural(len(subjects), 'subject')}" if subjects else "can be read"
        return Check(part, "ok", said, details=faults[:MOST_SHOWN])
    known = [each for each in readings if each.value is not None]
    known.sort(key=lambda each: each.name not in sensor.context.wanted)
    lines = [_spell(each) for each in known[:MOST_SHOWN]]
    lines += [f"and {len(known) - MOST_SHOWN} more"] * (len(known) > MOST_SHOWN)
    lacking = [each for each in look.lacking() if not each.warming]
    by_cause = {each.detail: each for each in lacking[:3]}
    causes = "; ".join(f"{label(each.name, each.key)} is unknown: {why}" for why, each in by_cause.items())
    if sensor.needs_broker and (lacking or not readings):
        remedy = f"many devices report only every few minutes: try --wait 330, or correct [{part}]"
        return Check(part, "warn", causes or "no message yet", remedy, lines)
    if lacking:
        return Check(part, "fail", causes, f"correct [{part}], or the rule that watches it", lines)
    for each in known:
        if each.name == sensor.context.name and each.value is False and not sensor.needs_broker:
            remedy = f"start what it checks, or correct [{part}]"
            return Check(part, "warn", f"it reads false: {each.detail}", remedy)
    return Check(part, "ok", lines[0] if lines else "no reading yet", details=lines[1:])


def _spell(reading: Reading) -> str:
    value = "known, and private" if reading.private else show(reading.value, reading.unit)
    return f"{label(reading.name, reading.key)} is {value}"


def would_match(parts: Parts, name: str, log: Path | None) -> list[Finding]:
    """The commonest first. Raises Wrong."""
    rules = parts.config.file.rule
    must_exist("--rule", name, "rule on a log", [each for each, rule in rules.items() if rule.is_for_lines])
    sensor = parts.sensors.watched_by(rules[name])
    try:
        settings = LogSettings(path=log or sensor.log_files(), encoding=sensor.encoding)
    except ValueError as error:
        raise Wrong("--log", f"{name} {error}") from None
    watches = tuple(watch for watch in sensor.context.watches if watch.rule == name)
    scanner = LogSensor(settings, replace(sensor.context, watches=watches, cursor=None))
    try:
        # Or "no match" would be the answer for a file that was never read.
        scanner.open()
        if problem := scanner.poll().problem:
            raise Wrong("--log" if log else f"sensor.{sensor.context.name}", problem)
        return sorted(scanner.scan_existing(MOST_SCANNED), key=lambda finding: -finding.count)
    finally:
        scanner.close()
