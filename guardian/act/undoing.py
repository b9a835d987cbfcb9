"""Queues what follows a change: its undo, or the `on_clear` of its rule."""

from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from actuators.base import Status
from guardian.act.actions import Actions
from guardian.act.keys import takes_key
from guardian.config.tables import Config, call_of
from guardian.core.book import Book
from guardian.core.machines import Step
from state import queries
from state.records import Case, CaseState, Change, ChangeState, Preview
from state.store import StorageError


def lapse(book: Book, change: Change, why: str) -> None:
    book.move(change, Step.LAPSE, why, f"{change.summary} will not run: {why}", reason=why)


class Undoing:
    def __init__(self, config: Config, actions: Actions, book: Book) -> None:
        self._rules, self._actions, self._book = config.file.rule, actions, book
        book.on_change(self._take_back_if_useless)
        book.on_change(self._note_outcome)
        book.on_case(self._wind_up)

    def undo(self, change: Change, why: str, source: Any = "rule") -> Change:
        for earlier in self._book.live.values():
            if earlier.purpose == "undo" and earlier.follows == change.id:
                return earlier
        same: dict[str, Any] = {"action": change.action, "preview": change.preview, "receipt": change.receipt}
        return self._follow(
            change, purpose="undo", source=source, summary=f"undo: {change.summary}", reason=why, **same
        )

    def _follow(self, change: Change, **fields: Any) -> Change:
        follower = Change(case=change.case, rule=change.rule, key=change.key, follows=change.id, **fields)
        self._book.move(follower, Step.OPEN)
        return follower

    def is_temporary(self, change: Change) -> bool:
        """Whether it stands, and ends with its problem or with Guardian."""
        actuator = self._actions.get(change.action)
        return actuator is not None and actuator.temporary and change.stands and change.purpose != "undo"

    def _take_back_if_useless(self, change: Change, step: Step) -> None:
        actuator = self._actions.get(change.action)
        is_undoable = actuator and actuator.undo_if_useless and change.status != Status.UNKNOWN
        if step == Step.REJECT and is_undoable and change.stands:
            self.undo(change, "it did not help")

    def _note_outcome(self, undo: Change, step: Step) -> None:
        """So that no incident goes on saying "fixed" of a change that its owner took back."""
        book, is_owners = self._book, (undo.purpose, undo.source) == ("undo", "person")
        if not (is_owners and step in (Step.APPLY, Step.FAIL) and (change := book.change(undo.follows))):
            return
        note = f"undone: {change.summary}" if change.undone else f"could not be undone: {undo.note}"
        with suppress(StorageError):
            for stored in queries.cases_naming(book.store, change.id):
                case = book.cases.get(stored.id, stored)
                if case.kind == "incident" and case.changes[-1:] == [change.id]:
                    case.note = note
                    book.save(case)

    def _wind_up(self, case: Case, step: Step) -> None:
        if case.kind != "incident" or not case.closed:
            return
        book, made = self._book, self._book.changes_of(case)
        still_needed = {id for other in book.cases.values() if not other.closed for id in other.changes}
        for change in (each for each in made if each.id not in still_needed):
            if change.state in (ChangeState.PENDING, ChangeState.QUEUED):
                lapse(book, change, case.note if step == Step.DISMISS else "the problem went away")
            elif change.state == ChangeState.APPLIED:
                book.move(change, Step.SETTLE, change.note)
            if self.is_temporary(change):
                self.undo(change, case.note if step == Step.DISMISS else "the problem is over")
        # Not at a dismissal, or a fan would go off while the rack is still hot.
        if case.state == CaseState.CLOSED and (fixes := [change for change in made if change.stands]):
            self._clear_up(case, fixes[-1])

    def _clear_up(self, case: Case, fix: Change) -> None:
        """It is stored before it is previewed, so that no crash can lose it."""
        on_clear = {name: rule.on_clear for name, rule in self._rules.items()}
        waiting = (each for each in self._book.live.values() if each.state == ChangeState.QUEUED)
        if not (table := on_clear.get(case.rule)):
            return
        action, arguments = call_of(table)
        alike = [
            each.key for each in waiting if each.purpose == "on_clear" and on_clear.get(each.rule) == table
        ]
        if not (case.key in alike if takes_key(self._actions[action]) else alike):
            summary = self._book.store.mask(f"run {action} with {arguments}")
            call: dict[str, Any] = {"action": action, "preview": Preview(arguments), "summary": summary}
            own = replace(fix, case=case.id, rule=case.rule, key=case.key)  # it may be another rule's fix
            self._follow(own, purpose="on_clear", source="rule", reason="the problem is over", **call)
