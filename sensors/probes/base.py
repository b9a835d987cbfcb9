"""What the probes have in common."""

import socket
import threading
import time
from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta
from typing import ClassVar, TypeVar

from sensors.base import Context, Reading, Report, Sensor, SensorSettings, Value
from sensors.values import Unreadable, freshness, holds_position, names_position, read_value

T = TypeVar("T")
Results = dict[str, tuple[Value | None, str]]  # by the name's ending: the value, and its detail


class ProbeSettings(SensorSettings, kw_only=True, frozen=True):
    every: timedelta | None = None
    timeout: timedelta = timedelta(seconds=10)

    def __post_init__(self) -> None:
        for key, duration in (("every", self.every), ("timeout", self.timeout)):
            if duration is not None and duration <= timedelta(0):
                raise ValueError(f"{key}: must be longer than 0s")


class Probe(Sensor):
    endings: ClassVar[dict[str, str]]  # of the reading names, each with its unit; "" is the main reading

    def __init__(self, settings: ProbeSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.interval = settings.every.total_seconds() if settings.every else context.tick
        self.timeout = settings.timeout.total_seconds()
        self.units = dict(self.endings)
        self.field: str | None = None
        self._fresh_for = freshness(self.interval) + self.timeout

    @abstractmethod
    def check(self) -> Results:
        """Readings that it leaves out are unknown, for the reason in the main one's detail."""

    def names(self) -> list[str]:
        return [self.context.name + ending for ending in self.endings]

    def value_in(self, data: bytes) -> tuple[Value | None, str]:
        try:
            return read_value(data, self.field, self.context.mask), ""
        except Unreadable as error:
            return None, f"the answer gives no value: {error}"

    @property
    def reads_position(self) -> bool:
        return names_position(self.context.name, self.field or "")

    @property
    def reads_private(self) -> bool:
        """Rules may test the value, and nothing shows it."""
        return self.reads_position or self.context.is_secret(self.field or self.context.name)

    def poll(self) -> Report:
        at = self.context.now()  # the start, so that a check that began before a fix does not judge it
        results = self.check()
        readings = []
        for ending, unit in self.units.items():
            value, detail = results.get(ending, (None, results[""][1]))
            private = ending == ".value" and (self.reads_private or holds_position(value))
            name = self.context.name + ending
            readings.append(Reading(name, value, at, self._fresh_for, "", unit, detail, private=private))
        return Report(readings)


class NetworkProbe(Probe):
    """A socket's timeout covers one read and no name look-up, so the work runs in a thread."""

    link: socket.socket | None = None  # set by the work, to be cut at the deadline
    _worker: threading.Thread | None = None

    def timed(self, work: Callable[[], T]) -> tuple[T, float]:
        """The result and its milliseconds. Raises what `work` raises, or TimeoutError."""
        result: Future[tuple[T, float]] = Future()

        def run() -> None:
            began = time.perf_counter()
            try:
                result.set_result((work(), round((time.perf_counter() - began) * 1000, 2)))
            except Exception as error:
                result.set_exception(error)

        deadline = time.monotonic() + self.timeout
        if self._worker:
            self._worker.join(self.timeout)  # never more than one, however long the resolver hangs
        if not (self._worker and self._worker.is_alive()):
            self._worker = threading.Thread(target=run, name=f"probe-{self.context.name}", daemon=True)
            self._worker.start()
        try:
            return result.result(deadline - time.monotonic())
        except TimeoutError:
            if self.link:
                with suppress(OSError):
                    self.link.shutdown(socket.SHUT_RDWR)
            raise TimeoutError(f"no answer within {self.timeout:g} s") from None
