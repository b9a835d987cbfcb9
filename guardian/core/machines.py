"""The state machines of a case and of a change, as tables. Only `Book.move` takes a step."""

from enum import StrEnum, auto
from typing import TypeVar

from state.records import CaseState, ChangeState

State = TypeVar("State", CaseState, ChangeState)


class Step(StrEnum):
    OPEN = auto()
    THINK = auto()
    WAIT = auto()
    ALERT = auto()
    JOIN = auto()
    ESCALATE = auto()
    HALT = auto()
    RESUME = auto()
    DISMISS = auto()
    CLOSE = auto()
    QUEUE = auto()
    REHEARSE = auto()
    ASK = auto()
    APPROVE = auto()
    DENY = auto()
    REFUSE = auto()
    LAPSE = auto()
    START = auto()
    APPLY = auto()
    RETRY = auto()
    FAIL = auto()
    VERIFY = auto()
    REJECT = auto()  # it did not help
    SETTLE = auto()  # nothing can judge it


# The kind of event in which a step is journalled.
TOLD_AS = {
    Step.OPEN: "opened",
    Step.WAIT: "halted",
    Step.ALERT: "diagnosed",
    Step.JOIN: "joined",
    Step.ESCALATE: "escalated",
    Step.HALT: "halted",
    Step.RESUME: "resumed",
    Step.DISMISS: "closed",
    Step.CLOSE: "closed",
    Step.QUEUE: "shared",
    Step.REHEARSE: "dry_run",
    Step.ASK: "pending",
    Step.APPROVE: "approved",
    Step.DENY: "denied",
    Step.REFUSE: "refused",
    Step.LAPSE: "lapsed",
    Step.START: "acting",
    Step.APPLY: "acted",
    Step.RETRY: "acted",
    Step.FAIL: "acted",
    Step.VERIFY: "verified",
    Step.REJECT: "not_verified",
}

_ENDS = {Step.CLOSE: CaseState.CLOSED, Step.DISMISS: CaseState.DISMISSED}
_STOPS = {Step.ESCALATE: CaseState.ESCALATED, Step.HALT: CaseState.HALTED, **_ENDS}
_AGAIN = {Step.RETRY: CaseState.OPEN}
_JOIN = {Step.JOIN: CaseState.JOINED}
_PLANNED = {Step.QUEUE: CaseState.CHANGING, Step.ALERT: CaseState.ALERTED, **_STOPS}
_FOLLOWS_ITS_CHANGE = {
    Step.REHEARSE: CaseState.DRY_RUN,
    Step.ASK: CaseState.PENDING,
    Step.QUEUE: CaseState.CHANGING,
    Step.APPLY: CaseState.VERIFYING,
    Step.REJECT: CaseState.OPEN,
    **_AGAIN,
    **_STOPS,
}

CASES: dict[CaseState, dict[Step, CaseState]] = {
    CaseState.OPEN: {Step.OPEN: CaseState.OPEN, Step.THINK: CaseState.THINKING, **_JOIN, **_PLANNED},
    CaseState.THINKING: {Step.APPLY: CaseState.VERIFYING, Step.WAIT: CaseState.WAITING, **_AGAIN, **_PLANNED},
    CaseState.CHANGING: _FOLLOWS_ITS_CHANGE,
    CaseState.PENDING: _FOLLOWS_ITS_CHANGE | _JOIN,
    CaseState.VERIFYING: {Step.VERIFY: CaseState.CLOSED, Step.REJECT: CaseState.OPEN, **_AGAIN, **_STOPS},
    CaseState.DRY_RUN: {**_AGAIN, **_JOIN, **_ENDS},
    CaseState.WAITING: {Step.RESUME: CaseState.OPEN, **_AGAIN, **_JOIN, **_ENDS},
    CaseState.ALERTED: {Step.RESUME: CaseState.OPEN, **_JOIN, **_ENDS},
    CaseState.JOINED: {**_AGAIN, **_JOIN, **_ENDS},
    CaseState.ESCALATED: {Step.RESUME: CaseState.OPEN, **_JOIN, **_ENDS},
    CaseState.HALTED: {Step.RESUME: CaseState.OPEN, **_JOIN, **_ENDS},
    CaseState.DISMISSED: {Step.RESUME: CaseState.OPEN, Step.CLOSE: CaseState.CLOSED},
    CaseState.CLOSED: {},
}

CHANGES: dict[ChangeState, dict[Step, ChangeState]] = {
    ChangeState.QUEUED: {
        Step.OPEN: ChangeState.QUEUED,
        Step.REHEARSE: ChangeState.DRY_RUN,
        Step.ASK: ChangeState.PENDING,
        Step.START: ChangeState.ACTING,
        Step.REFUSE: ChangeState.REFUSED,
        Step.LAPSE: ChangeState.LAPSED,
    },
    ChangeState.PENDING: {
        Step.APPROVE: ChangeState.QUEUED,
        Step.DENY: ChangeState.DENIED,
        Step.LAPSE: ChangeState.LAPSED,
    },
    ChangeState.ACTING: {
        Step.APPLY: ChangeState.APPLIED,
        Step.RETRY: ChangeState.QUEUED,
        Step.FAIL: ChangeState.FAILED,
    },
    ChangeState.APPLIED: {
        Step.VERIFY: ChangeState.VERIFIED,
        Step.REJECT: ChangeState.USELESS,
        Step.SETTLE: ChangeState.DONE,
    },
}


class IllegalStep(Exception):
    pass


def after(table: dict[State, dict[Step, State]], state: State, step: Step) -> State:
    try:
        return table[state][step]
    except KeyError:
        raise IllegalStep(f"cannot {step} when {state}") from None
