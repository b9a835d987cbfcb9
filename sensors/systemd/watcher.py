"""Follows one manager's signals on a thread, and reads each unit that they say has changed."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from machine import units
from machine.bus import Bus, Declined, Manager, Signal, plain
from machine.units import Unit

KINDS = "service", "timer", "socket", "path"
MAX_UNITS = 10_000  # for each manager
RETRY = 2.0  # seconds between tries to connect


class Step(NamedTuple):
    """A unit's state at one signal. It may have moved on by the time that it is read."""

    at: float  # by time.monotonic
    active: str
    sub: str
    job: int  # 0 for none
    result: str


class JobEnd(NamedTuple):
    job: int
    result: str  # "done", "failed", "dependency", "canceled", ...


class Update(NamedTuple):
    unit: Unit
    history: list[Step | JobEnd]  # since its last update
    is_first: bool  # on this connection, so signals may have been missed


class Watcher:
    def __init__(
        self,
        manager: Manager,
        is_wanted: Callable[[str], bool],
        known: Iterable[str],
        deliver: Callable[[Update], None],
        wake: Callable[[], None],
    ) -> None:
        """The units in `known` are read even if systemd has unloaded them."""
        self.manager = manager
        self.has_tried = threading.Event()  # it has read every unit once, or failed to
        self.failure: OSError | None = None
        self.failing_since = 0.0
        self.has_seen = False
        self._is_wanted, self._deliver, self._wake = is_wanted, deliver, wake
        self._known = set(known)
        self._stopping = threading.Event()
        self._bus: Bus | None = None
        self._states: dict[str, tuple[str, str, int]] = {}  # as last heard, with the job
        self._results: dict[str, str] = {}
        self._history: dict[str, list[Step | JobEnd]] = defaultdict(list)
        self._read: set[str] = set()
        self._changed: dict[str, None] = {}
        self._to_refresh: dict[str, None] = {}  # these wait for the changed ones
        threading.Thread(target=self._run, name="systemd", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        if bus := self._bus:
            bus.hang_up()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                with Bus(self.manager, signals=True) as self._bus:
                    self._follow(self._bus)
            except Exception as error:  # a user's may say anything
                if not self.failure:
                    self.failing_since = time.monotonic()
                    self._wake()
                self.failure = error if isinstance(error, OSError) else OSError("its signals make no sense")
            self.has_tried.set()
            self._stopping.wait(RETRY if time.monotonic() - self.failing_since < 60 else 15 * RETRY)

    def _follow(self, bus: Bus) -> None:
        for held in self._read, self._history, self._states, self._changed, self._to_refresh:
            held.clear()
        self._refresh_all(bus)
        while not self._stopping.is_set():
            waiting = self._changed or self._to_refresh
            if max(len(waiting), len(self._known)) > MAX_UNITS:
                raise OSError(f"it has more than {MAX_UNITS:,} units")
            if not waiting and (self.failure or not self.has_tried.is_set()):
                self.failure, self.has_seen = None, True
                self.has_tried.set()
                self._wake()
            if waiting:
                self._update(bus, next(iter(waiting)))
            elif signal := bus.signal(None):
                self._hear(bus, signal)

    def _refresh_all(self, bus: Bus) -> None:
        self._to_refresh |= dict.fromkeys(self._known)
        for name, (active, _) in units.listed(bus, KINDS).items():
            if self._is_wanted(name) and (active == "failed" or name.endswith((".service", ".timer"))):
                self._to_refresh[name] = None

    def _update(self, bus: Bus, name: str) -> None:
        unit = None
        with suppress(Declined):  # such as a template's name
            unit = units.read(bus, name)
        for signal in bus.earlier_signals():
            self._hear(bus, signal)
        self._changed.pop(name, None)
        self._to_refresh.pop(name, None)
        history = self._history.pop(name, [])
        if unit is None:
            return
        self._deliver(Update(unit, history, unit.name not in self._read))
        if is_spent(unit):
            self._forget(name)
            return
        self._read.add(unit.name)
        self._known.add(unit.name)
        self._states.setdefault(unit.name, (unit.active_state, unit.sub_state, 0))
        if unit.schedule:  # a timer is judged by its job too
            self._to_refresh |= dict.fromkeys(set(unit.triggers) - self._known)
            self._known.update(unit.triggers)

    def _forget(self, name: str) -> None:
        self._known.discard(name)
        self._read.discard(name)
        self._states.pop(name, None)
        self._results.pop(name, None)

    def _hear(self, bus: Bus, signal: Signal) -> None:
        if signal.name == "PropertiesChanged" and self._follows(name := units.name_at(signal.path)):
            self._hear_change(name, plain(signal.body[1]))
        elif signal.name == "JobRemoved" and self._follows(name := signal.body[2]):
            self._history[name].append(JobEnd(signal.body[0], signal.body[3]))
            self._changed[name] = None
        elif signal.name == "Reloading" and not signal.body[0]:
            self._refresh_all(bus)
        elif signal.name == "UnitRemoved" and (name := signal.body[0]) not in self._known:
            self._forget(name)

    def _follows(self, name: str) -> bool:
        return name in self._known or (name.endswith(KINDS) and self._is_wanted(name))

    def _hear_change(self, name: str, has: dict[str, Any]) -> None:
        """A change comes as two signals: that of the unit's type with the result, and then the state."""
        if "ActiveState" not in has:
            self._results[name] = has.get("Result", "success")
            if name.endswith(".timer") and name in self._read:
                self._changed[name] = None  # its next run may have moved
            return
        state = str(has["ActiveState"]), str(has["SubState"]), has.get("Job", (0,))[0]
        # Reading a unit that is not loaded makes systemd announce it, which must not lead to another read.
        if state != self._states.get(name, ("inactive", "dead", 0)):
            self._states[name] = state
            self._history[name].append(Step(time.monotonic(), *state, self._results.get(name, "success")))
            self._changed[name] = None


def is_spent(unit: Unit) -> bool:
    """It was removed, or is an instance of a template that nothing will start again."""
    is_loose = "@" in unit.name and not (unit.wanted_by or unit.required_by or unit.triggered_by)
    return (
        unit.active_state == "inactive" and not unit.has_job and (is_loose or unit.load_state == "not-found")
    )
