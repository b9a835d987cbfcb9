"""What this host tells the head of itself, worked out anew only when something has changed."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from guardian.config.fleet import RULE
from guardian.config.tables import Config
from guardian.core.pulse import Pulse
from guardian.fleet.contents import MOST_LISTED, Incident, Report, Silenced
from guardian.fleet.letters import LARGEST
from guardian.outputs import wording
from guardian.outputs.phone.cards import Card, card_of
from guardian.outputs.summary import LEAST_GAP, Summary
from guardian.outputs.topics import BriefStatus
from state.records import NEEDS_PERSON, Case, Change, ChangeState, Silence
from state.store import StorageError

ROOM = LARGEST - 16 * 1024  # the rest is for the letter around it
LONGEST_DIFF = 32 * 1024


class Reporter:
    def __init__(
        self,
        config: Config,
        pulse: Pulse,
        undoable: Collection[str],
        on_phone: Callable[[], list[str]],
        is_head: bool,
    ) -> None:
        """`on_phone` gives the ids of the changes whose cards went to the head."""
        self._config, self._pulse, self._book, self._store = config, pulse, pulse.book, pulse.book.store
        self._undoable, self._on_phone, self._is_head = undoable, on_phone, is_head
        self._summary = Summary(pulse)
        self._basis: object = None
        self._made_at = -math.inf
        self.report = Report(status=self._summary.status)

    def update(self) -> float:
        """Gives the time by which to call again."""
        due, book = self._summary.update(), self._book
        basis = self._summary.status, book.moves, self._pulse.newest_event(), self._on_phone()
        if basis == self._basis:
            return due
        if book.now < self._made_at + LEAST_GAP:
            return min(due, self._made_at + LEAST_GAP)
        self._basis, self._made_at = basis, book.now
        self.report = replace(self.report, status=self._status())
        with suppress(StorageError):
            self.report = self._fitted(self._whole())
        return due

    def _open_cases(self) -> list[Case]:
        return [each for each in self._book.incidents() if not (each.closed or each.joined_to or each.untold)]

    def _is_own(self, case: Case) -> bool:
        """A silent host is an incident on all the others, and is listed once."""
        return case.rule != RULE or self._is_head

    def _status(self) -> BriefStatus:
        status, cases = self._summary.status, self._open_cases()
        if self._is_head or RULE not in status.rules:
            return status
        own = sum(map(self._is_own, cases))
        is_well = status.health == "trouble" and not (own or status.problems or status.unknown)
        rules = tuple(each for each in status.rules if each != RULE)
        return replace(status, health="ok" if is_well else status.health, incidents=own, rules=rules)

    def _whole(self) -> Report:
        cases = sorted(
            filter(self._is_own, self._open_cases()), key=lambda case: case.state not in NEEDS_PERSON
        )
        asking = [each for each in self._book.live.values() if each.state == ChangeState.PENDING]
        shown = filter(None, map(self._store.change, self._on_phone()))
        answered = [each for each in shown if each.state != ChangeState.PENDING]
        silences: list[Silence] = self._store.get("silences", list[Silence], [])
        return Report(
            status=self._status(),
            incidents=tuple(map(self._incident, cases[:MOST_LISTED])),
            cards=tuple(map(self._card, answered + asking[:MOST_LISTED])),
            silences=tuple(
                Silenced(each.name[:300], each.until, each.window) for each in silences[:MOST_LISTED]
            ),
        )

    def _incident(self, case: Case) -> Incident:
        title, cause, advice = (
            wording.line(each, 400) for each in self._store.mask([case.title, case.cause, case.advice])
        )
        return Incident(
            id=case.id,
            name=wording.name_of(case),
            title=title,
            state=case.state,
            cause=cause,
            advice=advice,
            is_silenced=case.silenced,
        )

    def _card(self, change: Change) -> Card:
        card = card_of(self._config, self._store, change, self._undoable)
        if card.state != ChangeState.PENDING:
            return replace(card, diff="", grounds=(), reason="", result=card.result[:2000])
        cut = f"\n[the diff is cut; all of it, on {card.host}: guardian explain {card.change}]"
        diff = card.diff if len(card.diff) <= LONGEST_DIFF else card.diff[:LONGEST_DIFF] + cut
        return replace(card, diff=diff, grounds=tuple(each[:2000] for each in card.grounds[:20]))

    def _fitted(self, report: Report) -> Report:
        """The newest approvals wait until the older have been answered. The status still counts them."""
        while report.cards and len(msgspec.json.encode(report)) > ROOM:
            report = replace(report, cards=report.cards[:-1])
        return report
