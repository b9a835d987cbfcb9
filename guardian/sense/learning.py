"""Makes a service's files its known good, once it has run healthy since it loaded them."""

import math
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from guardian.core.book import Book
from guardian.core.jobs import Jobs
from guardian.sense.feeds import Feeds
from guardian.sense.graph import Graph
from machine.known.processes import children_of
from sensors.base import Report

if TYPE_CHECKING:
    from machine.known.teacher import Found, Teacher

LANE = "learning"
AGAIN_AFTER = 300  # seconds, when a lesson could not be stored
USUAL_AFTER = 3600  # seconds, from which a broken site no longer keeps its server from a first known good


class Learning:
    """It surveys a service when a sensor has news of it, and stores what it saw when that has held."""

    def __init__(
        self, state_dir: Path, own: Collection[Path], book: Book, jobs: Jobs, feeds: Feeds, graph: Graph
    ) -> None:
        self._state_dir, self._own = state_dir, own
        self._book, self._jobs, self._feeds, self._graph = book, jobs, feeds, graph
        self._news: set[str] = set()
        self._waiting: dict[str, tuple[Found, float]] = {}  # and the time by which it will have held
        self._masters: dict[str, tuple[int, list[str]]] = {}  # and their workers
        self._due_at, self._sites_asked_at = math.inf, -math.inf

    def take(self, report: Report) -> None:
        for reading in report.readings:
            if (
                reading.subject.startswith(("unit:", "container:"))
                and reading.subject in self._graph.standings
            ):
                self._news.add(reading.subject)
        if self._waiting and (report.readings or report.gone):
            self._due_at = self._book.now

    def step(self, is_tick: bool) -> float:
        """Gives the time by which to call again."""
        if is_tick:
            self._notice_reloads()
        if self._jobs.is_busy_with(LANE):
            return math.inf
        if self._news:
            self._survey()
        elif self._book.now >= self._due_at or (is_tick and self._due_at < math.inf):
            self._keep_what_held()
        return math.inf if self._jobs.is_busy_with(LANE) else self._due_at

    def _teacher(self) -> "Teacher":
        from machine.known.teacher import Teacher  # a host that is not discovered needs none

        return Teacher(self._state_dir, self._own)

    def _notice_reloads(self) -> None:
        """`nginx -s reload` goes past systemd."""
        for subject, (master, workers) in list(self._masters.items()):
            if children_of(master) != workers:
                self._news.add(subject)
                del self._masters[subject]

    def _survey(self) -> None:
        standings, wall = self._graph.standings, self._book.wall
        is_well = {subject: not standings[subject].fault for subject in self._news if subject in standings}
        self._news = set()

        def survey() -> "dict[str, Found]":
            found, teacher = {}, self._teacher()
            for subject in is_well:
                with suppress(OSError):  # its sensor says so, and has news when it sees again
                    found[subject] = teacher.survey(subject, is_well[subject], wall)
            return found

        self._jobs.run(LANE, survey, self._surveyed, lambda _why: {}, LANE)

    def _surveyed(self, surveyed: "dict[str, Found]") -> None:
        now = self._book.now
        for subject, found in surveyed.items():
            self._graph.note_start(subject, found.started)
            earlier, held_at = self._waiting.pop(subject, (None, 0))
            if found.lesson:
                is_same = earlier and earlier.lesson and found.lesson.equals(earlier.lesson.snapshot)
                is_same_run = earlier and earlier.started == found.started
                self._waiting[subject] = found, held_at if is_same and is_same_run else now + found.proof
                self._due_at = now
            if found.master:
                self._masters[subject] = found.master, children_of(found.master)

    def _keep_what_held(self) -> None:
        now, held, self._due_at = self._book.now, {}, math.inf
        users: dict[str, list[str]] = {}
        for subject, needs in self._graph.needs().items():
            for needed in needs:
                users.setdefault(needed, []).append(subject)
        for subject, (found, held_at) in list(self._waiting.items()):
            if subject not in self._graph.standings or not found.lesson:
                del self._waiting[subject]
            elif self._is_in_doubt(subject, users, found):
                self._waiting[subject] = found, math.inf
            elif now < held_at:
                held_at = now + found.proof if held_at == math.inf else held_at
                self._waiting[subject], self._due_at = (found, held_at), min(self._due_at, held_at)
            elif self._have_sites_answered(held_at):
                held[subject] = found.lesson
            else:
                self._due_at = min(self._due_at, now + 0.25)
        if held:
            present, waited = list(self._graph.standings), {each: self._waiting.pop(each)[0] for each in held}

            def kept(failed: list[str]) -> None:
                self._waiting |= {subject: (waited[subject], now + AGAIN_AFTER) for subject in failed}
                self._due_at = min(self._due_at, now + AGAIN_AFTER) if failed else self._due_at

            self._jobs.run(
                LANE, lambda: self._teacher().keep(held, present), kept, lambda _why: list(held), LANE
            )

    def _is_in_doubt(self, subject: str, users: dict[str, list[str]], found: "Found") -> bool:
        """At first only its own sites count, or one broken program would keep all that it uses unknown."""
        is_first, standings = found.is_first, self._graph.standings
        related = [
            subject,
            *(each for each in users.get(subject, ()) if not is_first or each.startswith("site:")),
        ]
        for each in related if not is_first else ():
            related += [user for user in users.get(each, ()) if user not in related]
        # A fault that is older than the change, or that the owner has dismissed, says nothing against it.
        before = self._book.wall - USUAL_AFTER if is_first else found.changed_at
        old = {
            (case.subject, case.title)
            for case in self._book.incidents()
            if case.closed or case.opened < before
        }
        return any(
            standings[each].state == "starting"
            or (standings[each].fault and (each, standings[each].fault) not in old)
            for each in related
        )

    def _have_sites_answered(self, since: float) -> bool:
        """An ordinary poll may ask only some of them, and forgives one bad reply."""
        watches = [feed.sensor.names()[0] for feed in self._feeds.values() if feed.lane == "sites"]
        if self._sites_asked_at < since:
            self._sites_asked_at = self._book.now
            for watch in watches:
                self._feeds.recheck(watch)
        return all(self._feeds.has_looked_since(watch, self._sites_asked_at) for watch in watches)
