"""The phone channels of one Guardian. They show the cards of any host, and pass on the orders for it."""

import json
import math
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from guardian.act import ordering
from guardian.config.notify import SEVERITIES, Severity
from guardian.config.tables import Config
from guardian.core.jobs import Jobs
from guardian.core.pulse import Pulse
from guardian.outputs import severity
from guardian.outputs.outages import Outages
from guardian.outputs.phone import cards
from guardian.outputs.phone.asking import Ask, Asking
from guardian.outputs.phone.cards import Card
from guardian.outputs.phone.desk import FACTS, Desk
from guardian.outputs.phone.news import PhoneNews
from guardian.outputs.phone.notices import Notice
from guardian.outputs.phone.service import Service
from guardian.outputs.phone.services import services
from guardian.outputs.phone.taps import Order, Taps
from guardian.outputs.recipients import explain
from state.queries import NotFound
from state.records import Answer
from state.store import StorageError

# What it means when a part fails, and when it works again.
PARTS = {
    "sending": ("a message with buttons waits, and is sent again", "takes messages with buttons again"),
    "listening": ("taps are not heard for now", "hears taps again"),
    "buttons": ("messages go without buttons", "has buttons again"),
}
_TOUCHED = """
    SELECT id FROM changes WHERE id IN (SELECT value FROM json_each(?1)) AND (
        json_extract(CAST(body AS TEXT), '$.case') IN (SELECT incident FROM events WHERE seq > ?2)
        OR id IN (SELECT json_extract(CAST(body AS TEXT), '$.change') FROM events WHERE seq > ?2))"""


class Phones:
    def __init__(
        self, config: Config, pulse: Pulse, jobs: Jobs, outages: Outages, undoable: Collection[str], ask: Ask
    ) -> None:
        self._config, self._pulse, self._jobs, self._store = config, pulse, jobs, pulse.book.store
        self._outages, self._undoable = outages, undoable
        # Gets each order for another host, on a thread on which it may block. If it raises OSError, it gets
        # the order again, and later taps wait.
        self.order_elsewhere: Callable[[Order], Answer] = _unknown_host
        self.recipients: list[PhoneNews] = []
        self._desks: list[Desk] = []
        self._starts: list[Callable[[], None]] = []
        self._reported: dict[str, str] = {}
        self._followed: int | None = None  # the last event that this host's cards know of
        notify = config.file.notify
        for service in services(notify):
            desk = Desk(
                service, self._store, notify.buttons_last.total_seconds(), partial(self._report, service)
            )
            news, asking = PhoneNews(config, desk, undoable), Asking(config, desk, ask)
            taps = Taps(desk, notify.silence_for.total_seconds(), partial(self._order, news), asking.take)
            self._desks.append(desk)
            self.recipients.append(news)
            self._starts += [desk.start, taps.start, asking.start]
        others = "".join(" AND name NOT GLOB ?" for _ in self._desks)
        own = (f"{desk.fact}*" for desk in self._desks)
        pulse.book.batch.execute(f"DELETE FROM facts WHERE name GLOB '{FACTS}*'{others}", *own)

    def show(self, notice: Notice, level: Severity) -> None:
        """Another host's, as a new message. From any thread; it is stored, or this raises StorageError."""
        for desk in self._desks:
            if SEVERITIES.index(level) >= SEVERITIES.index(desk.least):
                desk.show(replace(notice, heeds_quiet=level != "critical"), is_news=True)

    def follow(self, card: Card) -> None:
        """Likewise, but it only takes the place of the message for the same change, if there is one."""
        notice = replace(cards.notice_of(card), heeds_quiet=card.severity != "critical")
        for desk in self._desks:
            if desk.has(notice.key):
                desk.show(notice)

    def attend(self) -> float:
        if not self._pulse.has_started:
            return math.inf
        if (newest := self._pulse.newest_event()) != self._followed and not self._pulse.book.stall:
            with suppress(StorageError):
                self._follow()
                self._followed = newest
        is_quiet = severity.is_quiet(self._config, self._pulse.book.wall)
        for desk in self._desks:
            if desk.is_quiet != is_quiet:
                desk.is_quiet = is_quiet
                desk.stir()
        while self._starts:
            self._starts.pop(0)()
        return math.inf

    def _follow(self) -> None:
        """Brings this host's cards up to date, whoever has answered them."""
        prefix = cards.key_of(self._config.name, "")
        keys = {notice.key for desk in self._desks for notice in desk.notices()}
        ids = [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]
        if ids and self._followed is not None:
            ids = [id for (id,) in self._store.query(_TOUCHED, json.dumps(ids), self._followed)]
        for change in filter(None, map(self._store.change, ids)):
            notice = cards.notice_of(cards.card_of(self._config, self._store, change, self._undoable))
            for desk in self._desks:
                if desk.has(notice.key):
                    desk.show(notice)

    def _order(self, news: PhoneNews, order: Order) -> Answer:
        if order.host != self._config.name:
            return self.order_elsewhere(order)
        if order.verb == "review":
            return Answer(True, news.review(order.subject))
        try:
            more = {"by": order.by, "seconds": order.seconds, "sight": order.sight}
            return ordering.order(self._store, order.verb, order.subject, "", 0, order.id, **more)
        except NotFound as error:
            return Answer(False, str(error))

    def _report(self, service: Service, part: str, problem: str) -> None:
        """From any thread."""
        key, (down, up) = f"{service.hash} {part}", PARTS[part]
        if self._reported.get(key) == problem:
            return
        self._reported[key] = problem
        if problem:
            problem = explain(self._store, service.label, problem)
            self._jobs.inbox.put(lambda: self._outages.begin(key, problem, down))
        else:
            self._jobs.inbox.put(lambda: self._outages.end(key, f"{service.label} {up}"))

    def close(self) -> None:
        for desk in self._desks:
            desk.close()


def _unknown_host(order: Order) -> Answer:
    return Answer(False, f"this Guardian cannot reach {order.host}")
