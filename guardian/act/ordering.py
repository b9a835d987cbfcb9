"""A person's orders, from the terminal or the web page. Only the daemon carries them out."""

from contextlib import suppress
from typing import Any

from state import inbox, queries
from state.queries import NotFound
from state.records import MADE, Answer, Case, Change, ChangeState, Request
from state.store import Store

LEAST_ID = 6  # characters; a shorter word, such as "db", is the name of a rule
QUEUED = "queued: it is carried out when `guardian run` is running"


def order(
    store: Store,
    verb: Any,
    subject: str = "",
    reason: str = "",
    patience: float = 20,
    tap: str = "",
    **more: Any,
) -> Answer:
    """Waits a little for the change that it sets going. Raises NotFound.

    `tap` names the sight of a button: however often that is tapped, its order is carried out once.
    `more` has further fields of the Request.
    """
    id = tap and f"{verb} {subject} {tap}"
    if id and (earlier := inbox.answer_to(store, id)):
        return Answer(earlier.ok, f"{earlier.text}\nThat was an earlier tap; this one did nothing more.")
    if verb in ("approve", "deny", "undo"):
        subject = _change(store, subject, verb).id
    elif verb in ("silence", "unsilence"):
        with suppress(NotFound):
            if len(subject) >= LEAST_ID and isinstance(record := queries.find(store, subject), Case):
                subject = record.id
    elif verb == "dismiss" and subject.endswith("]"):
        verb = "drop"
    elif verb == "dismiss" or (
        verb == "resume" and subject and all(c.rule != subject for c in store.live_cases())
    ):
        record = queries.find(store, subject)
        subject = record.id if isinstance(record, Case) else record.case
    answer = inbox.send(store, Request(verb, subject, reason[:1000], **more), id=id)
    if answer is None:
        return Answer(True, QUEUED)
    if (
        not answer.ok
        or not answer.change
        or (change := inbox.settled(store, answer.change, patience)) is None
    ):
        return answer
    if change.state == ChangeState.QUEUED:
        return Answer(True, f"{answer.text}\nit waits: {change.note}", change.id)
    return Answer(
        change.stands, f"{answer.text}\n{'done' if change.stands else change.state}: {change.note}", change.id
    )


def _change(store: Store, id: str, verb: str) -> Change:
    """An incident's id stands for its latest change that the order applies to."""
    record = queries.find(store, id)
    changes = (
        [each for id in record.changes if (each := store.change(id))]
        if isinstance(record, Case)
        else [record]
    )
    if verb == "undo":  # only the last that was made, or a second order would take back the one before it
        fitting = [each for each in [each for each in changes if each.state in MADE][-1:] if each.stands]
    else:
        fitting = [each for each in changes if each.state == ChangeState.PENDING]
    if fitting:
        return fitting[-1]
    state = "".join(
        f"; {each.id} is {'undone' if each.undone else each.state}: {each.note or each.summary}"
        for each in changes[-1:]
    )
    raise NotFound(f"there is nothing to {verb}{state}")
