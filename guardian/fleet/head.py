"""What only the head does: it tells its members' news, and passes on what the owner answers."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from guardian.config.notify import Severity
from guardian.fleet import commanding, listing
from guardian.fleet.contents import Command, News
from guardian.fleet.door import Refused
from guardian.fleet.keys import Peer
from guardian.fleet.post import Post
from guardian.fleet.roll import Roll
from guardian.fleet.roster import RosterFile
from guardian.io.broker import Broker
from guardian.outputs import topics
from guardian.outputs.allowance import Allowance
from guardian.outputs.messages import LONGEST, Message
from guardian.outputs.phone.cards import Card, change_in, key_of
from guardian.outputs.phone.notices import MOST_BUTTONS, Notice
from guardian.outputs.views import View
from guardian.outputs.wording import line
from plumbing.terminal_text import plain
from state.records import Answer
from state.store import Batch, Store

if TYPE_CHECKING:
    from guardian.outputs.phone.phones import Phones
    from guardian.outputs.phone.taps import Order

MOST_NOTICES, NOTICES_WITHIN = 60, 600  # from one member; the rest waits there
LEVELS = "info", "success", "warning", "failure"


class Head:
    def __init__(self, store: Store, roster: RosterFile, post: Post, roll: Roll, broker: Broker) -> None:
        self._store, self._roster, self._post, self._roll, self.broker = store, roster, post, roll, broker
        self._phones: Phones | None = None
        self._allowances: dict[str, Allowance] = {}
        self._followed: dict[str, tuple[Card, ...]] = {}
        self._offline: set[str] = set()
        broker.subscribe(f"{topics.ROOT}/+/availability", self._note_availability)

    def use(self, phones: "Phones") -> None:
        self._phones, phones.order_elsewhere = phones, self._pass_on

    def hosts(self) -> list[View]:
        roster, now = self._roster.read(), self._store.clock.wall()
        return listing.worst_first(listing.enrolled(roster, self._roll, self._offline, now) if roster else [])

    def command(self, host: str, order: Command) -> Answer:
        return commanding.command(self._store, self._post, self._roster.read(), host, order)

    def _pass_on(self, tap: "Order") -> Answer:
        order = Command(
            verb=tap.verb, subject=tap.subject, sight=tap.sight, seconds=tap.seconds, by=tap.by, id=tap.id
        )
        return self.command(tap.host, order)

    def _note_availability(self, topic: str, payload: bytes, _retained: bool) -> None:
        """Anyone on the broker can say this, so it can only make a host look worse."""
        id = topic.split("/")[1]
        if payload != topics.OFFLINE.encode():
            self._offline.discard(id)
        elif len(self._offline) < listing.MOST_HOSTS:
            self._offline.add(id)

    def has_news_for_phones(self, host: Peer) -> bool:
        return bool(self._phones) and self._cards(host) != self._followed.get(host.name, ())

    def follow(self, host: Peer) -> None:
        """Brings the host's cards on the phone up to date. Raises StorageError."""
        cards = self._cards(host)
        for card in cards:
            if self._phones:
                self._phones.follow(replace(card, host=host.name, link=_link(card.link)))
        self._followed[host.name] = cards

    def _cards(self, host: Peer) -> tuple[Card, ...]:
        heard = self._roll.of(host)
        return heard.report.cards if heard and heard.report else ()

    def take(self, sender: Peer, news: News) -> Answer:
        """It is stored before the member is answered."""
        store, fact = self._store, f"fleet_news:{sender.name}"
        if store.get(fact, str, "") == news.id:
            return Answer(True, "it has come before")
        allowance = self._allowances.setdefault(sender.name, Allowance(MOST_NOTICES, NOTICES_WITHIN))
        if not all(allowance.take(store.now()) for _ in news.notices or [None]):
            raise Refused(f"it has sent {MOST_NOTICES} messages within {NOTICES_WITHIN // 60} minutes")
        batch = Batch(store)
        for notice in (_vetted(sender.name, each) for each in news.notices):
            level = notice.message.loudness if notice.key and not news.is_for_phones else news.severity
            if self._phones and (notice.key or news.is_for_phones):
                self._phones.show(replace(notice, key=notice.key or key_of(sender.name, news.id)), level)
            if not news.is_for_phones:
                _record(batch, sender.name, notice, level)
        batch.put(fact, news.id)
        with store.write(batch):
            pass
        if any(each.key for each in news.notices):  # a report may have overtaken a card
            self.follow(sender)
        return Answer(True, "taken")


def _vetted(host: str, notice: Notice) -> Notice:
    """Whatever a member sends, it goes under that member's name, and its buttons order no other host."""
    title, body, level, loudness, link = notice.message
    title = line(f"Guardian {host}: {title.partition(': ')[2]}", 200)
    message = Message(
        title, plain(body)[:LONGEST], level if level in LEVELS else "info", loudness, _link(link)
    )
    offers = (replace(each, host=host, detail=line(each.detail, 40)) for each in notice.offers[:MOST_BUTTONS])
    return Notice(notice.key and key_of(host, change_in(notice.key)[:64]), message, tuple(offers))


def _link(link: str) -> str:
    return link if link.startswith(("http://", "https://")) and link.isprintable() and len(link) < 500 else ""


def _record(batch: Batch, host: str, notice: Notice, severity: Severity) -> None:
    """From the journal it is told as the head's own news is, with its quiet hours and its limits."""
    title, body, level, loudness, link = notice.message
    if notice.key:
        approvals = (each for each in notice.offers if each.verb == "approve")
        body += "".join(
            f"\nTo allow it: {listing.approval(host, each.subject, each.sight)}" for each in approvals
        )
    batch.record(
        "relayed",
        f"{title}\n{body}",
        host=host,
        level=level,
        loudness=loudness,
        severity=severity,
        link=link,
        is_on_card=bool(notice.key) or None,
        offers=None if notice.key else [[each.verb, each.subject, each.detail] for each in notice.offers],
    )
