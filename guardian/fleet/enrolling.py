"""The head invites, a host joins with that code, and the head can revoke it. No private key is ever sent."""

import base64
import hashlib
import os
import zlib

import msgspec
from msgspec import Struct

from guardian.fleet.contents import Join
from guardian.fleet.door import Refused
from guardian.fleet.keys import Peer
from guardian.fleet.roster import MOST_MEMBERS, Invitation, RosterFile
from guardian.outputs.topics import slug
from state.history import HOUR
from state.records import Answer
from state.store import Store

INVITED_FOR = HOUR
PREFIX = "g1"


class Code(Struct, frozen=True, array_like=True):
    """It names the head by its keys, so that nobody on the broker can pose as it."""

    head: Peer
    secret: bytes

    def __str__(self) -> str:
        packed = zlib.compress(msgspec.msgpack.encode(self))  # for its checksum, which catches a wrong letter
        return PREFIX + base64.urlsafe_b64encode(packed).decode().rstrip("=")


def read_code(text: str) -> Code:
    """Raises ValueError."""
    try:
        packed = base64.urlsafe_b64decode("".join(text.split()).removeprefix(PREFIX)[:1000] + "==")
        return msgspec.msgpack.decode(zlib.decompress(packed), type=Code)
    except (ValueError, zlib.error, msgspec.DecodeError):
        raise ValueError("that is not a whole code; copy all that `guardian fleet invite` printed") from None


def invite(file: RosterFile, hosts: int, now: float) -> Code:
    secret = os.urandom(16)
    with file.editing() as roster:
        roster.invitations = {hash: each for hash, each in roster.invitations.items() if each.until > now}
        roster.invitations[_hash(secret)] = Invitation(now + INVITED_FOR, hosts)
    return Code(roster.head, secret)


def admit(store: Store, file: RosterFile, newcomer: Peer, join: Join) -> Answer:
    """Raises Refused."""
    if (known := file.read()) and known.trusts(newcomer):  # the first answer was lost
        return Answer(True, "enrolled")
    with file.editing() as roster:
        invitation = roster.invitations.get(_hash(join.secret))
        if invitation is None or invitation.hosts < 1 or invitation.until < store.clock.wall():
            raise Refused("the code is used up or has expired; get a new one with `guardian fleet invite`")
        if not newcomer.name.isprintable():
            raise Refused("its name has control characters")
        if slug(newcomer.name).lower() in {slug(name).lower() for name in roster.hosts}:
            raise Refused(
                f"the name {newcomer.name} is taken; set another `name` in the config, or revoke the old host"
            )
        if len(roster.members) >= MOST_MEMBERS:
            raise Refused(f"the fleet has {MOST_MEMBERS} members already")
        invitation.hosts -= 1
        roster.members[newcomer.name] = newcomer
    with store.write() as batch:
        batch.record("enrolled", f"{newcomer.name} has joined the fleet", host=newcomer.name)
    return Answer(True, "enrolled")


def revoke(store: Store, file: RosterFile, name: str, by: str) -> None:
    """Open invitations end too, since the host may hold one."""
    with file.editing() as roster:
        roster.members.pop(name, None)
        roster.invitations = {}
    with store.write() as batch:
        batch.record("revoked", f"{name} is no longer in the fleet", host=name, by=by)


def _hash(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()
