from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from state.clock import Clock
from state.store import Store


class StillClock(Clock):
    """It moves only when told to."""

    zone = ZoneInfo("Europe/Berlin")

    def __init__(self):
        self.up, self.boots = 1000.0, 0
        self.set("2027-03-01 12:00")

    def wall(self):
        return self.date

    def uptime(self):
        return self.up

    def boot(self):
        return str(self.boots)

    def set(self, date):
        self.date = datetime.fromisoformat(date).replace(tzinfo=self.zone).timestamp()

    def run(self, hours):
        self.up += hours * 3600
        self.date += hours * 3600

    def reboot(self, date):
        self.up, self.boots = 10.0, self.boots + 1
        self.set(date)


@pytest.fixture
def clock():
    return StillClock()


@pytest.fixture
def open_store(tmp_path, clock):
    """Each call stands for another process."""
    opened = []
    yield lambda: opened.append(Store(tmp_path / "var", clock)) or opened[-1]
    for store in opened:
        store.close()


@pytest.fixture
def store(open_store):
    return open_store()
