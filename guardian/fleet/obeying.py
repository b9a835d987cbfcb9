"""Carries out the head's command as it would the owner's at the terminal: through this host's own gate."""

from guardian.act import ordering
from guardian.fleet.contents import Command
from guardian.fleet.door import Refused
from guardian.fleet.keys import Peer
from guardian.fleet.relay import Relay
from guardian.fleet.roster import RosterFile
from guardian.outputs.wording import line
from state.queries import NotFound
from state.records import Answer
from state.store import Store


def obey(store: Store, roster: RosterFile, relay: Relay | None, head: Peer, command: Command) -> Answer:
    if command.verb in ("approve", "deny") and not command.sight:
        raise Refused("it does not name the preview")
    if command.verb == "leave":
        roster.remove()
        with store.write() as batch:
            batch.record("revoked", f"{head.name} has revoked this host, which is now in no fleet")
        ordering.order(store, "reload")
        return Answer(True, "it has left")
    try:
        if command.verb == "review":
            return Answer(
                bool(relay), relay.review(command.subject, command.id) if relay else "it has its own phone"
            )
        answer = ordering.order(
            store,
            command.verb,
            command.subject,
            store.mask(command.reason),
            command.patience,
            command.id,
            by=line(f"{command.by}, from {head.name}", 300),
            seconds=command.seconds,
            sight=command.sight,
        )
    except (NotFound, OSError) as error:
        answer = Answer(False, str(error))
    return Answer(answer.ok, store.mask(answer.text)[:4000])
