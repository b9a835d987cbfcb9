"""This machine. What rules watch is measured at each tick, and the rest once a minute."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path

import msgspec
import psutil

from plumbing.needs import Access, Needs
from plumbing.tools import Lookup, schema
from sensors.base import Context, Reading, Report, Sensor, SensorSettings
from sensors.host import Kept, Sample, system
from sensors.host.clock import clock
from sensors.host.disks import Disks
from sensors.host.gpus import gpus
from sensors.host.guarded import GuardedMounts
from sensors.host.heat import temperatures
from sensors.host.mounts import Mounts
from sensors.host.oom import OomKills
from sensors.host.processes import Processes
from sensors.values import freshness
from state.clock import Clock

UNWATCHED_EVERY = 60.0
FIRST_WINDOW = 0.2  # a rate needs two samples
GPU_UNITS = {"gpu_load": "%", "gpu_memory": "%", "gpu_temperature": "C", "gpu_power": "W"}
DISK_UNITS = {"disk": "%", "disk_full_in": "h", "inodes": "%", "mount": ""}
# Many a sound host lacks these, and the built-in rules must be quiet there.
OPTIONAL = {*DISK_UNITS, "pressure", "oom_kills", "temperature_margin", "clock_synced"}


class HostSettings(SensorSettings, kw_only=True, frozen=True):
    mounts: tuple[Path, ...] = ()
    processes: tuple[str, ...] = ()
    every: timedelta = timedelta()  # for all but the disks, if not at each tick

    def needs(self) -> Needs:
        if_watched = dict.fromkeys(GPU_UNITS, Access.GPU) | {"clock_synced": Access.GUARD_HOST}
        return Needs(access=Access.SEE_PROCESSES, access_if_watched=if_watched)


@dataclass
class Gauge:
    measure: Callable[[], list[Sample]]
    units: dict[str, str]  # by reading name
    absent: str  # why there is no sample
    every: float = 0.0  # at the most often
    is_rate: bool = False
    due: float = -math.inf
    reported: dict[tuple[str, str], Sample] = field(default_factory=dict)  # by name and key


class HostSensor(Sensor):
    Settings = HostSettings

    def __init__(self, settings: HostSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._processes = Processes(settings.processes, context.now)
        self._saved = context.cursor or {}
        self._kept = kept = msgspec.convert(self._saved, Kept)
        self._guards = self._full("mount") in context.wanted  # as under [discover]
        guarded = GuardedMounts(kept) if self._guards else None
        self._disks = Disks(Mounts(settings.mounts, kept), guarded, context.now)
        heat = {"temperature": "C", "temperature_margin": "C"}
        network = {"network_in": "Mbit/s", "network_out": "Mbit/s"}
        process = {"process": "", "process_cpu": "%", "process_memory": "MiB"}
        self._gauges = [
            Gauge(system.Cpu(), {"cpu": "%"}, "not measured yet", is_rate=True),
            Gauge(system.load, {"load": "", "load_per_cpu": ""}, "the load is not known"),
            Gauge(system.memory, {"memory": "%"}, "the memory is not known"),
            Gauge(system.swap, {"swap": "%"}, "this machine has no swap"),
            Gauge(system.pressure, {"pressure": "%"}, "the pressure is not known"),
            Gauge(OomKills(kept, context.now), {"oom_kills": ""}, "this kernel does not count them"),
            Gauge(system.container, {"in_container": ""}, "", every=UNWATCHED_EVERY),
            Gauge(clock, {"clock_synced": ""}, "nothing here can set the clock", every=UNWATCHED_EVERY),
            Gauge(self._disks, DISK_UNITS, "no disk tells this"),
            Gauge(system.Network(context.now), network, "no network interface is in use", is_rate=True),
            Gauge(partial(temperatures, self._guards), heat, "this machine shows no temperature sensor"),
            Gauge(system.battery, {"battery": "%", "on_battery": ""}, "this machine shows no battery"),
            Gauge(self._processes, process, "`processes` names none", is_rate=True),
            Gauge(gpus, GPU_UNITS, "nvidia-smi is not installed, or finds no GPU", every=15),
        ]
        for gauge in self._gauges:
            watched = any(self._full(name) in context.wanted for name in gauge.units)
            if gauge.measure is not self._disks:
                gauge.every = max(gauge.every, settings.every.total_seconds())
            gauge.every = max(context.tick, gauge.every if watched else UNWATCHED_EVERY)
        self._primed = self._is_rechecking = False

    def names(self) -> list[str]:
        return [self._full(name) for gauge in self._gauges for name in gauge.units]

    def tools(self) -> list[Lookup]:
        def busiest(_arguments: object) -> list[str]:
            assert self.context.children
            return list(self.context.children.call("sensors.host.busiest:busiest", {}, 20))

        return [Lookup("list_processes", "List the busiest processes.", schema(), busiest)]

    def recheck(self) -> None:
        self._processes.distrust()
        self._disks.distrust()
        self._is_rechecking = True
        for gauge in self._gauges:
            gauge.due = -math.inf

    def poll(self) -> Report:
        if not self._primed:
            self._prime()
        report, now = Report(), self.context.now()
        wants_all, self._is_rechecking = self._is_rechecking, False
        for gauge in self._gauges:
            if now >= gauge.due:
                self._read(gauge, now, wants_all, report)
        if report.readings and (kept := msgspec.to_builtins(self._kept)) != self._saved:
            self._saved = report.cursor = kept
        report.unseen = self._disks.unseen()
        return report

    def close(self) -> None:
        self._disks.close()

    def _prime(self) -> None:
        self._primed = True
        if self._kept.boot != (boot := Clock().boot()):
            self._kept.boot, self._kept.writable, self._kept.oom_count = boot, {}, None
        for gauge in self._gauges:
            if gauge.is_rate:
                with suppress(OSError, psutil.Error):
                    gauge.measure()
        time.sleep(FIRST_WINDOW)

    def _read(self, gauge: Gauge, now: float, wants_all: bool, report: Report) -> None:
        try:
            samples, cause = gauge.measure(), gauge.absent
        except (OSError, ValueError, psutil.Error) as error:
            samples, cause = [Sample(name, None, str(error), key) for name, key in gauge.reported], str(error)
        given = {sample.name for sample in samples}
        samples += [Sample(name, None, cause) for name in gauge.units if name not in given]
        if self._guards and cause == gauge.absent:
            samples = [
                each._replace(warming=True) if each.value is None and each.name in OPTIONAL else each
                for each in samples
            ]
        # What the machine lacks is not worth a look at each tick.
        every = gauge.every if given or gauge.is_rate else max(gauge.every, UNWATCHED_EVERY)
        gauge.due = now + every - self.context.tick
        before, gauge.reported = gauge.reported, {}
        for sample in samples:
            last = before.pop((sample.name, sample.key), None)
            if last and not wants_all and _says_the_same(last, sample, now):
                sample = last
            else:
                sample = sample._replace(at=now) if sample.at is None else sample
                report.readings.append(self._reading(sample, gauge.units[sample.name], every))
            gauge.reported[sample.name, sample.key] = sample
        report.gone += [(self._full(name), key) for name, key in before]

    def _reading(self, sample: Sample, unit: str, every: float) -> Reading:
        return Reading(
            self._full(sample.name),
            sample.value,
            sample.at or 0,
            freshness(max(every, sample.every)),
            sample.key,
            unit,
            sample.detail,
            warming=sample.warming,
            subject=sample.subject,
            state=sample.state,
            title=sample.title,
            depends_on=sample.depends_on,
            needs_key=sample.needs_key,
        )

    def _full(self, name: str) -> str:
        return f"{self.context.name}.{name}"


def _says_the_same(last: Sample, sample: Sample, now: float) -> bool:
    """A guarded mount is measured at each tick, but an idle host is spared the news that nothing changed."""
    is_recent = bool(sample.subject) and now - (last.at or 0) < sample.every
    return is_recent and (last.value, last.depends_on) == (sample.value, sample.depends_on)
