"""All that one URL has not been told, however much it is. What does not fit in a message is counted."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from guardian.config.tables import Config
from guardian.outputs import news
from guardian.outputs.messages import Message, compose
from guardian.outputs.views import View
from plumbing.words import plural
from state.events import kind_of
from state.store import Store


@dataclass
class Backlog:
    events: list[View] = field(default_factory=list)  # oldest first
    older: Counter[str] = field(default_factory=Counter)  # the rest of the news, by headline
    expired: int = 0  # events that were deleted while they waited
    covered: set[int] = field(default_factory=set)  # the numbers of the events that it tells of or counts

    def message(self, config: Config, store: Store, room: int) -> Message:
        notes = ""
        if self.older:
            listed = ", ".join(f"{headline} ({count:,})" for headline, count in self.older.most_common(5))
            notes += f"\n\nBefore these, {plural(self.older.total(), 'event')}, such as: {listed}."
        if self.expired:
            notes += f"\n\n{plural(self.expired, 'event')} passed `retention` while no message got through."
        if not self.events:
            return Message(f"Guardian {config.name}: news was lost", notes.strip(), "warning")
        message = compose(config, store, self.events, room - len(notes))
        return message._replace(body=message.body + notes)


def newest_first(store: Store, after: int, upto: int) -> Iterator[View]:
    """In pages that are short enough for `news.between` to give each of them whole."""
    for end in range(upto, after, -news.MOST_EVENTS):
        yield from reversed(news.between(store, max(end - news.MOST_EVENTS, after), end))


def gather(store: Store, after: int, upto: int, is_wanted: Callable[[View], bool]) -> Backlog:
    """The newest events, and those older ones that still wait for a person."""
    backlog, still_open = Backlog(), {case.id for case in store.live_cases() if not case.closed}
    for event in filter(is_wanted, newest_first(store, after, upto)):
        backlog.covered.add(event["seq"])
        kind = event["kind"]
        still_waits = kind == "pending" or (
            kind_of(event).needs_person and event.get("incident") in still_open
        )
        if len(backlog.events) < news.MOST_EVENTS or still_waits:
            backlog.events.append(event)
        elif news.is_news(event):
            backlog.older[kind_of(event).headline] += 1
    backlog.events = without_loose_ends(backlog.events[::-1])
    return backlog


def without_loose_ends(events: list[View]) -> list[View]:
    """A cut may have left a story with none of its news."""
    told = {event.get("incident") for event in events if news.is_news(event)}
    return [event for event in events if event.get("incident") in told]


def expired(store: Store, first: int, last: int) -> int:
    """How many of these events are no longer stored."""
    kept: int = store.query("SELECT count(*) FROM events WHERE seq BETWEEN ? AND ?", first, last)[0][0]
    return max(last - first + 1 - kept, 0)
