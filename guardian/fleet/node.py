"""An enrolled daemon's part in its fleet. It is an `Output`."""

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, cast

from guardian.config.fleet import SENSOR
from guardian.config.tables import Config
from guardian.core.jobs import Jobs
from guardian.core.pulse import Pulse
from guardian.fleet import enrolling, letters, obeying
from guardian.fleet.contents import Call, Command, Join
from guardian.fleet.door import Door
from guardian.fleet.head import Head
from guardian.fleet.keys import Peer
from guardian.fleet.letters import LASTS, MOST_MISSED, Presence
from guardian.fleet.post import Post
from guardian.fleet.relay import Relay
from guardian.fleet.reporting import Reporter
from guardian.fleet.roll import Heard, Roll
from guardian.fleet.roster import RosterFile
from guardian.fleet.watch import Watch
from guardian.io.broker import Broker
from guardian.outputs import topics
from guardian.outputs.recipients import Recipient
from sensors.base import Sensor
from sensors.fleet import FleetSensor
from state.records import Answer
from state.store import StorageError

if TYPE_CHECKING:
    from guardian.outputs.phone.phones import Phones

LONGEST_BEAT = 60  # seconds between two reports
MOST_UNECHOED = 3
NO_ECHO = f"its reports do not come back; let this host read and write {topics.ROOT}/# on the broker"


class Node:
    def __init__(
        self,
        config: Config,
        pulse: Pulse,
        jobs: Jobs,
        broker: Broker,
        sensors: Mapping[str, Sensor],
        undoable: Collection[str],
    ) -> None:
        self._config, self._pulse, self._jobs, self._broker = config, pulse, jobs, broker
        self._book, self._store = book, store = pulse.book, pulse.book.store
        self._file = file = RosterFile(config.state_dir)
        if (roster := file.read()) is None:
            raise StorageError("this host has just left its fleet; start it again")
        self._keys, self._head = keys, head = file.keys(roster.name), roster.head
        self._post = post = Post(keys, broker, store.clock.wall)
        self._door = Door(keys, file, post, store, self._serve)
        self._roll = Roll(keys, self._trusts, store.clock.wall)
        self._watch = Watch(config, book, self._roll, keys.peer)
        self._sensor = cast(FleetSensor, sensors[SENSOR])
        self._sensor.say(self._watch.faults)
        self.head = Head(store, file, post, self._roll, broker) if roster.is_head else None
        self._relay = relay = (
            None
            if roster.is_head or config.file.notify.has_phones
            else Relay(config, store, post, head, undoable, jobs.nudge)
        )
        self.recipients: list[Recipient] = [relay] if relay else []
        self._reporter = Reporter(config, pulse, undoable, relay.on_phone if relay else list, roster.is_head)
        self._beat = min(config.file.fleet.silent_after.total_seconds() / 3, LONGEST_BEAT)
        self._is_open = self._must_judge = False
        self._unfollowed: set[Peer] = set()
        self._said: object = None  # on this connection
        self._dated, self._beat_at, self._unechoed = 0.0, 0.0, 0
        self._subscriptions: dict[str, Callable[[], None]] = {}
        self._listen()
        broker.on_change(lambda: jobs.inbox.put(self._begin_again))

    def use(self, phones: "Phones") -> None:
        if self.head:
            self.head.use(phones)

    def _serve(self, sender: Peer, call: Call) -> Answer:
        if isinstance(call, Command):
            return obeying.obey(self._store, self._file, self._relay, sender, call)
        if isinstance(call, Join):
            return enrolling.admit(self._store, self._file, sender, call)
        assert self.head  # the door has seen to that
        answer = self.head.take(sender, call)
        self._jobs.nudge()
        return answer

    def _trusts(self, peer: Peer) -> bool:
        """For its report."""
        if not self.head:
            return peer in (self._keys.peer, self._head, *self._watch.tellers)
        with suppress(StorageError):
            return bool((roster := self._file.read()) and roster.trusts(peer))
        return False

    def _listen(self) -> None:
        me, tellers = self._keys.peer, self._watch.tellers
        peers = me, self._head, *(tellers if me in tellers else ())
        wanted = {f"{topics.ROOT}/+/report"} if self.head else {topics.report(each.name) for each in peers}
        for topic in self._subscriptions.keys() - wanted:
            self._subscriptions.pop(topic)()
        for topic in wanted - self._subscriptions.keys():
            self._subscriptions[topic] = self._broker.subscribe(topic, self._receive)

    def _receive(self, topic: str, payload: bytes, is_retained: bool) -> None:
        """On the network thread. A member's report that changes nothing does not wake the head's loop."""
        if (heard := self._roll.take(topic, payload, is_retained)) is None:
            return
        sender, head = heard.sender, self.head
        is_plain = head and sender != self._head and self._watch.faults.get(sender.name) == ""
        if not is_plain or (head and head.has_news_for_phones(sender)):
            self._jobs.inbox.put(partial(self._hear, heard, is_retained))

    def _hear(self, heard: Heard, is_retained: bool) -> None:
        if heard.sender == self._keys.peer and not is_retained:
            self._watch.hear_echo(heard.at)
            self._unechoed = 0
        self._unfollowed.add(heard.sender)
        self._must_judge = True

    def _begin_again(self) -> None:
        self._said, self._unechoed = None, 0
        self._watch.begin_again()

    def attend(self) -> float:
        if not self._pulse.has_started:
            return math.inf
        if not self._is_open:
            self._is_open = True
            self._door.open()
        with suppress(StorageError):
            self._keep_watch()
        if self._broker.problem:
            return math.inf
        due, now = self._reporter.update(), self._book.now
        saying = self._reporter.report, self._presence()
        if now >= self._beat_at:
            self._unechoed += 1
            self._sensor.say(self._watch.faults, NO_ECHO * (self._unechoed > MOST_UNECHOED))
        if saying != self._said or now >= self._beat_at:
            self._publish(saying[1])
            # The will of an earlier connection may have come late, or be left from before `status = false`.
            online = topics.ONLINE if topics.will(self._config) else ""
            self._broker.announce(topics.availability(self._config.name), online)
            self._said, self._beat_at = saying, now + self._beat
        return min(due, self._beat_at)

    def _keep_watch(self) -> None:
        if self._must_judge and (roster := self._file.read()):
            self._must_judge = False
            self._watch.judge(roster)
            self._sensor.say(self._watch.faults)
            self._listen()
        for peer in list(self._unfollowed):
            if self.head and peer != self._head:
                self.head.follow(peer)
            self._unfollowed.remove(peer)

    def _presence(self, has_stopped: bool = False) -> Presence:
        settings, watch = self._config.file.fleet, self._watch
        missed = sorted(name for name, fault in watch.faults.items() if fault) if self.head else []
        return Presence(
            patience=(settings.stopped_for if has_stopped else settings.silent_after).total_seconds(),
            has_stopped=has_stopped,
            tells=self._config.file.notify.tells_anyone,
            missed=tuple(missed[:MOST_MISSED]),
            deputies=tuple(each for each in watch.tellers if each != self._head) if self.head else (),
        )

    def _publish(self, presence: Presence) -> None:
        # Only a newer report counts, so a small step back of the clock is bridged.
        wall = self._store.clock.wall()
        self._dated = self._dated + 0.001 if wall <= self._dated < wall + LASTS else wall
        letter = letters.write(
            self._keys, "report", self._head, self._dated, self._reporter.report, "", presence
        )
        self._broker.announce(topics.report(self._keys.peer.name), letter)

    def close(self) -> None:
        """Before the broker's connection closes."""
        self._door.close()
        self._post.close()
        with suppress(StorageError):
            if self._file.read():
                self._publish(self._presence(has_stopped=True))
            else:
                self._broker.announce(topics.report(self._keys.peer.name), b"")
