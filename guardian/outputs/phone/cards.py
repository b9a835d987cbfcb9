"""All that a message with buttons says of one change. It is plain data, so it may come from another host."""

import json
from collections.abc import Collection, Iterator

from msgspec import Struct

from guardian.config.notify import Severity
from guardian.config.tables import Config
from guardian.outputs import severity, wording
from guardian.outputs.messages import LONGEST, Message
from guardian.outputs.phone.notices import Notice, Offer
from guardian.outputs.wording import line
from state import queries
from state.records import Change, ChangeState
from state.store import Store

ROOM = LONGEST - 500  # the rest is for what came of a tap
# Characters for the diff and for each other text, tried in turn. The diff, being what is approved, goes last.
DETAILS = ((3000, 600), (3000, 150), (2000, 150), (1200, 150), (600, 100), (200, 50), (50, 20))
# The headline, and what is said of the change.
STAGES = {
    ChangeState.PENDING: ("approval needed", "Change"),
    ChangeState.QUEUED: ("approved", "About to"),
    ChangeState.ACTING: ("approved", "About to"),
    ChangeState.APPLIED: ("done, and being checked", "Done"),
    ChangeState.VERIFIED: ("fixed", "Fixed"),
    ChangeState.DONE: ("done", "Done"),
    ChangeState.USELESS: ("a fix did not help", "Did not help"),
    ChangeState.FAILED: ("a change failed", "Failed"),
    ChangeState.DRY_RUN: ("dry run", "Would"),
    ChangeState.DENIED: ("denied", "Denied"),
    ChangeState.REFUSED: ("not done", "Not done"),
    ChangeState.LAPSED: ("no longer needs an answer", "Not done"),
}


class Card(Struct, frozen=True, kw_only=True):
    """Its texts are masked."""

    host: str
    incident: str  # this and `change` are ids on that host
    change: str
    name: str  # the rule, or what it is about
    severity: Severity = "warning"
    title: str = ""  # what broke
    cause: str = ""
    grounds: tuple[str, ...] = ()  # the evidence
    advice: str = ""
    affected: tuple[str, ...] = ()
    sight: str = ""  # names the preview
    summary: str
    diff: str = ""
    reason: str = ""
    objection: str = ""
    state: ChangeState = ChangeState.PENDING
    result: str = ""
    answered_by: str = ""
    is_undone: bool = False
    can_undo: bool = False
    can_silence: bool = True
    link: str = ""


def card_of(config: Config, store: Store, change: Change, undoable: Collection[str]) -> Card:
    """`undoable` names the actions that have an undo."""
    case = store.case(change.case)
    kinds = "approved", "denied", "undo_asked", "undo_failed"
    told = queries.events(store, kinds=kinds, incident=change.case, last=20)
    answers = [each for each in told if each.get("change") == change.id]
    failed_undos = [each["text"] for each in told if each["kind"] == "undo_failed" and change.stands]
    is_asking = change.state == ChangeState.PENDING
    return Card(
        host=config.name,
        incident=change.case,
        change=change.id,
        name=wording.name_of(case) if case else change.rule,
        severity=severity.of_rule(config, change.rule),
        **wording.account(store, case, bool(change.diff))._asdict() if case else {},
        sight=change.sight,
        summary=change.summary,
        diff=change.diff,
        reason=wording.reason_for(store.mask(change.reason), case),
        objection=store.mask(change.objection),
        state=change.state,
        result="" if is_asking else f"the undo failed: {failed_undos[-1]}" if failed_undos else change.note,
        answered_by=answers[-1].get("by", "") if answers and not is_asking else "",
        is_undone=change.undone,
        can_undo=change.stands and change.action in undoable,
        can_silence=bool(case and case.kind == "incident" and not case.closed),
        link=wording.link_to(config, change.case),
    )


def key_of(host: str, change: str) -> str:
    return f"{host}/{change}"


def change_in(key: str) -> str:
    return key.rpartition("/")[2]


def notice_of(card: Card) -> Notice:
    is_asking = card.state == ChangeState.PENDING
    headline = "taken back" if card.is_undone else STAGES[card.state][0]
    title = line(f"Guardian {card.host}: {headline}: {card.name}", 200)
    for diff_room, detail in DETAILS:
        body = "\n".join(_lines(card, diff_room, detail))
        if len(json.dumps(title + body)) <= ROOM:
            break
    level = "warning" if is_asking else "success" if headline == "fixed" else "info"
    message = Message(title, body, level, card.severity if is_asking else "info", card.link)
    return Notice(key_of(card.host, card.change), message, tuple(_offers(card)))


def _offers(card: Card) -> Iterator[Offer]:
    if card.state == ChangeState.PENDING:
        yield Offer("approve", card.host, card.change, sight=card.sight)
        yield Offer("deny", card.host, card.change, sight=card.sight)
    elif card.can_undo:
        yield Offer("undo", card.host, card.change)
    if card.can_silence and card.state in (ChangeState.PENDING, ChangeState.DENIED):
        yield Offer("silence", card.host, card.incident)


def _lines(card: Card, diff_room: int, detail: int) -> Iterator[str]:
    said = "Taken back" if card.is_undone else STAGES[card.state][1]
    change = f"{said}: {line(card.summary, detail + 200)}"
    if card.state == ChangeState.PENDING:
        yield from wording.Account(card.title, card.cause, card.grounds, card.advice, card.affected).lines(
            detail
        )
        yield from ["", change, *wording.diff_lines(card.diff, card.change, diff_room)]
        remarks = {"Why": card.reason, "Objection": card.objection}
    else:
        yield change
        remarks = {"Result": "" if card.is_undone else card.result, "It was": card.title, "Cause": card.cause}
        remarks["Answered by"] = card.answered_by
    yield from (f"{label}: {line(text, detail // 2 + 80)}" for label, text in remarks.items() if text)
    yield card.link or f"More: guardian explain {card.incident}"
