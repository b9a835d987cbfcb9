"""ntfy. A button makes the phone post its token to a second topic, to which Guardian listens.

A post names no sender, so whoever can read the first topic can approve.
"""

import os
import threading
from base64 import b64encode
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from guardian.config import notify
from guardian.outputs.messages import Message
from guardian.outputs.phone.calls import LONGEST_ANSWER, Caller, Rejected, decode
from guardian.outputs.phone.service import Heard
from guardian.outputs.recipients import hash_of

PRIORITIES = {"info": 2, "warning": 3, "critical": 5}  # 2 makes no sound
TAGS = {"success": "white_check_mark", "warning": "warning", "failure": "rotating_light"}
SILENT_FOR = 100  # seconds after which a connection is dead; the server says a word every 45
DENIED = (401, 403)
# The server can mix up the logins of two requests that come from one address at once. So Guardian's own
# take turns, and since the phone may share that address, bad news is believed only if it comes so often.
TRIES = 3


class Line(Struct):
    id: str
    event: str
    message: str = ""


class Ntfy:
    label = "notify.ntfy"

    def __init__(self, settings: notify.Ntfy) -> None:
        self._settings, self._caller = settings, Caller(settings.server)
        self.hash, self.least = hash_of(f"{settings.server}/{settings.topic}"), settings.severity
        pair = b64encode(f"{settings.username}:{settings.password}".encode()).decode()
        self._login = {"Authorization": f"Bearer {settings.token}" if settings.token else f"Basic {pair}"}
        self._turn = threading.Lock()

    def send(self, message: Message, buttons: dict[str, str], place: str = "", chat: str = "") -> str:
        settings, place = self._settings, place or os.urandom(8).hex()
        # A button holds no login: it passes through push services, and stays on the phone.
        post = {"action": "http", "url": f"{settings.server}/{settings.replies}"}
        body: dict[str, Any] = {
            "topic": settings.topic,
            "sequence_id": place,
            "title": message.title,
            "message": message.body,
            "priority": PRIORITIES[message.loudness],
            "tags": [TAGS[message.level]] if message.level in TAGS else [],
            "click": message.link,
            "actions": [post | {"label": label, "body": token} for token, label in buttons.items()],
        }
        for tries_left in reversed(range(TRIES)):
            try:
                with self._turn, self._caller.open("POST", "/", self._login, body) as answer:
                    decode(answer.read(LONGEST_ANSWER), Line, "ntfy")
                break
            except Rejected as rejected:
                if rejected.status != 403 or not tries_left:
                    raise
        return place

    def remove(self, place: str) -> None:
        with self._turn, self._caller.open("DELETE", f"/{self._settings.topic}/{place}", self._login):
            pass

    def objection(self) -> str:
        for _ in range(TRIES):
            with self._turn:
                if not (found := self._look_as_a_stranger()):
                    break
        return found

    def _look_as_a_stranger(self) -> str:
        topic, replies = self._settings.topic, self._settings.replies
        if self._may_anyone_read(topic):
            return (
                f"anyone who guesses the topic {topic} can read it, and so could approve; run `ntfy access "
                f"everyone {topic} deny` on the server, or on ntfy.sh reserve the topic as private"
            )
        if not self._may_anyone_post(replies):
            return (
                f"the phone may not post to {replies}, so no tap would arrive; run `ntfy access everyone "
                f"{replies} write-only` on the server, or on ntfy.sh reserve it and let everyone publish"
            )
        return ""

    def _may_anyone_read(self, topic: str) -> bool:
        try:
            with self._caller.open("GET", f"/{topic}/json?poll=1&since=none", {}) as answer:
                if said := answer.readline(LONGEST_ANSWER):
                    decode(said, Line, "ntfy")
        except Rejected as rejected:
            if rejected.status not in DENIED:
                raise
            return False
        return True

    def _may_anyone_post(self, topic: str) -> bool:
        """The server checks access before it finds the priority wrong, so nothing is published."""
        try:
            with self._caller.open("POST", f"/{topic}", {"Priority": "none"}):
                return True
        except Rejected as rejected:
            if rejected.status not in (400, *DENIED):
                raise
            return rejected.status == 400

    def listen(self, after: str) -> Iterator[Heard | None]:
        settings = self._settings
        path = f"/{settings.replies}/json?since={quote(after) or 'all'}"
        try:
            with self._caller.open("GET", path, self._login, timeout=SILENT_FOR) as stream:
                while said := stream.readline(LONGEST_ANSWER):
                    line, who = decode(said, Line, "ntfy"), f"a reader of {settings.topic}, through ntfy"
                    yield Heard(line.id, who, True, line.message.strip()) if line.event == "message" else None
        except Rejected as rejected:
            if rejected.status not in DENIED:
                raise
            raise ConnectionError(
                f"{rejected}; check the login, and run `ntfy access USER {settings.replies} read-write`"
            ) from None
        raise ConnectionError("the server closed the connection")

    def acknowledge(self, tap: Heard, text: str) -> None:
        """ntfy has no way to. The message itself is replaced."""
