"""For a sensor that reports only what has changed."""

from collections.abc import Iterable

from msgspec.structs import replace

from sensors.base import Reading, Report


class News(dict[tuple[str, str], Reading]):
    """The readings as they stand, by name and key."""

    def report(self, readings: Iterable[Reading], with_faults: bool) -> Report:
        """It is given all of them. After a `recheck`, faults are news even if they have not changed."""
        standing = {(each.name, each.key): each for each in readings}
        report = Report(gone=[each for each in self if each not in standing])
        for name, reading in standing.items():
            is_same = name in self and replace(self[name], at=reading.at) == reading
            if not is_same or (with_faults and reading.value is True):
                report.readings.append(reading)
        self.clear()
        self.update(standing)
        return report
