"""This host's news, for a phone: each approval as a card of its own, and the rest as one message."""

from collections.abc import Collection
from dataclasses import replace
from typing import Protocol

from guardian.config.notify import Severity
from guardian.config.tables import Config
from guardian.outputs import wording
from guardian.outputs.backlog import Backlog, without_loose_ends
from guardian.outputs.messages import LONGEST, Message
from guardian.outputs.news import was_broken_at_start
from guardian.outputs.phone import cards
from guardian.outputs.phone.notices import MOST_BUTTONS, Notice, Offer
from guardian.outputs.text import one_line
from guardian.outputs.views import View
from plumbing.words import plural
from state.records import Change, ChangeState
from state.store import Store

MOST_CARDS = 3  # at once; more approvals than that come as a list, with a button that brings their cards
MOST_REVIEWED = 10  # cards for one tap on that button
ASKING = ("pending", "reminder", "worsened")
ON_THE_CARD = (*ASKING, "opened", "diagnosed", "recurring")
RESULTS = ("verified", "undone", "lapsed")  # a failure is on the card too, but must also ring


class Display(Protocol):
    """A `Desk`, or the way to one on another host."""

    store: Store
    hash: str
    label: str
    least: Severity

    def has(self, key: str) -> bool: ...

    def show(self, notice: Notice, is_news: bool = False) -> None: ...

    def tell(self, message: Message, offers: list[Offer]) -> None: ...


class PhoneNews:
    """A `Recipient`."""

    def __init__(self, config: Config, desk: Display, undoable: Collection[str]) -> None:
        self._config, self._desk, self._store, self._undoable = config, desk, desk.store, undoable
        self.hash, self.label, self.least = desk.hash, desk.label, desk.least

    def warm_up(self) -> None:
        """There is nothing to load."""

    def deliver(self, waiting: Backlog) -> bool:
        events = self._without_results([each for each in waiting.events if not each.get("is_on_card")])
        asked = self._pending(
            [each["change"] for each in events if each["kind"] in ASKING and "change" in each]
        )
        is_summary = len(asked) > MOST_CARDS or sum(map(was_broken_at_start, events)) > 1
        if not is_summary:
            ids = {change.id for change in asked}
            on_cards = {each.get("incident") for each in events if each.get("change") in ids}
            events = [e for e in events if e.get("incident") not in on_cards or e["kind"] not in ON_THE_CARD]
        rest = replace(waiting, events=without_loose_ends(events))
        if has_message := bool(rest.events or rest.expired):
            offers = [self._review(asked)] if is_summary and asked else self._offers(rest.events)
            self._desk.tell(rest.message(self._config, self._store, LONGEST - 300), offers)
        if not is_summary:
            self._show(asked)
        return has_message

    def review(self, offered: str) -> str:
        """Sends the cards of those changes that still wait."""
        asked = self._pending(offered.split())
        self._show(asked[:MOST_REVIEWED], rings=False)
        if rest := asked[MOST_REVIEWED:]:
            title, body = f"Guardian {self._config.name}: approval needed", f"{len(rest)} more are waiting."
            self._desk.show(
                Notice(f"review {rest[0].id}", Message(title, body, "info", "info"), (self._review(rest),))
            )
        return (
            f"{plural(len(asked), 'approval')} to answer, each in its own message"
            if asked
            else "nothing waits any more"
        )

    def _pending(self, ids: list[str]) -> list[Change]:
        changes = map(self._store.change, dict.fromkeys(ids))
        return [change for change in changes if change and change.state == ChangeState.PENDING]

    def _show(self, changes: list[Change], rings: bool = True) -> None:
        for change in changes:
            notice = cards.notice_of(cards.card_of(self._config, self._store, change, self._undoable))
            quiet = Notice(notice.key, notice.message._replace(loudness="info"), notice.offers)
            self._desk.show(notice if rings else quiet, is_news=True)

    def _without_results(self, events: list[View]) -> list[View]:
        """Those that have taken a card's place."""

        def is_result(event: View) -> bool:
            key = cards.key_of(self._config.name, event.get("change", ""))
            return event["kind"] in RESULTS and self._desk.has(key)

        ended = {each.get("incident") for each in events if is_result(each) and each["kind"] != "undone"}
        return [
            e for e in events if not (is_result(e) or (e["kind"] == "closed" and e.get("incident") in ended))
        ]

    def _review(self, changes: list[Change]) -> Offer:
        ids = " ".join(change.id for change in changes)
        return Offer("review", self._config.name, ids, plural(len(changes), "approval"))

    def _offers(self, events: list[View]) -> list[Offer]:
        """Undo for what was done unasked, and Silence for what is still wrong."""
        ids = list(dict.fromkeys(each["incident"] for each in events if "incident" in each))
        host, offers = self._config.name, []
        for case in filter(None, map(self._store.case, ids[:MOST_BUTTONS])):
            which = one_line(case.key or wording.name_of(case), 24) if len(ids) > 1 else ""
            change = self._store.change(case.changes[-1]) if case.changes else None
            is_told = change and any(each.get("change") == change.id for each in events)
            if change and is_told and change.stands and change.action in self._undoable:
                offers.append(Offer("undo", host, change.id, which))
            if case.kind == "incident" and not case.closed:
                offers.append(Offer("silence", host, case.id, which))
        for event in (each for each in events if each["kind"] == "relayed"):
            for verb, subject, detail in event.get("offers", ()):
                which = one_line(f"{event['host']} {detail}", 24) if events[1:] else detail
                offers.append(Offer(verb, event["host"], subject, which))
        return offers[:MOST_BUTTONS]
