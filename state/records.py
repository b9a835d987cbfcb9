"""The stored records. Fields named `..._at` are on the timeline; `opened` and `closed` are dates."""

import hashlib
import os
from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct, field, json

QUESTIONS = "(ask)"  # their `rule`, in the ledger and the journal; no rule can have this name
EVERYTHING = "*"  # the name in a silence of all
OVERFLOW = "(more)"  # starts the key of the incident that stands for all past a rule's cap


def new_id() -> str:
    return os.urandom(5).hex()


class CaseState(StrEnum):
    OPEN = "open"
    THINKING = "thinking"
    PENDING = "pending"
    CHANGING = "changing"
    VERIFYING = "verifying"
    DRY_RUN = "dry_run"
    WAITING = "waiting"
    ALERTED = "alerted"
    JOINED = "joined"  # a symptom of another incident
    ESCALATED = "escalated"
    HALTED = "halted"
    DISMISSED = "dismissed"  # closed to its owner, and kept until its problem is over
    CLOSED = "closed"


NEEDS_PERSON = frozenset({CaseState.PENDING, CaseState.ESCALATED, CaseState.HALTED})


class Halt(StrEnum):
    """Why work stopped, or waits."""

    STEPS = "steps"
    BUDGET = "budget"
    TIME = "time"
    LOOP = "loop"
    ATTEMPTS = "attempts"
    CUT_OFF = "cut_off"
    MODEL = "model"
    MODEL_DOWN = "model_down"
    STORAGE = "storage"
    ERROR = "error"


class Evidence(StrEnum):
    """What an incident rests on."""

    READING = "reading"
    LINES = "lines"
    REST = "rest"  # all the problems past its rule's cap


class Case(Struct, kw_only=True):
    """An incident, a goal's turn or a question."""

    id: str = field(default_factory=new_id)
    kind: Literal["incident", "goal", "question"] = "incident"
    rule: str  # or the goal's name
    key: str = ""  # which device, path or log template; with `rule`, it names the problem
    rests_on: Evidence | None = None  # of an incident
    state: CaseState = CaseState.OPEN
    title: str
    note: str = ""  # why it is in this state
    evidence: list[str] = []
    subject: str = ""  # the part of the host that it is about, such as "unit:nginx.service"
    cause: str = ""  # why it broke, in a sentence, once that is known
    grounds: list[str] = []  # the evidence for the cause
    advice: str = ""  # what a person can do
    blames: str = ""  # the subject that is at fault, which may be another than its own
    joined_to: str = ""  # the incident whose symptom it is
    untold: bool = False  # it may be a symptom, so it is not journalled as opened until that is known
    silenced: bool = False
    count: int = 0  # of matching log lines
    pattern: str = ""  # of the rule's `match`, that found them
    sources: list[str] = []  # the files or units that wrote them
    named: set[str] = set()  # past a cap: the problems that it has told of
    opened: float = 0
    closed: float | None = None
    opened_at: float = 0
    seen_at: float = 0  # of the latest evidence
    stale_at: float | None = None  # when a reading stops counting
    backlog: bool = False  # all the evidence is log lines from a long absence
    due_at: float = 0  # the end of a wait, or the next reminder
    waits_for: Halt | None = None
    changes: list[str] = []  # the last is the current one
    occurrence: int = 1  # of this problem, within a week
    attempts: int = 0
    runs: int = 0
    run: str = ""  # kept across a crash, so that `run_usd` holds
    rung: int = 0  # the first model to ask
    needs_model: bool = False  # no known fix is left for this attempt
    exhausted: bool = False  # it stopped because every allowed change had failed
    resumed: bool = False  # a person said to go on, so its next change passes the hourly caps
    flapping: bool = False  # it closes only after it has been clear for a good while
    levels: dict[str, float] = {}  # by change: how bad the reading was when it was made

    def __post_init__(self) -> None:
        if self.kind == "incident" and self.rests_on is None:  # as version 0.1.0 stored it
            is_rest, is_log = self.key == OVERFLOW, self.stale_at is None
            self.rests_on = Evidence.REST if is_rest else Evidence.LINES if is_log else Evidence.READING


class ChangeState(StrEnum):
    QUEUED = "queued"
    PENDING = "pending"
    ACTING = "acting"
    APPLIED = "applied"
    VERIFIED = "verified"
    USELESS = "useless"
    DONE = "done"  # applied, and nothing could judge it
    FAILED = "failed"
    DRY_RUN = "dry_run"
    DENIED = "denied"
    REFUSED = "refused"
    LAPSED = "lapsed"


LIVE = frozenset({ChangeState.QUEUED, ChangeState.PENDING, ChangeState.ACTING, ChangeState.APPLIED})
MADE = frozenset({ChangeState.APPLIED, ChangeState.VERIFIED, ChangeState.USELESS, ChangeState.DONE})


class Preview(Struct, frozen=True):
    """The exact change. It is stored before `apply`, and compared with a new one after any wait."""

    arguments: dict[
        str, Any
    ]  # in one spelling, so that equal changes are equal; `preview` accepts them again
    targets: tuple[str, ...] = ()  # "file:/srv/a.html", "topic:cmnd/fan/POWER"; the same across actions
    summary: str = ""  # one line: "publish ON to cmnd/fan/POWER"
    result: str = ""  # names the state that the targets are left in: a payload, a hash of the new content
    diff: str = ""  # unified, for changes to files
    plan: dict[str, Any] = {}  # JSON that `apply`, `inspect` and `undo` need; never shown


class Change(Struct, kw_only=True):
    id: str = field(default_factory=new_id)
    case: str
    rule: str
    key: str = ""
    purpose: Literal["fix", "work", "on_clear", "undo"] = "fix"  # work is for a goal or a question
    source: Literal["rule", "sensor", "evidence", "runbook", "model", "person"]
    state: ChangeState = ChangeState.QUEUED
    action: str
    preview: Preview  # the actuator's own, never shown
    summary: str  # this and `diff` are masked
    diff: str = ""
    reason: str = ""
    objection: str = ""  # a reviewer's or the gate's; it forces an approval
    note: str = ""
    follows: str = ""  # the change that this one undoes, or clears up after
    struck_for: list[tuple[str, str]] = []  # rule and key of the problems that must not try it again
    struck_until: float = 0
    proposed: float = 0  # a date
    proposed_at: float = 0
    approved_at: float | None = None
    started_at: float | None = None
    ended_at: float | None = None
    due_at: float = 0  # the next try
    remind_at: float = 0  # of an approval that no open case reminds of
    tries: int = 0
    status: str = ""  # the actuator's
    receipt: dict[str, Any] = {}
    undone: bool = False

    @property
    def targets(self) -> frozenset[str]:
        return frozenset(self.preview.targets)

    @property
    def last_try_at(self) -> float:
        return max(self.proposed_at, self.approved_at or 0, self.ended_at or 0)

    @property
    def last_at(self) -> float:
        return max(self.last_try_at, self.struck_until)

    @property
    def stands(self) -> bool:
        return self.state in MADE and not self.undone

    @property
    def sight(self) -> str:
        """Names this very preview, so that an answer from afar counts only for what was shown."""
        shown = self.id, self.action, self.preview, self.summary, self.diff, self.objection
        return hashlib.sha256(json.encode(shown, order="sorted")).hexdigest()[:32]

    def object(self, objection: str) -> None:
        if objection not in self.objection:
            self.objection = "; ".join(filter(None, (self.objection, objection)))

    def is_same(self, other: "Change") -> bool:
        calls = [
            (each.action, each.preview.arguments, each.preview.plan.get("key")) for each in (self, other)
        ]
        if calls[0] == calls[1]:
            return True
        return (self.targets, self.preview.result) == (other.targets, other.preview.result)


class Silence(Struct, kw_only=True):
    """With neither an end nor a window, it lasts until its problem clears."""

    name: str  # a rule, a subject, a device such as "rooms[cellar]", or EVERYTHING
    until: float | None = None  # a date
    window: str = ""
    reason: str = ""
    awaits: list[str] = []  # that problem: the incidents' ids, and what could not be read, when it began


Verb = Literal[
    "approve", "deny", "undo", "dismiss", "arm", "pause", "unpause", "resume", "forget", "drop", "propose",
    "silence", "unsilence", "disarm", "reload",
]  # fmt: skip


class Request(Struct, frozen=True):
    """What another process asks of the daemon."""

    verb: Verb
    subject: str = ""
    reason: str = ""
    change: Change | None = None
    by: str = ""  # who gave it and through what, for the journal
    seconds: float | None = None  # of a silence or a pause
    window: str = ""  # of a silence that recurs: "sun 02:00-04:00"
    sight: str = ""  # of the preview that is approved or denied


class Answer(Struct, frozen=True):
    ok: bool
    text: str
    change: str = ""  # one to wait for


class Runbook(Struct, kw_only=True):
    id: str = field(default_factory=new_id)
    rule: str
    key: str
    action: str
    arguments: dict[str, Any]
    summary: str
    verified: int = 0
    used: int = 0

    @property
    def learned(self) -> bool:
        return self.verified >= 2

    def is_for(self, rule: str, key: str) -> bool:
        return (self.rule, self.key) == (rule, key)


class Probation(Struct):
    reach: list[str]
    ran: float = 0
    ended: bool = False
