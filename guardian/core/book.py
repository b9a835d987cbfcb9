"""The deciding thread's memory: open cases, recent changes, and the writes not yet committed.

Memory runs ahead of the disk, and effects wait behind it. While a commit fails nothing is done, and
nothing is forgotten.
"""

import hashlib
from collections.abc import Callable
from typing import Any

from guardian.core.machines import CASES, CHANGES, TOLD_AS, Step, after
from state.history import DAY, HOUR
from state.records import LIVE, NEEDS_PERSON, Case, CaseState, Change, ChangeState, Halt
from state.store import Batch, StorageError, Store

# Gives further fields for an event, from its kind, text, case and fields.
Marker = Callable[[str, str, Case | None, dict[str, Any]], dict[str, Any]]


def about(case: Case | None, change: Change | None = None) -> dict[str, Any]:
    """The journal fields that say what an event is about."""
    fields: dict[str, Any] = {}
    if change:
        fields = {"incident": change.case, "rule": change.rule, "action": change.action, "change": change.id}
    return fields | ({"incident": case.id, "rule": case.rule} if case else {})


class Book:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.now, self.wall = store.now(), store.clock.wall()
        self.batch = Batch(store)
        store.go_on_after_restore(self.batch)
        self.cases = {case.id: case for case in store.live_cases() if case.kind != "question"}
        self.problems = {(case.rule, case.key): case for case in self.cases.values()}
        self.live = {change.id: change for change in store.live_changes()}
        self.recent = {change.id: change for change in store.changes_since(self.now - DAY)} | self.live
        for id in self._in_use():  # now, so that no decision needs a disk that may have failed
            self.change(id)
        self.moves = 0  # counts up at every change of state
        self.stall = ""  # why the last commit failed
        self.stalls = 0
        self.obstacle = ""  # why the next one would
        self.commit_at_tick = False  # something worth keeping has changed, though nothing waits for it
        self.markers: list[Marker] = []
        self._unsaved: dict[str, Case | Change] = {}
        self._urgent = False
        self._effects: list[Callable[[], object]] = []
        self._on_case: list[Callable[[Case, Step], None]] = []
        self._on_change: list[Callable[[Change, Step], None]] = []

    def _in_use(self) -> set[str]:
        of_cases = {id for case in self.cases.values() for id in case.changes}
        return {*of_cases, *self.live, *(change.follows for change in self.live.values() if change.follows)}

    def on_case(self, listener: Callable[[Case, Step], None]) -> None:
        """It is told of each step that a case has taken, in the same pass."""
        self._on_case.append(listener)

    def on_change(self, listener: Callable[[Change, Step], None]) -> None:
        self._on_change.append(listener)

    def move(
        self, record: Case | Change, step: Step, note: str = "", tell: str = "", kind: str = "", **more: Any
    ) -> None:
        """The one way in which a state changes. `tell` is what the journal says of it, if anything."""
        if isinstance(record, Case):
            self._move_case(record, step)
            more["case"] = record
        else:
            self._move_change(record, step)
            more["change"] = record
        record.note = self.store.mask(note)
        self.moves += 1
        self.save(record)
        if tell:
            self.record(kind or TOLD_AS[step], tell, **more)
        listeners: list[Any] = self._on_case if isinstance(record, Case) else self._on_change
        for listener in listeners:
            listener(record, step)

    def _move_case(self, case: Case, step: Step) -> None:
        case.state = after(CASES, case.state, step)
        if step == Step.OPEN:
            case.opened, case.opened_at, case.seen_at = self.wall, self.now, self.now
            self.cases[case.id] = self.problems[case.rule, case.key] = case
        if case.state != CaseState.WAITING:
            case.due_at = self.now + HOUR if case.state in NEEDS_PERSON else 0
        is_closed = case.state in (CaseState.DISMISSED, CaseState.CLOSED)
        case.closed = (case.closed or self.wall) if is_closed else None
        if case.state == CaseState.CLOSED:
            del self.cases[case.id], self.problems[case.rule, case.key]

    def _move_change(self, change: Change, step: Step) -> None:
        change.state = after(CHANGES, change.state, step)
        if step == Step.OPEN:
            change.proposed, change.proposed_at = self.wall, self.now
            self.live[change.id] = self.recent[change.id] = change
        if change.state not in LIVE:
            del self.live[change.id]

    def incidents(self) -> list[Case]:
        """The dismissed ones too."""
        return [case for case in self.cases.values() if case.kind == "incident"]

    def save(self, record: Case | Change, urgent: bool = True) -> None:
        """What is not urgent waits for a commit that something else causes."""
        self._unsaved[record.id] = record
        self._urgent |= urgent

    def change(self, id: str) -> Change | None:
        if id not in self.recent and (stored := self.store.change(id)):
            self.recent[id] = stored
        return self.recent.get(id)

    def changes_of(self, case: Case) -> list[Change]:
        return [change for id in case.changes if (change := self.change(id))]

    def current(self, case: Case) -> Change | None:
        return self.change(case.changes[-1]) if case.changes else None

    def sharing(self, change: Change) -> list[Case]:
        """The open cases whose current change this is."""
        return [case for case in self.cases.values() if case.changes[-1:] == [change.id] and not case.closed]

    def record(
        self, kind: str, text: str, case: Case | None = None, change: Change | None = None, **more: Any
    ) -> None:
        concerned = case or (self.cases.get(change.case) if change else None)
        for marker in self.markers:
            more = more | marker(kind, text, concerned, more)
        self.batch.record(kind, text, **about(case, change), **more)

    def halt(self, case: Case, reason: Halt, text: str, note: str = "", **more: Any) -> None:
        done = more.setdefault(
            "done", [f"{change.summary} ({change.state})" for change in self.changes_of(case)]
        )
        more.setdefault("last_step", done[-1] if done else "none")
        self.move(
            case,
            Step.HALT,
            note or text,
            f"{text}. To go on: guardian resume {case.id}",
            reason=reason,
            **more,
        )

    def escalate(self, case: Case, text: str) -> None:
        self.move(case, Step.ESCALATE, text, f"needs a person: {text}")

    def remind(self) -> None:
        """Of what waits for a person: after an hour, then daily."""
        for case in self.cases.values():
            if case.state in NEEDS_PERSON and self.now >= case.due_at:
                case.due_at = self.now + DAY
                self.save(case)
                text = f"still waiting for you ({case.state}): {case.title}"
                self.record("reminder", text, case, self.current(case))
        for change in self.live.values():
            is_waiting_work = (change.purpose, change.state) == ("work", ChangeState.PENDING)
            if is_waiting_work and self.now >= change.remind_at:
                change.remind_at = self.now + DAY
                self.save(change)
                self.record("reminder", f"still waiting for you (pending): {change.summary}", change=change)

    def strike(self, change: Change, rule: str, key: str, days: int = 1) -> None:
        """The change is not offered again in its incident, nor for this problem for so many days."""
        change.struck_for = list({*change.struck_for, (rule, key)})
        change.struck_until = max(change.struck_until, self.now + days * DAY)
        self.save(change)

    def struck(self, case: Case) -> list[Change]:
        """What failed or was denied for this problem, lately or within this case."""
        self.changes_of(case)
        return [
            change
            for change in self.recent.values()
            if (case.rule, case.key) in change.struck_for
            and (change.struck_until > self.now or change.id in case.changes)
        ]

    def edited(self, fact: str, settings: dict[str, object]) -> set[str]:
        """Which of these differ from those of the last start. Only their hashes are stored."""
        now = {name: hashlib.sha256(repr(each).encode()).hexdigest()[:16] for name, each in settings.items()}
        before: dict[str, str] = self.store.get(fact, dict[str, str], {})
        self.batch.put(fact, now)
        return {name for name in now.keys() & before if now[name] != before[name]}

    def look_at_disk(self) -> None:
        """So that a full disk shows before there is something to write."""
        obstacle = self.store.obstacle()
        if obstacle and not (self.obstacle or self.stall):
            self.record("storage_tight", obstacle)
        self.moves += obstacle != self.obstacle
        self.obstacle = obstacle

    def once_committed(self, effect: Callable[[], object]) -> None:
        self._effects.append(effect)

    @property
    def must_commit(self) -> bool:
        return bool(self._urgent or self.batch.statements or self._effects)

    @property
    def is_ready_to_commit(self) -> bool:
        return self.must_commit and not self.stall

    def commit(self) -> list[Callable[[], object]]:
        """Gives the effects that may now happen."""
        try:
            self._write()
            if self.store.is_journal_behind:  # nothing is done that the journal cannot tell of
                self._write()
        except StorageError as error:
            self._urgent = True
            if not self.stall:
                self.stalls += 1
                self.record("storage_down", f"{error}; nothing is done or spent until it can be written")
                self.store.echo(self.batch.events.pop())  # now, and not only when it is over
            self.stall = str(error)
            return []
        effects, self._effects = self._effects, []
        self._urgent = self.commit_at_tick = False
        if self.stall:
            self.stall = ""
            self.record("storage_up", "the state can be written again")
        return effects

    def _write(self) -> None:
        with self.store.write(self.batch) as batch:
            for record in self._unsaved.values():
                batch.save(record)
        self.batch, self._unsaved = Batch(self.store), {}

    def forget_old(self) -> None:
        needed, since = self._in_use() | self._unsaved.keys(), self.now - DAY
        self.recent = {id: each for id, each in self.recent.items() if id in needed or each.last_at > since}
