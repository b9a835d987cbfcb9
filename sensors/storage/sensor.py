"""Disks and pools. It reports only what has changed."""

import math
from collections.abc import Iterator
from datetime import timedelta

import msgspec
from msgspec.structs import replace

from plumbing.needs import Access, Needs
from sensors.base import Context, Reading, Report, Sensor, SensorSettings
from sensors.storage import Health, pools
from sensors.storage.smart import Record, Smart

LOOK_EVERY = 60.0
LEVELS = {"disk": ("temperature_margin", "C"), "pool": ("pool_used", "%")}


class StorageSettings(SensorSettings, kw_only=True, frozen=True):
    smart_every: timedelta = timedelta(minutes=30)

    def needs(self) -> Needs:
        return Needs(access=Access.GUARD_HOST)


class StorageSensor(Sensor):
    Settings = StorageSettings
    finds_faults = True

    def __init__(self, settings: StorageSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.interval = max(LOOK_EVERY, context.tick)
        self._saved = context.cursor or {}
        self._records = msgspec.convert(self._saved, dict[str, Record])
        self._smart, self._zfs = Smart(self._records, settings.smart_every.total_seconds()), pools.Zfs()
        self._reported: dict[tuple[str, str], Reading] = {}  # each with no time
        self._known: set[str] = set()  # the subjects that have told their health
        self._is_rechecking = False

    def names(self) -> list[str]:
        return [
            f"{self.context.name}.{name}" for kind, (level, _) in LEVELS.items() for name in (kind, level)
        ]

    def recheck(self) -> None:
        self._zfs.distrust()
        self._is_rechecking = True

    def poll(self) -> Report:
        now, wants_all, self._is_rechecking = self.context.now(), self._is_rechecking, False
        (disks, unseen), (zfs, more) = self._smart.look(now), self._zfs.look(now)
        readings = [
            *self._readings("disk", disks),
            *self._readings("pool", [*pools.arrays(), *pools.btrfs(), *zfs]),
        ]
        before, self._reported = self._reported, {(each.name, each.key): each for each in readings}
        news = [each for each in readings if wants_all or each != before.get((each.name, each.key))]
        report = Report([replace(each, at=now) for each in news], list(before.keys() - self._reported.keys()))
        report.unseen = unseen + more
        if (records := msgspec.to_builtins(self._records)) != self._saved:
            self._saved = report.cursor = records
        return report

    def _readings(self, kind: str, found: list[Health]) -> Iterator[Reading]:
        sensor, (level, unit) = self.context.name, LEVELS[kind]
        for each in found:
            it, is_faulty = f"The {kind} {each.name}", None if each.faults is None else bool(each.faults)
            detail = "; ".join(
                filter(None, [*(f"it {fault}" for fault in (each.faults or ())[1:]), each.detail])
            )
            health = Reading(f"{sensor}.{kind}", is_faulty, 0, math.inf, each.name, detail=detail)
            health = replace(health, subject=f"{kind}:{each.name}", state=each.state)
            if is_faulty is not None:
                self._known.add(health.subject)
            elif health.subject not in self._known:  # it sleeps or has no SMART, so no sight was lost
                health = replace(health, warming=True)
            yield replace(health, title=f"{it} {each.faults[0]}") if each.faults else health
            if each.level is not None:
                title = f"{it} {each.level_text}"
                yield replace(health, name=f"{sensor}.{level}", value=each.level, unit=unit, title=title)
