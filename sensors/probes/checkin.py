"""Waits for a job to call its URL, and is true while the job is late or has said that it failed."""

import math
import os
import tempfile
import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import msgspec

from sensors.base import Context, Reading, Report, Sensor, SensorSettings

FOLDER = "checkins"  # in the state folder


class Call(msgspec.Struct, frozen=True):
    """The web server leaves the last one in a file, for the sensor to find."""

    date: float
    status: int  # the job's exit status


class Heard(msgspec.Struct, frozen=True):
    at: float  # by the sensor's clock
    date: float
    call: Call | None = None  # None until the first; the wait then began at the first start


def leave_call(state_dir: Path, name: str, status: int) -> None:
    with tempfile.NamedTemporaryFile(dir=state_dir / FOLDER, delete=False) as draft:
        try:
            os.write(draft.fileno(), msgspec.json.encode(Call(time.time(), status)))
            os.fsync(draft.fileno())
            Path(draft.name).replace(_call_file(state_dir, name))
        finally:
            Path(draft.name).unlink(missing_ok=True)


def _call_file(state_dir: Path, name: str) -> Path:
    return state_dir / FOLDER / f"{name}.json"


class CheckInSettings(SensorSettings, kw_only=True, frozen=True):
    every: timedelta | None = None
    cron: str = ""
    grace: timedelta | None = None

    def __post_init__(self) -> None:
        if (self.every is None) == (not self.cron):
            raise ValueError('every: say when the job runs, with either every = "24h" or cron = "0 3 * * *"')
        if self.every is not None and self.every <= timedelta(0):
            raise ValueError("every: must be longer than 0s")
        self.gap_after(time.time())

    def gap_after(self, date: float) -> float:
        """Seconds until the next run."""
        if self.every:
            return self.every.total_seconds()
        from cronsim import CronSim, CronSimError

        try:
            return next(CronSim(self.cron, datetime.fromtimestamp(date))).timestamp() - date
        except (CronSimError, StopIteration) as error:
            raise ValueError(
                f'cron: expected a line such as "0 3 * * *" ({error or "it never comes"})'
            ) from None

    def patience_after(self, date: float) -> float:
        gap = self.gap_after(date)
        usual = min(max(gap / 10, 60), 7200)
        return gap + (usual if self.grace is None else self.grace.total_seconds())


class CheckInSensor(Sensor):
    Settings = CheckInSettings
    settings: CheckInSettings
    finds_faults = True

    def __init__(self, settings: CheckInSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._heard = msgspec.convert(context.cursor, Heard | None)
        self._patience: float | None = None

    def names(self) -> list[str]:
        return [self.context.name, f"{self.context.name}.age"]

    def poll(self) -> Report:
        name, now, report = self.context.name, self.context.now(), Report()
        call = self._last_call()
        if self._heard is None or call not in (None, self._heard.call):
            self._heard, self._patience = Heard(now, call.date if call else time.time(), call), None
            report.cursor = msgspec.to_builtins(self._heard)
        heard, age = self._heard, now - self._heard.at
        self._patience = self._patience or self.settings.patience_after(heard.date)
        when = f"{datetime.fromtimestamp(heard.date):%Y-%m-%d %H:%M}"
        detail = f"it last called at {when}"
        if not heard.call:
            detail = f"it has not called since the wait began at {when}; `guardian web` shows its URL"
        title = f"The job {name} is late" if age > self._patience else ""
        if heard.call and heard.call.status:
            title = f"The job {name} has failed with status {heard.call.status}"
        report.readings = [
            Reading(name, bool(title), now, math.inf, detail=detail, title=title),
            Reading(f"{name}.age", round(age / 3600, 4), now, math.inf, unit="h", detail=detail),
        ]
        return report

    def _last_call(self) -> Call | None:
        with suppress(OSError, msgspec.DecodeError):
            path = _call_file(self.context.own_paths[0], self.context.name)  # the state folder comes first
            return msgspec.json.decode(path.read_bytes(), type=Call)
        return None
