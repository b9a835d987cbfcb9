"""How each part of the host stands, and what depends on what. It is kept for when the sockets are gone."""

import math
import re
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from guardian.core.book import Book
from guardian.core.jobs import Jobs
from machine.causes.base import NOISY, Scene, Standing
from sensors.base import Reading, Report, Sensor
from state.history import DAY
from state.store import Store

if TYPE_CHECKING:
    from machine.wiring import Wiring

SETTLE = 3  # seconds after a service has started, by which it has opened its sockets
LOOK_EVERY = 600
LINK_LASTS = 30 * DAY  # after it was last seen
MOST_FORMER = 32  # addresses that a subject no longer holds or uses; many programs take new ones all day
_NO_ANSWER = re.compile(r"answers 50[234]$|refuses connections$|no answer|without an answer")


class Learned(Struct):
    holders: dict[str, str] = {}  # by address
    uses: dict[str, dict[str, float]] = {}  # by subject: addresses and mounts, and the day when last seen
    logs: dict[str, list[str]] = {}


class Graph:
    def __init__(self, book: Book, jobs: Jobs, is_discovering: bool) -> None:
        self._book, self._jobs, self._is_discovering = book, jobs, is_discovering
        self._readings: dict[str, dict[tuple[str, str], Reading]] = {}  # by subject
        self._subject_of: dict[tuple[str, str], str] = {}
        self._learned: Learned = book.store.get("learned_links", Learned, Learned())
        self._stored: dict[str, list[str]] = {}
        self._look_at, self._has_looked = math.inf, False
        self._started: dict[str, float] = {}  # the date of each service's last start
        self.standings: dict[str, Standing] = {}

    def take(self, sensor: Sensor, report: Report) -> None:
        for reading in report.readings if self._is_discovering else ():
            if reading.subject and ".cert_" not in reading.name:  # a site stands whatever its certificate
                if not sensor.finds_faults:  # only its rules can say whether it is a fault
                    reading = replace(reading, value=False)
                self._readings.setdefault(reading.subject, {})[reading.name, reading.key] = reading
                self._subject_of[reading.name, reading.key] = reading.subject
                self._weigh(reading.subject)
        for gone in report.gone:
            if subject := self._subject_of.pop(gone, ""):
                del self._readings[subject][gone]
                self._weigh(subject)

    def _weigh(self, subject: str) -> None:
        readings, before = list(self._readings[subject].values()), self.standings.get(subject)
        if not readings:
            del self._readings[subject], self.standings[subject]
            self._started.pop(subject, None)
            return
        faults = [each for each in readings if each.value is True]
        worst = min(faults or readings, key=lambda each: each.state in ("", NOISY))
        if before and (before.state, before.fault) == (worst.state, worst.title * bool(faults)):
            return
        was_well = before is not None and not (before.fault or before.is_down)
        since = self._book.wall if was_well else before.since if before else None
        self.standings[subject] = Standing(worst.state, worst.title * bool(faults), worst.detail, since)
        if subject.startswith(("unit:", "container:")) and not self.standings[subject].is_down:
            self._look_at = min(self._look_at, self._book.now + SETTLE * self._has_looked)

    def is_troubled(self, apart_from: str) -> bool:
        """Whether another subject is broken, or has been seen to stop."""
        return any(
            each.fault or (each.is_down and each.since)
            for subject, each in self.standings.items()
            if subject != apart_from
        )

    def is_in_flux(self) -> bool:
        return any(each.state in ("stopping", "restarting") for each in self.standings.values())

    def note_start(self, subject: str, date: float) -> None:
        if subject in self.standings:
            self._started[subject] = date

    def awaits_its_app(self, subject: str, within: float) -> bool:
        """Whether it is a site that lacks an answer from an app that was started within so many seconds."""
        standing = self.standings.get(subject)
        if not (subject.startswith("site:") and standing and _NO_ANSWER.search(standing.fault)):
            return False
        server, *behind = self._needs_of(subject) or [""]
        apps = [server, *behind] if server.startswith("container:") else behind
        return any(
            self._started.get(each, 0) > self._book.wall - within and not self.standings[each].is_down
            for each in apps
        )

    def needs(self) -> dict[str, list[str]]:
        return {subject: needed for subject in self._readings if (needed := self._needs_of(subject))}

    def _needs_of(self, subject: str) -> list[str]:
        named = [each for reading in self._readings[subject].values() for each in reading.depends_on]
        meant = (
            self._learned.holders.get(each, each) for each in (*named, *self._learned.uses.get(subject, ()))
        )
        return [each for each in dict.fromkeys(meant) if each != subject and each in self.standings]

    def scene(self) -> Scene:
        return Scene(
            dict(self.standings), self.needs(), dict(self._learned.holders), dict(self._learned.logs)
        )

    def step(self) -> float:
        """Gives the time by which to call again."""
        if self._book.now >= self._look_at and not self._jobs.is_busy_with("graph"):
            from machine import wiring

            self._look_at = self._book.now + (LOOK_EVERY if self._has_looked else SETTLE)
            self._has_looked = True
            self._jobs.run("graph", wiring.survey, self._learn, lambda _why: {}, "graph")
        return math.inf if self._jobs.is_busy_with("graph") else self._look_at

    def _learn(self, found: "dict[str, Wiring]") -> None:
        old, today = self._learned, self._book.wall // DAY * DAY  # a day, so that a survey seldom writes
        held: dict[str, list[str]] = {}
        for address, holder in old.holders.items():
            if holder in self.standings:
                held.setdefault(holder, []).append(address)
        holders: dict[str, str] = {}
        for holder, addresses in held.items():
            former = [each for each in addresses if holder not in found or each not in found[holder].listens]
            forgotten = set(former[:-MOST_FORMER]) if holder in found else ()
            holders |= {each: holder for each in addresses if each not in forgotten}
        for subject, wiring in found.items():
            for address in wiring.listens:
                rightful = self.standings.get(holders.get(address, ""))
                if subject in self.standings and not (rightful and rightful.fault):  # or it took the port
                    holders[address] = subject
        uses = {}
        for subject in self.standings:
            seen = dict.fromkeys(found[subject].uses if subject in found else (), today)
            kept = {each: day for each, day in old.uses.get(subject, {}).items() if day > today - LINK_LASTS}
            former = sorted(kept.keys() - seen.keys(), key=lambda each: (kept[each], each))[-MOST_FORMER:]
            if kept or seen:
                uses[subject] = {each: kept[each] for each in former} | seen
        logs = old.logs | {subject: wiring.logs for subject, wiring in found.items() if wiring.logs}
        self._learned = Learned(holders, uses, {each: logs[each] for each in logs if each in self.standings})
        if self._learned != old:
            self._book.batch.put("learned_links", self._learned)
        if (needs := self.needs()) != self._stored:
            self._stored = needs
            self._book.batch.put("graph", needs)


def stored_scene(store: Store) -> Scene:
    """For another process than the daemon, which knows no standings."""
    learned: Learned = store.get("learned_links", Learned, Learned())
    return Scene({}, store.get("graph", dict[str, list[str]], {}), learned.holders, learned.logs)


def is_secondhand(subject: str, standing: Standing | None) -> bool:
    """Whether its fault is of a kind that is most often another's doing."""
    return subject.startswith("site:") or (standing is not None and standing.state == NOISY)
