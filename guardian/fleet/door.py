"""Lets a call in if it is for this host, is from one that may make it, is fresh, and comes the first time."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

import structlog
from msgspec import Struct

from guardian.fleet import letters
from guardian.fleet.contents import Call, Command, Join, News
from guardian.fleet.keys import Keys, Peer
from guardian.fleet.letters import LASTS, Letter
from guardian.fleet.post import Post
from guardian.fleet.roster import RosterFile
from guardian.outputs.allowance import Allowance
from guardian.outputs.wording import line
from plumbing.words import span
from state.records import Answer
from state.store import StorageError, Store

FACT = "fleet_letters"
MOST_WAITING = 200
MOST_REFUSALS, REFUSALS_WITHIN = 20, 600  # in the journal, so that a stranger cannot fill the disk


class Refused(Exception):
    pass


class Seen(Struct, frozen=True):
    dates: dict[str, float] = {}  # by the letter's id
    floor: float = 0  # the newest that was forgotten, so that a clock that goes back lets none in again


class Door:
    def __init__(
        self, keys: Keys, roster: RosterFile, post: Post, store: Store, serve: Callable[[Peer, Call], Answer]
    ) -> None:
        """`serve` runs on the door's own thread, and may block."""
        self._keys, self._roster, self._post, self._store, self._serve = keys, roster, post, store, serve
        self._seen: Seen = store.get(FACT, Seen, Seen())
        self._refusals = Allowance(MOST_REFUSALS, REFUSALS_WITHIN)
        self._waiting: SimpleQueue[Letter | str | None] = SimpleQueue()
        self._is_closed = False
        post.on_call = self._knock

    def open(self) -> None:
        threading.Thread(target=self._keep_answering, name="fleet", daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        self._waiting.put(None)

    def _knock(self, letter: Letter | str) -> None:
        if self._waiting.qsize() < MOST_WAITING:  # a true caller asks again
            self._waiting.put(letter)

    def _keep_answering(self) -> None:
        while (letter := self._waiting.get()) is not None and not self._is_closed:
            if isinstance(letter, str):
                self._journal(f"a message on the broker did nothing: {letter}")
            elif letter.id in self._seen.dates:  # with no reply, which might overtake the true one
                self._journal(f"a call from {letter.sender.name} did nothing: it has come before")
            else:
                answer = self._answer(letter)
                if not self._is_closed or answer.ok:  # a failure may be due to the stop, so it is asked again
                    self._post.reply(letter, answer)

    def _answer(self, letter: Letter) -> Answer:
        try:
            return self._serve(letter.sender, self._admit(letter))
        except Refused as why:
            self._journal(f"a call from {letter.sender.name} did nothing: {why}")
            return Answer(False, f"{self._keys.peer.name} refused it: {why}")
        except StorageError as error:
            return Answer(False, f"{self._keys.peer.name}: {error}")
        except Exception:  # whatever went wrong, the next call must be answered
            structlog.get_logger().exception("a call from another host failed")
            return Answer(False, f"it failed on {self._keys.peer.name}; see the log there")

    def _admit(self, letter: Letter) -> Call:
        try:
            call: Call = letters.content_of(letter, self._keys, Call)
        except ValueError as why:
            raise Refused(str(why)) from None
        if (roster := self._roster.read()) is None:
            raise Refused("it has left the fleet")
        if isinstance(call, Command) and letter.sender != roster.head:
            raise Refused(f"only {roster.head.name}, the head, may give orders")
        if isinstance(call, News | Join) and not roster.is_head:
            raise Refused("it is not the head")
        if isinstance(call, News) and not roster.trusts(letter.sender):
            raise Refused("the sender is not enrolled; run `guardian fleet leave` there")
        now = self._store.clock.wall()
        if abs(now - letter.at) > LASTS or letter.at <= self._seen.floor:
            raise Refused(f"it has expired, or the two hosts' clocks differ by {span(abs(now - letter.at))}")
        if not isinstance(call, Join):  # a stranger's costs no write, and an invitation counts its own uses
            self._note(letter, now)
        return call

    def _note(self, letter: Letter, now: float) -> None:
        """Before anything is done, so that it holds across a crash."""
        kept = {id: at for id, at in self._seen.dates.items() if at >= now - LASTS}
        floor = max([self._seen.floor, *(at for id, at in self._seen.dates.items() if id not in kept)])
        seen = Seen(kept | {letter.id: letter.at}, floor)
        with self._store.write() as batch:
            batch.put(FACT, seen)
        self._seen = seen

    def _journal(self, text: str) -> None:
        if self._refusals.take(self._store.now()):
            with suppress(StorageError), self._store.write() as batch:
                batch.record("order_refused", line(text, 400))
