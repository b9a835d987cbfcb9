"""Gives a host an order, from the head's terminal, page or phone."""

from contextlib import suppress

import msgspec

from guardian.fleet.contents import Command
from guardian.fleet.letters import LASTS
from guardian.fleet.post import Post
from guardian.fleet.roster import Roster
from state.records import Answer
from state.store import StorageError, Store


def command(store: Store, post: Post, roster: Roster | None, host: str, order: Command) -> Answer:
    """It is journalled, and never raises: a host that does not answer must not hold up orders to others."""
    if roster is None or (peer := roster.hosts.get(host)) is None:
        return Answer(False, f"{host} is not enrolled")
    try:
        msgspec.convert(msgspec.to_builtins(order), Command)
        answer = post.call(peer, order)
    except msgspec.ValidationError as error:
        return Answer(False, f"the order is out of bounds: {error}")
    except OSError as error:
        answer = Answer(False, f"{error}. Look again before you repeat the order; it expires in {LASTS}s")
    with suppress(StorageError), store.write() as batch:
        what = f"{order.verb} {order.subject[:200]}".strip()
        text = f"ordered {host} to {what}: {store.mask(answer.text)[:400]}"
        batch.record("ordered", text, host=host, by=order.by)
    return answer
