"""When each of many things is next due, so that nothing has to look through them all."""

import heapq
import math
from typing import Generic, TypeVar

K = TypeVar("K", str, tuple[str, str])


class Deadlines(Generic[K]):
    """Putting a deadline off, which every fresh reading does, costs no heap operation."""

    def __init__(self) -> None:
        self._due: dict[K, float] = {}
        self._queued: dict[K, float] = {}  # the time of each one's entry in the heap; it may be too early
        self._heap: list[tuple[float, K]] = []

    def set(self, key: K, at: float) -> None:
        """math.inf is never."""
        if at == math.inf:
            self._due.pop(key, None)
            return
        self._due[key] = at
        if at < self._queued.get(key, math.inf):
            self._queued[key] = at
            heapq.heappush(self._heap, (at, key))

    @property
    def earliest(self) -> float:
        """Nothing is due before this."""
        return self._heap[0][0] if self._heap else math.inf

    def take_due(self, now: float) -> list[K]:
        found: list[K] = []
        while self.earliest <= now:
            at, key = heapq.heappop(self._heap)
            if self._queued.get(key) != at:
                continue
            del self._queued[key]
            if (due := self._due.pop(key, math.inf)) <= now:
                found.append(key)
            else:
                self.set(key, due)
        return found
