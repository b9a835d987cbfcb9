import threading

from sensors.base import Context
from tests.waiting import until


class Rig:
    """An open sensor, a clock that tests move, and the readings as the daemon would hold them."""

    def __init__(self, kind, name, broker=None, wanted=(), **settings):
        self.time = 1000.0
        self.woken = threading.Event()
        self.readings = {}
        context = Context(name, lambda: self.time, self.woken.set, wanted=frozenset(wanted), broker=broker)
        self.sensor = kind(kind.Settings(**settings), context)
        self.sensor.open()
        assert broker is None or broker.wait_ready(10)
        self.poll()

    def poll(self, after=0):
        self.time += after
        self.woken.clear()
        self.report = self.sensor.poll()
        self.readings.update({(reading.name, reading.key): reading for reading in self.report.readings})
        for name in self.report.gone:
            del self.readings[name]
        return self

    def get(self, ending="", key=""):
        return self.readings.get((self.sensor.context.name + ending, key))

    def wait(self, condition):
        """Polls only when woken, so a missing wake fails the test."""

        def holds():
            if self.woken.is_set():
                self.poll()
            return condition()

        until(holds, timeout=10, what=lambda: self.readings)

    def expect(self, value, ending="", key="", detail=""):
        self.wait(
            lambda: (found := self.get(ending, key)) and found.value == value and detail in found.detail
        )
        assert type(self.get(ending, key).value) is type(value)
        return self.get(ending, key)
