"""A span of the day that recurs, such as "21:00-06:00" or "sun 02:00-04:00"."""

import re
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CLOCK = r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)"
_TO = r"\s*(?:-|\u2013|to)\s*"


class Window(NamedTuple):
    days: frozenset[int]  # on which it begins; Monday is 0
    start: int  # minutes after midnight
    end: int

    def holds(self, local: datetime) -> bool:
        minute = local.hour * 60 + local.minute
        began_on = (local.weekday() - (minute < self.start)) % 7
        return began_on in self.days and (minute - self.start) % 1440 < (
            (self.end - self.start) % 1440 or 1440
        )


@lru_cache(256)
def window(text: str) -> Window:
    """Raises ValueError."""
    if not (found := re.fullmatch(f"([^0-9]*){_CLOCK}{_TO}{_CLOCK}", text.strip().lower())):
        raise ValueError('expected a span such as "21:00-06:00", "sun 02:00-04:00" or "mon-fri 08:00-17:00"')
    start, end = int(found[2]) * 60 + int(found[3]), int(found[4]) * 60 + int(found[5])
    if start == end:
        raise ValueError("starts when it ends; write 00:00-24:00 for a whole day")
    return Window(_days(found[1].strip()), start % 1440, end)


def _days(text: str) -> frozenset[int]:
    if text in ("", "day", "daily"):
        return frozenset(range(7))
    days: set[int] = set()
    for part in text.split(","):
        ends = [_day(word) for word in re.split(_TO, part.strip(), maxsplit=1)]
        days |= {(ends[0] + step) % 7 for step in range((ends[-1] - ends[0]) % 7 + 1)}
    return frozenset(days)


def _day(word: str) -> int:
    for number, name in enumerate(DAYS):
        if len(word) >= 3 and f"{name}s".startswith(word):
            return number
    raise ValueError(f'"{word}" is not a day; write mon, tue, wed, thu, fri, sat or sun')
