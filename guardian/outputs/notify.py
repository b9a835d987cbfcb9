"""Tells a person. The stored events are the outbox, and each recipient has its own place in them."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from guardian.config.tables import Config
from guardian.core.jobs import Jobs
from guardian.core.pulse import Pulse
from guardian.outputs import CURSORS, backlog, news, severity
from guardian.outputs.messages import Message
from guardian.outputs.outages import Outages
from guardian.outputs.recipients import Recipient, addresses, explain
from guardian.outputs.views import View
from plumbing.tools import Offload
from state.queries import wall_of
from state.records import CaseState
from state.store import StorageError, Store

TOLD_EARLY = "notify_early"  # the stored fact that lists what was sent ahead of news that quiet hours hold
ADDED_AT = "notify_added"  # and the one that has the newest event at the time when each recipient was added
FIRST_RETRY, LONGEST_RETRY = 2, 300
BURST, STORM_GAP = 6, 600  # messages on one topic at once, and the seconds between further ones
WARM_UP = 10  # seconds before a message is due, from which Apprise is loaded
CAUSE_WITHIN = 5  # seconds for which a new incident's message waits for its cause
START_GAP = 10  # seconds without another, after which all that was broken at the start is taken to be known
LONGEST_HOLD = 30  # seconds by which these two may put a message off
CLOSE_WITHIN = 3


def send_test(config: Config, children: Offload, store: Store) -> list[str]:
    """Sends a message to each URL now, and gives the problems."""
    problems = []
    for address in addresses(config, children, store):
        try:
            address.send(Message(f"Guardian {config.name}: test", "Notifications work.", "info"))
        except OSError as error:
            problems.append(explain(store, address.label, str(error)))
    return problems


class Channel:
    """When one recipient's next message is due."""

    def __init__(self, recipient: Recipient, cursor: int) -> None:
        self.recipient = recipient
        self.scanned = cursor  # the last event that was looked at
        self.thread: threading.Thread | None = None
        self.is_warm = self.is_quiet = False
        self.failures = 0
        self.alarm_told = ""
        self.waiting: dict[tuple[str, bool], float] = {}  # by topic: when its news is due
        self.openings: dict[str, float] = {}  # by incident: when it opened
        self.retry_at = self.start_known_at = 0.0
        self._paid_until: dict[tuple[str, bool], float] = {}

    def expect(self, event: View, ripe_at: float) -> None:
        topic = news.topic(event)
        allowed_at = self._paid_until.get(topic, -math.inf) - (BURST - 1) * STORM_GAP
        self.waiting[topic] = min(self.waiting.get(topic, math.inf), max(ripe_at, allowed_at))

    @property
    def due(self) -> float:
        return max(min(self.waiting.values(), default=math.inf), self.retry_at)

    def delivered(self, now: float) -> None:
        for topic in self.waiting:
            paid_until = max(self._paid_until.get(topic, now), now) + STORM_GAP
            self._paid_until[topic] = min(paid_until, now + BURST * STORM_GAP)
        self.waiting, self.openings, self.failures, self.is_warm = {}, {}, 0, False

    def failed(self, now: float) -> None:
        self.retry_at = now + min(FIRST_RETRY * 2 ** min(self.failures, 20), LONGEST_RETRY)
        self.failures += 1


class Notifier:
    def __init__(
        self,
        config: Config,
        pulse: Pulse,
        jobs: Jobs,
        children: Offload,
        outages: Outages,
        phones: Sequence[Recipient],
    ) -> None:
        self._config, self._pulse, self._jobs = config, pulse, jobs
        self._book, self._store, self._outages = pulse.book, pulse.book.store, outages
        self._group = config.file.notify.group.total_seconds()
        recipients = [*addresses(config, children, self._store), *phones]
        self._cursors, self._added_at = self._places([each.hash for each in recipients])
        early: dict[str, set[int]] = self._store.get(TOLD_EARLY, dict[str, set[int]], {})
        self._early = {hash: early.get(hash, set()) for hash in self._cursors}
        self._outages.keep_only(self._cursors)
        self.channels = [Channel(each, self._cursors[each.hash]) for each in recipients]
        for channel in self.channels:
            if self._outages.get(channel.recipient.hash):  # even if all that waited has passed `retention`
                channel.expect({"kind": "notify_down"}, self._book.now)

    def _places(self, hashes: list[str]) -> tuple[dict[str, int], dict[str, int]]:
        """By recipient: how far it has been told, and up to where it gets only the approvals that wait.

        A new one starts from now. If another went as it came, it is a correction, and gets what waited.
        """
        stored: dict[str, int] = self._store.get(CURSORS, dict[str, int], {})
        added: dict[str, int] = self._store.get(ADDED_AT, dict[str, int], {})
        if stored.keys() == set(hashes):
            return stored, added
        left_behind = [
            max(cursor, added.get(hash, 0)) for hash, cursor in stored.items() if hash not in hashes
        ]
        start = min(left_behind, default=self._store.newest_event())
        first = min([start, *(seq - 1 for seq in news.waiting_approvals(self._store))])
        cursors = {hash: stored.get(hash, first) for hash in hashes}
        added = {hash: added.get(hash, 0) if hash in stored else start for hash in hashes}
        self._book.batch.put(CURSORS, cursors)
        self._book.batch.put(ADDED_AT, added)
        return cursors, added

    def attend(self) -> float:
        newest, alarm = self._pulse.newest_event(), self._alarm()
        is_quiet = severity.is_quiet(self._config, self._book.wall)
        return min(self._serve(each, newest, alarm, is_quiet) for each in self.channels)

    def _alarm(self) -> str:
        """News of a full disk comes from memory, as do the incidents that cannot be stored meanwhile."""
        if not self._book.stall:
            return ""
        titles = [
            f"{case.rule}: {case.title[:100]}"
            for case in reversed(self._book.cases.values())
            if not (case.closed or case.silenced)
        ]
        open_now = f" Open now ({len(titles)}): {'; '.join(titles[:5])}" if titles else ""
        return f"{self._book.stall}. Nothing is done or spent until it can be written.{open_now}"

    def _serve(self, channel: Channel, newest: int, alarm: str, is_quiet: bool) -> float:
        if channel.thread:
            return math.inf
        now = self._book.now
        if is_quiet != channel.is_quiet:  # what is due has changed, so all that waits is looked at again
            channel.is_quiet, channel.waiting = is_quiet, {}
            channel.scanned = self._cursors[channel.recipient.hash]
        if not alarm:
            channel.alarm_told = ""
        elif alarm != channel.alarm_told:
            channel.expect({"kind": "storage_down"}, now + self._group)
        if newest > channel.scanned:
            with suppress(StorageError):
                self._scan(channel, newest)
        due = self._due(channel)
        if now >= due:
            self._deliver(channel, alarm)
        elif channel.is_warm or channel.failures:
            return due
        elif now < due - WARM_UP:
            return due - WARM_UP
        else:  # Apprise takes seconds to load, which may as well pass while the news gathers
            channel.is_warm = True
            self._run(channel, channel.recipient.warm_up, lambda _problem: None)
        return math.inf

    def _is_wanted(self, channel: Channel, event: View) -> bool:
        least = "critical" if channel.is_quiet else channel.recipient.least
        hash = channel.recipient.hash
        is_told = event["seq"] in self._early[hash]
        is_old = event["seq"] <= self._added_at.get(hash, 0) and event["kind"] != "pending"
        return not (is_told or is_old) and severity.is_sent(self._config, event, least)

    def _scan(self, channel: Channel, newest: int) -> None:
        for event in backlog.newest_first(self._store, channel.scanned, newest):
            if news.is_news(event) and self._is_wanted(channel, event):
                # By its age, so that a restart does not put it off anew.
                happened_at = self._book.now - max(self._book.wall - wall_of(event), 0)
                channel.expect(event, happened_at + self._group)
                if event["kind"] == "opened" and "incident" in event:
                    channel.openings[event["incident"]] = happened_at
                if news.was_broken_at_start(event):
                    channel.start_known_at = max(channel.start_known_at, happened_at + START_GAP)
        channel.scanned = newest

    def _due(self, channel: Channel) -> float:
        """A message waits a little for what belongs in it."""
        complete_at = channel.start_known_at
        for id, opened_at in channel.openings.items():
            case = self._book.cases.get(id)
            if case and case.subject and case.state in (CaseState.OPEN, CaseState.CHANGING):
                complete_at = max(complete_at, opened_at + CAUSE_WITHIN)
        return max(channel.due, min(complete_at, channel.due + LONGEST_HOLD))

    def _run(self, channel: Channel, work: Callable[[], object], then: Callable[[str], None]) -> None:
        def finish(problem: str) -> None:
            channel.thread = None
            then(problem)

        channel.thread = self._jobs.run_aside(work, finish)

    def _deliver(self, channel: Channel, alarm: str) -> None:
        recipient, upto, book, store = channel.recipient, channel.scanned, self._book, self._store
        unstored = [{"kind": "storage_down", "text": alarm}] if alarm and alarm != channel.alarm_told else []
        outage, has_sent = self._outages.get(recipient.hash), False

        def send() -> None:
            nonlocal has_sent
            if unstored:  # beside an alarm the store is left alone, since it may not even be readable
                has_sent = recipient.deliver(backlog.Backlog(store.mask(unstored)))
                return
            after = self._cursors[recipient.hash]
            waiting = backlog.gather(store, after, upto, lambda event: self._is_wanted(channel, event))
            if outage and not channel.is_quiet:
                waiting.expired = backlog.expired(store, outage.began, upto)
            if waiting.events or waiting.expired:
                has_sent = recipient.deliver(waiting)
            self._note_told(channel, waiting.covered, upto)

        def sent(problem: str) -> None:
            if problem:
                problem = explain(store, recipient.label, problem)
                self._outages.begin(recipient.hash, problem, "news waits, and is sent again", upto)
                channel.failed(book.now)
                return
            if has_sent:  # or else all that waited is stale, which says nothing of the service
                self._outages.end(recipient.hash, f"{recipient.label} takes messages again")
            channel.delivered(book.now)
            channel.alarm_told = alarm
            if unstored:
                channel.scanned = self._cursors[recipient.hash]

        self._run(channel, send, sent)

    def _note_told(self, channel: Channel, told: set[int], upto: int) -> None:
        """In quiet hours the cursor stays before what is held."""
        hash = channel.recipient.hash
        if channel.is_quiet:
            self._early[hash] = self._early[hash] | told
        else:
            self._cursors[hash], self._early[hash] = upto, set()
        with suppress(StorageError), self._store.write() as batch:
            batch.put(CURSORS, self._cursors)
            batch.put(TOLD_EARLY, self._early)

    def close(self) -> None:
        """Lets a message that is on its way arrive and be noted, or the next start would repeat it."""
        deadline = time.monotonic() + CLOSE_WITHIN
        for channel in self.channels:
            if channel.thread and self._book.now >= channel.due:
                channel.thread.join(max(deadline - time.monotonic(), 0))
