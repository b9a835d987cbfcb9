"""The newest true report of each host. One that is forged, or older than one already heard, is dropped."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from guardian.fleet import letters
from guardian.fleet.contents import Report
from guardian.fleet.keys import Keys, Peer
from guardian.fleet.letters import LASTS, Presence
from guardian.outputs import topics
from plumbing.words import span


class Heard(NamedTuple):
    sender: Peer
    at: float  # a date, by the sender's clock
    presence: Presence
    report: Report | None  # only the head can read it

    @property
    def due(self) -> float:
        return self.at + self.presence.patience


class Roll:
    """The network thread fills it, and any thread may read it."""

    def __init__(self, keys: Keys, trusts: Callable[[Peer], bool], wall: Callable[[], float]) -> None:
        self._keys, self._trusts, self._wall = keys, trusts, wall
        self._heard: dict[str, Heard] = {}
        self.doubts: dict[str, str] = {}  # by host: why its latest report was not believed

    def of(self, peer: Peer) -> Heard | None:
        heard = self._heard.get(peer.name)
        return heard if heard and heard.sender == peer else None

    def take(self, topic: str, payload: bytes, is_retained: bool) -> Heard | None:
        """Gives it, if it is news."""
        try:
            letter = letters.read(payload)
        except ValueError:
            return None
        sender, now = letter.sender, self._wall()
        if letter.kind != "report" or not letter.presence or topic != topics.report(sender.name):
            return None
        last = self.of(sender)
        if not self._trusts(sender) or (last and letter.at <= last.at <= now + LASTS):
            return None
        if letter.at > now + LASTS or (letter.at < now - LASTS and not is_retained):
            way = "ahead" if letter.at > now else "behind"
            self.doubts[sender.name] = f"its clock seems to be {span(abs(letter.at - now))} {way}"
            return None
        report = None
        with suppress(ValueError):
            report = letters.content_of(letter, self._keys, Report)
        self.doubts.pop(sender.name, None)
        heard = self._heard[sender.name] = Heard(sender, letter.at, letter.presence, report)
        return heard
