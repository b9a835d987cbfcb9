"""Which other Guardians have gone silent. The fleet's watch decides that, and says it here."""

import math
import threading
from typing import Any

from sensors.base import Context, Reading, Report, Sensor


class FleetSensor(Sensor):
    finds_faults = needs_broker = True

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.interval = None
        self._lock = threading.Lock()
        self._said: dict[str, str] = {}
        self._problem = ""
        self._reported: dict[str, str] = {}

    def say(self, faults: dict[str, str], problem: str = "") -> None:
        """By host: a sentence if it is silent, and nothing if it is heard."""
        with self._lock:
            is_news = (faults, problem) != (self._said, self._problem)
            self._said, self._problem = faults, problem
        if is_news:
            self.context.wake()

    def poll(self) -> Report:
        name, now = self.context.name, self.context.now()
        with self._lock:
            said, before, self._reported = self._said, self._reported, self._said
        readings = [
            Reading(name, bool(fault), now, math.inf, host, title=fault, state="silent" if fault else "heard")
            for host, fault in said.items()
            if fault != before.get(host)
        ]
        gone = [(name, host) for host in before.keys() - said.keys()]
        return Report(readings, gone, problem=self._problem)
