"""A member's news, for the head to tell. As for any `Recipient`, it waits in the journal meanwhile."""

import dataclasses
from collections.abc import Callable, Collection

from guardian.config.fleet import RULE
from guardian.config.notify import SEVERITIES, Severity
from guardian.config.tables import Config
from guardian.fleet import letters
from guardian.fleet.contents import News
from guardian.fleet.keys import Peer
from guardian.fleet.post import Post
from guardian.outputs import severity
from guardian.outputs.backlog import Backlog
from guardian.outputs.messages import Message
from guardian.outputs.phone.cards import change_in
from guardian.outputs.phone.desk import KEPT_FOR
from guardian.outputs.phone.news import ASKING, PhoneNews
from guardian.outputs.phone.notices import Notice, Offer
from guardian.outputs.recipients import hash_of
from guardian.outputs.views import View
from state.store import StorageError, Store

FACT = "fleet_cards"
MOST_FOLLOWED = 40  # cards that are kept up to date on the head's phone


class Relay:
    least: Severity = "info"

    def __init__(
        self,
        config: Config,
        store: Store,
        post: Post,
        head: Peer,
        undoable: Collection[str],
        changed: Callable[[], None],
    ) -> None:
        self._config, self.store, self._post, self._head = config, store, post, head
        self._undoable, self._changed = undoable, changed
        self.hash, self.label = hash_of(head.signing.hex()), f"{head.name}, the fleet's head"
        self._has_urls = config.file.notify.tells_anyone
        self._sent_at: dict[str, float] = store.get(FACT, dict[str, float], {})

    def on_phone(self) -> list[str]:
        """The ids of the changes whose cards were sent."""
        return [id for id, at in self._sent_at.items() if at > self.store.now() - KEPT_FOR]

    def warm_up(self) -> None:
        """There is nothing to load."""

    def deliver(self, waiting: Backlog) -> bool:
        bundle, events = Bundle(self), list(filter(self._is_passed_on, waiting.events))
        PhoneNews(self._config, bundle, self._undoable).deliver(dataclasses.replace(waiting, events=events))
        severities = (severity.of_event(self._config, event) for event in events)
        id = hash_of(str(sorted(waiting.covered))) if waiting.covered else letters.new_id()
        self._send(id, max(severities, key=SEVERITIES.index, default="warning"), bundle, self._has_urls)
        return bool(bundle.notices)

    def review(self, offered: str, id: str) -> str:
        """Raises OSError."""
        said = PhoneNews(self._config, bundle := Bundle(self), self._undoable).review(offered)
        self._send(id, "critical", bundle, is_for_phones=True)  # whoever has tapped is awake
        return said

    def _is_passed_on(self, event: View) -> bool:
        """The head has its own news of the broker and of silent hosts, and needs it from no member."""
        if self._has_urls:  # those lack only buttons
            return event["kind"] in ASKING and "change" in event
        return event.get("rule") != RULE and not event["kind"].startswith("broker_")

    def _send(self, id: str, level: Severity, bundle: "Bundle", is_for_phones: bool) -> None:
        if not bundle.notices:
            return
        try:
            self._follow([change_in(each.key) for each in bundle.notices if each.key])
        except StorageError as error:
            raise OSError(str(error)) from None
        news = News(id=id, severity=level, notices=tuple(bundle.notices), is_for_phones=is_for_phones)
        if not (answer := self._post.call(self._head, news)).ok:
            raise ConnectionError(answer.text)

    def _follow(self, changes: list[str]) -> None:
        if changes:
            sent_at = self._sent_at | dict.fromkeys(changes, self.store.now())
            self._sent_at = dict(sorted(sent_at.items(), key=lambda each: each[1])[-MOST_FOLLOWED:])
            with self.store.write() as batch:
                batch.put(FACT, self._sent_at)
            self._changed()


class Bundle:
    """A `Display` that gathers what is shown on it, to be sent in one letter."""

    def __init__(self, relay: Relay) -> None:
        self._relay, self.store = relay, relay.store
        self.hash, self.label, self.least = relay.hash, relay.label, relay.least
        self.notices: list[Notice] = []

    def has(self, key: str) -> bool:
        return change_in(key) in self._relay.on_phone()

    def show(self, notice: Notice, is_news: bool = False) -> None:
        self.notices.append(notice)

    def tell(self, message: Message, offers: list[Offer]) -> None:
        self.notices.append(Notice("", message, tuple(offers)))
