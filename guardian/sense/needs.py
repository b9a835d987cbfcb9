"""What the rules need of each reading, and which of them find no reading at all."""

from typing import NamedTuple

from guardian.config.tables import Condition, Config
from guardian.sense.rules import Board, is_for
from guardian.sense.scope import Scope
from sensors.base import Reading


class Need(NamedTuple):
    condition: Condition  # in place of all that want the same kind of value, whatever their thresholds
    is_built_in: bool


class Needs:
    def __init__(self, config: Config, scope: Scope, board: Board) -> None:
        self._scope, self._board, self._changed = scope, board, board.follow()
        self._all: dict[str, dict[Need, None]] = {}  # by reading
        # The owner's come first, since a reading that the host lacks is trouble only for those.
        for name, rule in sorted(config.file.rule.items(), key=lambda each: each[0] in scope.built_in):
            for each in (*[rule] * (not rule.is_for_lines), *rule.when):
                self._all.setdefault(each.watch, {})[Need(_alike(each), name in scope.built_in)] = None
        self._of_key: dict[tuple[str, str], tuple[Need, ...]] = {}
        self._matches = {need: 0 for needs in self._all.values() for need in needs}  # how many readings
        self._unmet = {need: None for need in self._matches if not need.is_built_in}

    def of(self, reading: Reading) -> tuple[Need, ...]:
        self._catch_up()
        needs = self._of_key.get((reading.name, reading.key), ())
        if needs and needs[-1].is_built_in and self._scope.is_left_alone(reading) is not False:
            return tuple(need for need in needs if not need.is_built_in)
        return needs

    def unmet(self) -> list[Condition]:
        """Of hand-written rules."""
        self._catch_up()
        return [need.condition for need in self._unmet]

    def _catch_up(self) -> None:
        for name, key in self._changed:
            if (reading := self._board.get(name, key)) is None:
                self._count(self._of_key.pop((name, key), ()), -1)
            elif (name, key) not in self._of_key:
                needs = tuple(need for need in self._all.get(name, ()) if is_for(need.condition, reading))
                self._of_key[name, key] = needs
                self._count(needs, 1)
        self._changed.clear()

    def _count(self, needs: tuple[Need, ...], step: int) -> None:
        for need in needs:
            self._matches[need] += step
            if self._matches[need] or need.is_built_in:
                self._unmet.pop(need, None)
            else:
                self._unmet[need] = None


def _alike(condition: Condition) -> Condition:
    if {"above", "below", "unusual"} & {*condition.tests}:
        return Condition(watch=condition.watch, key=condition.key, above=0)
    if {"contains", "not_contains"} & {*condition.tests}:
        return Condition(watch=condition.watch, key=condition.key, contains="")
    return Condition(
        watch=condition.watch, key=condition.key, equals=condition.equals, not_equals=condition.not_equals
    )
