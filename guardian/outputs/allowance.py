"""So many things within so long."""

from collections import deque


class Allowance:
    def __init__(self, most: int, within: float) -> None:
        self._within = within
        self._taken_at: deque[float] = deque(maxlen=most)

    def take(self, now: float) -> bool:
        """Whether there was room for one more."""
        if len(self._taken_at) == self._taken_at.maxlen and now < self._taken_at[0] + self._within:
            return False
        self._taken_at.append(now)
        return True
