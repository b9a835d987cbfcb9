"""Which readings the built-in rules leave alone: those that are ignored, or have a hand-written rule."""

from fnmatch import fnmatchcase

from guardian.config.tables import Config, Rule
from guardian.sense.feeds import Feeds
from guardian.sense.rules import Board, is_for
from sensors.base import Reading


class Scope:
    def __init__(self, config: Config, feeds: Feeds, board: Board) -> None:
        self._feeds, self._board, rules = feeds, board, config.file.rule
        self._ignored = config.file.discover.ignore if config.file.discover else ()
        self.built_in = {name for name in rules if f"rule.{name}" in config.built_in}
        # `unusual` sets no limit, so it must not take the place of one.
        own = [rule for name, rule in rules.items() if name not in self.built_in and not rule.unusual]
        self._rivals: dict[str, list[Rule]] = {
            watch: [rule for rule in own if self._covers(rule.watch, watch)]
            for watch in {rules[name].watch for name in self.built_in}
        }
        self._unheard = {feeds.of(rule.watch).name for rivals in self._rivals.values() for rule in rivals}

    def _covers(self, own: str, built_in: str) -> bool:
        """The plain reading of a systemd sensor has the faults of all its others."""
        mine, theirs = self._kind(own), self._kind(built_in)
        return mine == theirs or (mine == ("systemd", "") and theirs[0] == "systemd")

    def _kind(self, watch: str) -> tuple[str, str]:
        """What is read, whatever its sensor is called."""
        return self._feeds.of(watch).lane, watch.partition(".")[2]

    def is_left_alone(self, reading: Reading) -> bool | None:
        """None until a sensor of the owner's has said whether it reads the same thing."""
        if reading.subject and any(fnmatchcase(reading.subject, glob) for glob in self._ignored):
            return True
        rivals = [rule for rule in self._rivals.get(reading.name, ()) if is_for(rule, reading)]
        twins = (self._board.get(rule.watch, reading.key) for rule in rivals)
        if any(twin and twin.subject == reading.subject for twin in twins):
            return True
        return None if any(self._feeds.of(rule.watch).reported_at is None for rule in rivals) else False

    def came_or_went(self, name: str, key: str) -> None:
        """A reading of the owner's may take a subject from the built-in rules, or hand it back."""
        for watch, rivals in self._rivals.items():
            if watch != name and any(rule.watch == name for rule in rivals):
                self._board.touch(watch, key)

    def heard_from(self, sensor: str) -> None:
        if sensor in self._unheard:
            self._unheard.remove(sensor)
            self._board.touch_all()
