"""Which events a person is told of."""

import msgspec

from guardian.outputs.views import View
from state.events import KINDS, kind_of
from state.records import ChangeState
from state.store import Store

MOST_EVENTS = 2000  # in one message; of a longer backlog the newest count, and all the approvals

_TOLD = msgspec.json.encode([name for name, kind in KINDS.items() if kind.headline] + ["dry_run"]).decode()


def is_news(event: View) -> bool:
    """Whether it is cause for a message. The others only round off their incident's story."""
    return bool(kind_of(event).headline)


def between(store: Store, after: int, upto: int) -> list[View]:
    """Oldest first."""
    sql = """SELECT seq, body FROM events NOT INDEXED
             WHERE seq > ? AND seq <= ? AND kind IN (SELECT value FROM json_each(?))
             ORDER BY kind = 'pending' DESC, seq DESC LIMIT ?"""
    rows = store.query(sql, after, upto, _TOLD, MOST_EVENTS)
    events = [msgspec.json.decode(body) | {"seq": seq} for seq, body in sorted(rows)]
    unheard = _unheard(store, events)
    events = [event for event in events if event.get("incident") not in unheard and _matters(store, event)]
    stories = {event.get("incident") for event in events if is_news(event)} - {None}
    return [event for event in events if is_news(event) or event.get("incident") in stories]


def waiting_approvals(store: Store) -> list[int]:
    """The numbers of the events that asked for them."""
    sql = """SELECT seq FROM events WHERE kind = 'pending'
             AND json_extract(CAST(body AS TEXT), '$.change') IN (SELECT id FROM changes WHERE live)"""
    return [seq for (seq,) in store.query(sql)]


def was_broken_at_start(event: View) -> bool:
    return event["kind"] == "opened" and bool(event.get("at_start"))


def _unheard(store: Store, events: list[View]) -> set[str]:
    """The incidents that have turned out to be symptoms, or have been silenced, since these events."""
    ids = {event["incident"] for event in events if "incident" in event}
    sql = """SELECT id FROM (SELECT id, live, CAST(body AS TEXT) AS body FROM cases
                             WHERE id IN (SELECT value FROM json_each(?)))
             WHERE json_extract(body, '$.joined_to') != '' OR (live AND json_extract(body, '$.silenced'))"""
    return {id for (id,) in store.query(sql, msgspec.json.encode(ids).decode())} if ids else set()


def _matters(store: Store, event: View) -> bool:
    if event.get("silenced") or event.get("joined_to"):
        return False
    if event["kind"] == "storage_down":  # stored only once it is over, and told from memory before that
        return False
    if event["kind"] == "pending":
        change = store.change(event["change"])
        return change is not None and change.state == ChangeState.PENDING
    if event["kind"] == "halted":  # a worker's manager goes on, and whoever asked a question sees it end
        case = store.case(event.get("incident", ""))
        return "parent" not in event and not (case and case.kind == "question")
    return True


def topic(event: View) -> tuple[str, bool]:
    """What is rate-limited as one. A storm holds back no other rule or pattern, nor its call for help."""
    if event["kind"] == "relayed":  # by its title, since its own host has held back a storm already
        return event["text"].partition("\n")[0], False
    about = event.get("rule") or event["kind"].partition("_")[0]
    return f"{about} {event.get('pattern', '')}", kind_of(event).needs_person
