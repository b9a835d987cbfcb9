"""Notes when each guarded thing changes its state. Time in which Guardian did not look is unknown."""

import math

from guardian.config.tables import Config
from guardian.core.pulse import Pulse
from guardian.outputs import outline
from guardian.outputs.guarded import Guarded, State, survey
from state import spells
from state.history import DAY
from state.spells import Spell, Turn

READINGS_A_SECOND = 200  # so that many devices are gone through less often


class Uptime:
    def __init__(self, config: Config, pulse: Pulse) -> None:
        self._pulse, self._book, self._snapshot = pulse, pulse.book, pulse.snapshot
        self._outline = outline.of(config, {})
        self._retention = config.file.retention.total_seconds()
        self._states: dict[str, State] = {}  # of all that is not unknown
        self._turns: list[Turn] = []
        self._flushed: list[Turn] = []  # they may still wait for their commit
        self._looked_at = self._due_at = self._prune_at = self._book.now
        spells.resume(self._book.batch)

    def attend(self) -> float:
        book, snapshot = self._book, self._pulse.snapshot
        self._looked_at = book.now
        if snapshot is not self._snapshot and book.now >= self._due_at:
            self._snapshot, self._due_at = snapshot, book.now + len(snapshot.readings) / READINGS_A_SECOND
            found = survey(snapshot, book.incidents(), self._outline, book.now, is_running=True)
            self._turn({name: each.state for name, each in found.items() if _is_seen(each)}, book.now)
        return math.inf

    def lose_sight(self) -> None:
        """Guardian has not run since its last pass, as when the machine slept."""
        self._turn({}, self._looked_at)

    def _turn(self, states: dict[str, State], at: float) -> None:
        before, self._states = self._states, states
        if states != before:
            self._turns += [(name, at, state) for name, state in states.items() - before.items()]
            self._turns += [(name, at, State.UNKNOWN) for name in before.keys() - states.keys()]

    def flush(self) -> None:
        book = self._book
        self._flushed, self._turns = self._turns, []
        spells.write(book.batch, self._flushed, book.now)
        if book.now >= self._prune_at:
            self._prune_at = book.now + DAY
            spells.prune(book.batch, book.now - self._retention)

    def spells_of(self, name: str, since: float) -> list[Spell]:
        """From any thread. They end at the loop's last pass."""
        newest = list(self._turns)  # first, as a flush may come between
        return spells.read(self._book.store, name, since, self._looked_at, self._flushed + newest)


def _is_seen(guarded: Guarded) -> bool:
    if guarded.state == State.UNWATCHED and guarded.readings:
        return any(each.value is not None for each in guarded.readings)
    return guarded.state != State.UNKNOWN
