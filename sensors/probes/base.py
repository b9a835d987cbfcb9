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

from plumbing.fields import pick
from sensors.base import Context, Reading, Report, Sensor, SensorSettings, Value
from sensors.keyed import is_keyed, read_values
from sensors.values import Unreadable, decode, freshness, holds_position, names_position, read_value

T = TypeVar("T")
Results = dict[str, tuple[Value | None, str]]  # by the name's ending: the value, and its detail
KEYED = ".value/"  # followed by its key, for each of several values; alone, it says that they were read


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
        self.key_field: tuple[str, ...] = ()
        self._keys: list[str] = []  # of the values at the last poll
        self._fresh_for = freshness(self.interval) + self.timeout

    @abstractmethod
    def check(self) -> Results:
        """Readings that it leaves out are unknown, for the reason in the main one's detail."""

    def names(self) -> list[str]:
        return [self.context.name + ending for ending in self.endings]

    def values_in(self, data: bytes) -> Results:
        mask = self.context.mask
        try:
            if not is_keyed(self.field, self.key_field):
                return {".value": (read_value(data, self.field, mask), "")}
            if _is_empty(data, self.field or ""):
                return {KEYED: (None, "")}
            found = read_values(data, self.field or "", self.key_field, mask)
        except Unreadable as error:
            return {".value": (None, f"the answer gives no value: {error}")}
        return {KEYED: (None, "")} | {
            KEYED + key: (None, str(each)) if isinstance(each, Unreadable) else (each, "")
            for key, each in found.items()
            if key
        }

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
        report, before = Report(), self._keys
        if KEYED in results:
            self._keys = [
                each.removeprefix(KEYED) for each in results if each.startswith(KEYED) and each != KEYED
            ]
        else:
            self._keys = before or [""]  # those that are known stay, as unknown
        report.gone = [(f"{self.context.name}.value", key) for key in set(before) - set(self._keys)]
        for ending, unit in self.units.items():
            for key in self._keys if ending == ".value" else [""]:
                otherwise = results.get(ending, (None, results[""][1]))
                value, detail = results.get(KEYED + key, otherwise) if key else otherwise
                private = ending == ".value" and self._is_private(key, value)
                name = self.context.name + ending
                report.readings.append(
                    Reading(name, value, at, self._fresh_for, key, unit, detail, private=private)
                )
        return report

    def _is_private(self, key: str, value: Value | None) -> bool:
        by_key = bool(key) and (self.context.is_secret(key) or names_position(self.context.name, key))
        return self.reads_private or by_key or holds_position(value)


def _is_empty(data: bytes, field: str) -> bool:
    """Whether the list or table that the first * ranges over is there, with nothing in it."""
    above = field.partition("*")[0].rpartition(".")[0]
    with suppress(KeyError):
        document = decode(data, must_be_json=True)
        return "*" in field and (pick(document, above) if above else document) in ([], {})
    return False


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
