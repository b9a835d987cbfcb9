"""The blocking side of learning: surveys services, keeps their lessons, and notes what has changed."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from machine.known.differences import Comparison
from machine.known.good import KnownGood, Noted
from machine.known.lessons import Lesson, Survey
from machine.known.service import service_of

FIRST_PROOF = 2  # seconds of health after a load; short, as any known good is better than none
PROOF = 8


class Found(NamedTuple):
    lesson: Lesson | None = None  # if it differs from the known good
    proof: float = 0  # for how many more seconds it must stay healthy
    is_first: bool = False
    started: float = 0  # a lesson is proved by one run, and not by many short ones
    master: int = 0  # the process whose workers show a reload that systemd did not make
    changed_at: float = 0  # the date of the first change since its known good


class Teacher:
    def __init__(self, state_dir: Path, own: Collection[Path]) -> None:
        self._store, self._own = KnownGood(state_dir), own

    def survey(self, subject: str, is_well: bool, wall: float) -> Found:
        """Raises OSError."""
        service, old = service_of(subject), self._store.snapshot(subject)
        if service is None or service.is_passing or service.pid == os.getpid():
            return Found()
        changed_at = wall
        if old:
            changes = Comparison(self._store, service, old, None).differences()
            # Of a change that is noted already, a later date says only that something else was written.
            last = {(each.path, each.kind): each for each in reversed(self._store.history(subject))}
            noted = {
                (each.path, each.text) for each in last.values() if each.at > old.at and each.kind != "edited"
            }
            notes = [Noted(each.at, each.path, each.kind, each.text) for each in changes]
            self._store.note(subject, [each for each in notes if (each.path, each.text) not in noted])
            since = [each.at for each in self._store.history(subject) if each.at > old.at]
            changed_at = min([wall, *since, *(each.at for each in changes)])
        elif service.awaits_first_run:  # which may be a week away; any known good is better than none
            service = replace(service, works=True, started=wall)
        if not (is_well and service.works):
            return Found(started=service.started)
        lesson, master = Survey(service, old, self._own).lesson(), service.pid * (service.program == "nginx")
        if lesson.equals(old) and self._has_copies(subject, lesson):
            return Found(started=service.started, master=master)
        proof = PROOF if old else FIRST_PROOF - (wall - service.loaded_at("config"))
        proof = 0 if service.is_job else min(max(proof, 0), PROOF)
        return Found(lesson, proof, old is None, service.started, master, changed_at)

    def keep(self, lessons: Mapping[str, Lesson], present: Collection[str]) -> list[str]:
        """Gives the subjects whose lessons could not be stored."""
        room, failed = self._store.tidy(present), []
        for subject, (snapshot, copies) in lessons.items():
            try:
                room -= sum(map(len, copies.values()))
                self._store.keep(subject, snapshot, copies if room > 0 else {})
            except OSError:
                failed.append(subject)
        return failed

    def _has_copies(self, subject: str, lesson: Lesson) -> bool:
        entries = lesson.snapshot.entries
        return all(
            self._store.copy(subject, entries[path]) is not None for path in lesson.copies if path in entries
        )
