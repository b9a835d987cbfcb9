"""What the owner does not want to hear of for now. Sensing and the journal go on."""

import math
from datetime import datetime
from typing import Any

from guardian.config.reader import nearest
from guardian.config.tables import Config
from guardian.core.book import Book
from guardian.core.machines import Step
from guardian.sense.feeds import Feeds
from guardian.sense.rules import Board
from plumbing.windows import window
from plumbing.words import label
from state.records import EVERYTHING, Case, CaseState, Silence
from state.silences import any_covers

MOST_SILENCES = 200
_KINDS = {"unit", "container", "site", "mount", "disk", "pool", "host"}  # of which one may yet appear
_OUTAGES = {"sensor_down": True, "broker_down": True} | dict.fromkeys(
    ("sensor_up", "sensor_gone", "broker_up"), False
)


class Silences:
    def __init__(self, config: Config, book: Book, feeds: Feeds, board: Board) -> None:
        self._config, self._book, self._feeds, self._board = config, book, feeds, board
        self._all: list[Silence] = book.store.get("silences", list[Silence], [])
        self._untold: dict[str, dict[str, Any]] = book.store.get("untold", dict[str, dict[str, Any]], {})
        self._in_force = self._names_in_force()
        self._lifted_at = book.now
        book.markers.append(self._mark)

    def name_for(self, given: str) -> str:
        """As a silence holds it. Raises ValueError."""
        file, given = self._config.file, given.strip()
        # Also one that is over, as its silence and its message's buttons outlast it.
        if (case := self._book.cases.get(given) or self._book.store.case(given)) and case.kind == "incident":
            rule = file.rule.get(case.rule)
            is_device = rule and case.key and not rule.is_for_lines
            return case.subject or (label(case.rule, case.key) if is_device else case.rule)
        readings = [each for by_key in self._board.readings.values() for each in by_key.values()]
        subjects = {each.subject for each in readings if each.subject}
        known = {*file.rule, *file.goal, *self._feeds, *subjects, *(each.name for each in self._all)}
        known |= {label(each.name, each.key) for each in readings}
        known |= {label(*problem) for problem in self._book.problems}
        kinds, (kind, _, rest) = _KINDS | {each.partition(":")[0] for each in subjects}, given.partition(":")
        if given in known or (rest and "*" in given and (kind in kinds or "*" in kind)):
            return given
        if given.lower() in (EVERYTHING, "all", "everything"):
            return EVERYTHING
        if len(meant := [each for each in known if given.lower() in _short_names(each)]) == 1:
            return meant[0]
        raise ValueError(f'there is no rule, subject or device "{given}"{nearest(given, meant or known)}')

    def begin(self, silence: Silence) -> str:
        """It replaces an earlier one that differs only in its end. Raises ValueError."""
        if silence.window:
            window(silence.window)
        elif silence.until is None:
            silence.awaits = [
                id for id, names in self._problems().items() if any_covers({silence.name}, names)
            ]
            if not silence.awaits:
                raise ValueError(f"{silence.name} has no open incident, so say for how long")
        same = silence.name, silence.window, silence.reason
        others = [each for each in self._all if (each.name, each.window, each.reason) != same]
        if len(others) >= MOST_SILENCES:
            raise ValueError(f"there are {MOST_SILENCES} silences already; end some first")
        text = f"silenced {self._said(silence)}"
        self._book.record("silenced", text, name=silence.name, reason=silence.reason)
        self._keep([*others, silence])
        return text

    def end(self, name: str, reason: str) -> str:
        """With a reason, only the silence that was begun with it. Raises ValueError."""
        if not (ending := [each for each in self._all if each.name == name and reason in ("", each.reason)]):
            raise ValueError(f"{name} is not silenced")
        return self._end(ending, "was ended")

    def _end(self, ending: list[Silence], how: str) -> str:
        for name in dict.fromkeys(each.name for each in ending):
            self._book.record("unsilenced", text := f"the silence of {name} {how}", name=name)
        self._keep([each for each in self._all if each not in ending])
        return text

    def _keep(self, silences: list[Silence]) -> None:
        self._all = silences
        self._book.batch.put("silences", silences)
        self._apply()

    def _said(self, silence: Silence) -> str:
        until = silence.until and datetime.fromtimestamp(silence.until, self._config.zone)
        when = [f"every {silence.window}"] * bool(silence.window) + [
            f"until {until:%a %d %b %H:%M}" if until else ""
        ]
        name = "everything" if silence.name == EVERYTHING else silence.name
        return f"{name} {' '.join(when).strip() or 'until it clears'}"

    def step(self) -> None:
        if over := [each for each in self._all if (each.until or math.inf) <= self._book.wall]:
            self._end(over, "has run out")
        # A later fault must not keep it alive, as nobody would hear of that fault and mend it.
        lasting = [each for each in self._all if each.until is None and not each.window]
        problems = self._problems() if lasting else {}
        if cleared := [each for each in lasting if problems.keys().isdisjoint(each.awaits)]:
            self._end(cleared, "ended with its problem")
        self._apply()

    def _names_in_force(self) -> set[str]:
        local = datetime.fromtimestamp(self._book.wall, self._config.zone) if self._all else None
        return {
            each.name for each in self._all if not each.window or (local and window(each.window).holds(local))
        }

    def _apply(self) -> None:
        book, names = self._book, self._names_in_force()
        if self._in_force - names:
            self._lifted_at = book.now
        self._in_force = names
        for case in book.incidents():
            if self.covers(case):
                self.hush(case)
            elif case.silenced and self._has_looked_again(case):
                case.silenced = False
                book.save(case)
                if not (case.closed or case.joined_to):
                    text = f"the silence has ended, and this is still wrong: {case.title}"
                    book.record("reminder", text, case, book.current(case))
        for name in [name for name in self._untold if not any_covers(names, _sensor_names(name))]:
            book.record(**self._untold.pop(name))
            book.batch.put("untold", self._untold)

    def hush(self, case: Case) -> None:
        if not case.silenced:
            case.silenced = True
            self._book.save(case)
        if case.state == CaseState.THINKING:
            self._book.move(case, Step.RETRY)

    def _has_looked_again(self, case: Case) -> bool:
        """So that what was mended during the silence is not told on an old reading."""
        rule = self._config.file.rule.get(case.rule)
        return rule is None or self._feeds.has_looked_since(rule.watch, self._lifted_at)

    def covers(self, case: Case) -> bool:
        return bool(self._in_force) and any_covers(self._in_force, self._names_of(case))

    def covers_goal(self, name: str) -> bool:
        return any_covers(self._in_force, {name})

    def _problems(self) -> dict[str, set[str]]:
        """The names of each open incident by its id, and of each thing that cannot be read."""
        blind = {*self._untold, *self._book.store.get("blind", set[str], set())}
        cases = {case.id: self._names_of(case) for case in self._book.incidents() if not case.closed}
        return cases | {name: _sensor_names(name) for name in blind}

    def _names_of(self, case: Case) -> set[str]:
        """All by which a silence can mean it: its own, and those of what it fails for."""
        names = {case.rule, label(case.rule, case.key), case.subject, case.blames}
        if rule := self._config.file.rule.get(case.rule):
            names |= _sensor_names(label(rule.watch, case.key))
        leader = self._book.cases.get(case.joined_to)
        return (names | self._names_of(leader) if leader else names) - {""}

    def _mark(self, kind: str, text: str, case: Case | None, fields: dict[str, Any]) -> dict[str, Any]:
        if case:
            return {"silenced": True} if case.silenced else {}
        if kind not in _OUTAGES:
            return {}
        name = fields.get("sensor", "the broker")
        is_covered = any_covers(self._in_force, _sensor_names(name))
        if _OUTAGES[kind] and is_covered:  # it is told when the silence ends, if it lasts that long
            self._untold[name] = {"kind": kind, "text": self._book.store.mask(text), **fields}
        elif not (self._untold.pop(name, None) or is_covered):
            return {}
        self._book.batch.put("untold", self._untold)
        return {"silenced": True}


def _sensor_names(reading: str) -> set[str]:
    """`host.disk[/srv]` is also `host.disk` and `host`."""
    name = reading.partition("[")[0]
    return {reading, name, name.partition(".")[0]}


def _short_names(known: str) -> set[str]:
    """An owner types `nginx` for `unit:nginx.service`."""
    name = known.lower().partition(":")[2]
    return {known.lower(), name, name.removesuffix(".service")} - {""}
