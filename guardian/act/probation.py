"""A new or widened action is a dry run until Guardian has run with it for long enough."""

import hashlib

from guardian.act.actions import Actions
from guardian.config.tables import Config
from guardian.core.book import Book
from plumbing.words import span
from state.records import Probation


class Probations:
    def __init__(self, config: Config, actions: Actions, book: Book) -> None:
        self._book = book
        self._length = config.file.probation.total_seconds()
        self._all: dict[str, Probation] = book.store.get("probation", dict[str, Probation], {})
        self._names = list(actions)
        self.begun: list[str] = []  # at this start
        self._able = [name for name in actions if actions.settings(name).gate != "dry-run"]  # ever to act
        for name, actuator in actions.items():
            said = (f"{config.actions[name].type} {each}" for each in actuator.reach() | {""})
            # Hashed, since a command line or a URL may hold a secret.
            reach = {hashlib.sha256(each.encode()).hexdigest()[:16] for each in said}
            if name not in self._all or not reach <= set(self._all[name].reach):
                self._all[name] = Probation(sorted(reach))
                self.begun.append(name)
        self.save()

    def left(self, action: str) -> float:
        probation = self._all[action]
        return 0 if probation.ended else max(self._length - probation.ran, 0)

    def all_left(self) -> dict[str, float]:
        return {name: left for name in self._able if (left := self.left(name))}

    def count(self, seconds: float) -> None:
        serving = self.all_left()
        for name in self._names:
            self._all[name].ran += seconds
        self._end([name for name in serving if not self.left(name)], "has ended")

    def arm(self, action: str) -> list[str]:
        """Ends the probation of one action, or of all. Gives their names."""
        return self._end([name for name in self.all_left() if action in ("", name)], "was ended early")

    def disarm(self, action: str) -> str:
        """Starts its probation anew. Raises ValueError."""
        if not self._length:
            raise ValueError(f'probation is "0s"; to hold {action} back, give it gate = "dry-run"')
        self._all[action] = Probation(self._all[action].reach)
        self.save()
        text = f"{action} is a dry run again, for {span(self._length)}"
        self._book.record("disarmed", text, actions=[action])
        return text

    def _end(self, names: list[str], how: str) -> list[str]:
        for name in names:
            self._all[name].ended = True
        if names:
            self.save()
            self._book.record("probation_ended", f"the dry run {how} for {', '.join(names)}", actions=names)
        return names

    def save(self) -> None:
        self._book.batch.put("probation", self._all)
