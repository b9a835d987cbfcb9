"""Carries calls to other hosts, and their replies back."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from guardian.fleet import letters
from guardian.fleet.contents import Call
from guardian.fleet.keys import Keys, Peer
from guardian.fleet.letters import Letter
from guardian.io.broker import Broker
from guardian.outputs import topics
from state.records import Answer

PATIENCE = 15  # seconds, which outlast a restart of the other host or of the broker
AGAIN_AFTER, PUBLISH_WITHIN = 2, 10


class Post:
    def __init__(self, keys: Keys, broker: Broker, wall: Callable[[], float]) -> None:
        self._keys, self._broker, self._wall = keys, broker, wall
        # Gets each call, or else why a message is no letter, on the network thread.
        self.on_call: Callable[[Letter | str], None] = lambda _: None
        self._awaited: dict[str, tuple[Peer, SimpleQueue[Answer]]] = {}
        self._closed = threading.Event()
        broker.subscribe(topics.inbox(keys.peer.name), self._receive)

    def call(self, to: Peer, content: Call, patience: float = PATIENCE) -> Answer:
        """Sends it again until there is a reply. Raises OSError."""
        replies: SimpleQueue[Answer] = SimpleQueue()
        deadline, ids, problem = time.monotonic() + patience, [], "Guardian is stopping"
        try:
            while time.monotonic() < deadline and not self._closed.is_set():
                ids.append(id := letters.new_id())
                self._awaited[id] = to, replies
                try:
                    self._send(to, "call", content, id)
                    problem = f"{to.name} does not answer"
                except PermissionError:
                    raise
                except OSError as error:
                    problem = str(error)
                with suppress(Empty):
                    return replies.get(timeout=AGAIN_AFTER)
            raise TimeoutError(problem)
        finally:
            for id in ids:
                del self._awaited[id]

    def reply(self, call: Letter, answer: Answer) -> None:
        with suppress(OSError, ValueError):  # the caller asks again, or has a key that cannot be used
            self._send(call.sender, "reply", answer, call.id)

    def _send(self, to: Peer, kind: letters.Kind, content: Call | Answer, id: str) -> None:
        letter = letters.write(self._keys, kind, to, self._wall(), content, id)
        self._broker.publish(topics.inbox(to.name), letter, PUBLISH_WITHIN)

    def _receive(self, _topic: str, payload: bytes, _retained: bool) -> None:
        try:
            letter = letters.read(payload)
            if letter.kind == "call":
                self.on_call(letter)
            elif (awaited := self._awaited.get(letter.id)) and letter.sender == awaited[0]:
                awaited[1].put(letters.content_of(letter, self._keys, Answer))
        except ValueError as why:
            self.on_call(str(why))

    def close(self) -> None:
        self._closed.set()
