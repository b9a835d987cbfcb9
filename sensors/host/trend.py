"""When a disk will be full, if it goes on as in the last hour."""

from collections import deque

from machine.space import amount

TREND_MINUTES, FEWEST_MINUTES = 60, 5
PAUSE_MINUTES = 10  # without growth, after which a trend is over
NEVER = 365 * 24.0  # hours; a number, so that a rule on it can clear


class Trend:
    def __init__(self) -> None:
        self._history: deque[tuple[float, int]] = deque(maxlen=TREND_MINUTES)  # time and free bytes
        self._per_hour = 0.0

    def hours_left(self, now: float, free: int) -> tuple[float | None, str]:
        history = self._history
        if not history or now - history[-1][0] >= 60:
            history.append((now, free))
        if not free:
            return 0.0, "it is full"
        if len(history) <= FEWEST_MINUTES:
            return None, f"a trend takes {FEWEST_MINUTES} minutes"
        middle, present = history[len(history) // 2], (now, free)
        # The slower half counts, so that one large copy is no trend.
        halves = min(_rate(history[0], middle), _rate(middle, present))
        # It is believed to speed up only while the writing goes on, but it outlasts a writer's pauses.
        believed = max(self._per_hour, _rate(history[-2], present))
        lately = _rate(history[max(0, len(history) - 1 - PAUSE_MINUTES)], present)
        self._per_hour = per_hour = max(0, min(halves, believed, 2 * lately))
        if not per_hour:
            return NEVER, "not filling"
        return min(round(free / per_hour, 1), NEVER), f"filling by {amount(per_hour)} an hour"


def _rate(earlier: tuple[float, int], later: tuple[float, int]) -> float:
    return 3600 * (earlier[1] - later[1]) / (later[0] - earlier[0])
