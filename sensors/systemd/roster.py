"""The units that were read, and which of them are subjects."""

from collections.abc import Collection, Iterable
from typing import Any

import msgspec

from machine.bus import Manager
from machine.units import DOWN, Unit
from sensors.systemd.life import Life, Memory
from sensors.systemd.verdicts import Verdict, judge
from sensors.systemd.watcher import Update, is_spent


class Roster:
    def __init__(self, stored: dict[str, Any], named: Collection[str], stuck_after: float) -> None:
        """`named` has the units that the config names without a glob."""
        self.running: dict[str, Life] = {}  # the services that are up, but for jobs
        self._lives: dict[str, Life] = {}
        self._memories = msgspec.convert(stored, dict[str, Memory])  # of the subjects
        self._stored, self._named, self._stuck_after = stored, named, stuck_after

    def take(self, updates: Iterable[Update]) -> set[str]:
        """Gives the subjects that they bear on."""
        changed, new = set(), set()
        for update in updates:
            unit = update.unit
            was_subject = self.subject(unit.subject)
            self._take(update)
            changed |= {unit.subject, *(_beside(unit, name) for name in (*unit.triggered_by, *unit.triggers))}
            if self.subject(unit.subject) and not (was_subject or unit.transient):
                new.add(unit.name)
        if new:  # others may depend on it
            changed |= {
                each
                for each, life in self._lives.items()
                if not new.isdisjoint(life.unit.after + life.unit.wants)
            }
        return changed

    def prune(self, subject: str) -> None:
        """Drops an instance of a template that has ended well, as there may be no end of those."""
        life = self._lives.get(subject)
        if life and is_spent(life.unit) and not self._is_named(life.unit):
            is_missed = life.memory.is_daemon or life.memory.fault or self.judge(life).title
            if not is_missed:
                self._drop(subject)

    def subject(self, subject: str) -> Life | None:
        return self._lives.get(subject) if subject in self._memories else None

    def unit(self, subject: str) -> Unit | None:
        return life.unit if (life := self.subject(subject)) else None

    def judge(self, life: Life) -> Verdict:
        job = next((self.unit(_beside(life.unit, name)) for name in life.unit.triggers), None)
        return judge(life, self._stuck_after, job)

    def absent(self) -> list[str]:
        found = {name for life in self._lives.values() for name in _names(life.unit)} if self._named else ()
        return [name for name in self._named if name not in found]

    def those_of(self, accounts: Collection[str]) -> set[str]:
        return (
            {each for each, life in self._lives.items() if life.unit.manager in accounts}
            if accounts
            else set()
        )

    def drop_those_of(self, accounts: Collection[str]) -> set[str]:
        for subject in (dropped := self.those_of(accounts)):
            self._drop(subject)
        return dropped

    def cursor(self) -> dict[str, Any] | None:
        """None if it is as last time."""
        before, self._stored = self._stored, msgspec.to_builtins(self._memories)
        return None if before == self._stored else self._stored

    def _take(self, update: Update) -> None:
        unit, subject = update.unit, update.unit.subject
        if unit.load_state == "not-found" and unit.active_state in DOWN:
            self._drop(subject)
            return
        if subject not in self._lives:
            self._lives[subject] = Life(unit, self._memories.get(subject) or Memory())
        life = self._lives[subject]
        life.take(update)
        self.running.pop(subject, None)
        if unit.sub_state == "running" and unit.name.endswith(".service"):
            self.running[subject] = life
        if self.judge(life).title or self._is_named(unit) or _is_worth_showing(life):
            self._memories[subject] = life.memory

    def _is_named(self, unit: Unit) -> bool:
        return any(name in self._named for name in _names(unit))

    def _drop(self, subject: str) -> None:
        for held in self._lives, self._memories, self.running:
            held.pop(subject, None)


def _is_worth_showing(life: Life) -> bool:
    """systemd loads many units that never run, and a socket or a one-shot is of interest once it fails."""
    unit = life.unit
    if not unit.name.endswith((".service", ".timer")) or (unit.transient and unit.schedule):
        return False
    if unit.active_state in DOWN or (unit.type == "oneshot" and not unit.remains):
        has_timer = any(name.endswith(".timer") for name in unit.triggered_by)
        return (has_timer and not unit.transient) or bool(life.memory.end and life.may_be_daemon)
    return True


def _names(unit: Unit) -> set[str]:
    """By which a config may call it."""
    return {
        each
        for name in (unit.name, *unit.aliases)
        for each in (name, _beside(unit, name).removeprefix("unit:"))
    }


def _beside(unit: Unit, name: str) -> str:
    return Manager(unit.manager).subject(name)
