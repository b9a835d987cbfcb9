"""What ntfy and Telegram have in common."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from guardian.config.notify import Severity
from guardian.outputs.messages import Message


class Heard(NamedTuple):
    """A tap, or something that a person wrote."""

    id: str
    who: str  # and through what, for the journal
    is_allowed: bool
    token: str | None = None  # of a tap
    text: str = ""
    chat: str = ""  # where that was written
    receipt: str = ""  # for `acknowledge`


class Service(Protocol):
    """Its calls block, and raise OSError."""

    label: str
    hash: str
    least: Severity

    def send(self, message: Message, buttons: dict[str, str], place: str = "", chat: str = "") -> str:
        """Gives the message's place. With a `place` it replaces that one. `buttons` has labels by token."""

    def remove(self, place: str) -> None: ...

    def objection(self) -> str:
        """Why buttons must not be used, and the remedy; or nothing."""

    def listen(self, after: str) -> Iterator[Heard | None]:
        """From the id `after` on. None says that the line is alive. What was given may come again."""

    def acknowledge(self, tap: Heard, text: str) -> None: ...
