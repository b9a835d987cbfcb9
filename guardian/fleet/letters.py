"""What crosses the broker. A letter is signed as a whole, and its content is encrypted for one host."""

import os
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from guardian.config.fleet import LONGEST
from guardian.fleet.keys import SIGNATURE, Key, Keys, Name, Peer

FORMAT = b"guardian fleet 1\n"  # is signed with each letter, so that a signature means nothing elsewhere
LARGEST = 256 * 1024  # bytes
LASTS = 90  # seconds, which is also how far two hosts' clocks may differ
MOST_DEPUTIES, MOST_MISSED = 3, 25

Kind = Literal["report", "call", "reply"]
Date = Annotated[float, Meta(ge=0, le=10**11)]


class Presence(Struct, frozen=True, kw_only=True):
    """The part of a report that is not encrypted, since the other members need it too."""

    patience: Annotated[float, Meta(ge=1, le=LONGEST.total_seconds())]  # seconds until it counts as silent
    has_stopped: bool = False
    tells: bool = False  # it can reach a person by itself
    # Only from the head: the hosts that are silent, and the members who tell of that if it cannot.
    missed: Annotated[tuple[Name, ...], Meta(max_length=MOST_MISSED)] = ()
    deputies: Annotated[tuple[Peer, ...], Meta(max_length=MOST_DEPUTIES)] = ()


class Letter(Struct, frozen=True):
    kind: Kind
    sender: Peer  # it has signed the letter, which does not yet say that it is trusted
    to: Key
    at: Date
    id: Annotated[str, Meta(max_length=32)]  # a reply has that of its call
    sealed: bytes
    presence: Presence | None = None


def new_id() -> str:
    return os.urandom(16).hex()


def write(
    keys: Keys,
    kind: Kind,
    to: Peer,
    at: float,
    content: Struct,
    id: str = "",
    presence: Presence | None = None,
) -> bytes:
    sealed = to.seal(msgspec.json.encode(content), _context(kind, keys.peer))
    letter = msgspec.msgpack.encode(Letter(kind, keys.peer, to.signing, at, id, sealed, presence))
    return keys.sign(FORMAT + letter) + letter


def read(payload: bytes) -> Letter:
    """Raises ValueError."""
    if len(payload) > LARGEST:
        raise ValueError(f"it is larger than {LARGEST // 1024} KiB")
    signature, text = payload[:SIGNATURE], payload[SIGNATURE:]
    try:
        letter = msgspec.msgpack.decode(text, type=Letter)
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise ValueError("it is not from a Guardian") from None
    if not letter.sender.has_signed(FORMAT + text, signature):
        raise ValueError("its signature is wrong")
    return letter


def content_of(letter: Letter, keys: Keys, kind: Any) -> Any:
    """Raises ValueError."""
    if letter.to != keys.peer.signing:
        raise ValueError("it is for another host")
    try:
        return msgspec.json.decode(
            keys.unseal(letter.sealed, _context(letter.kind, letter.sender)), type=kind
        )
    except (RecursionError, msgspec.DecodeError):
        raise ValueError("it is not understood; run the same version of Guardian on both hosts") from None


def _context(kind: Kind, sender: Peer) -> bytes:
    """So that nobody can sign another's encrypted text, and pass it off as their own."""
    return FORMAT + sender.signing + kind.encode()
