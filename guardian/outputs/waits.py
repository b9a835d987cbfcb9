"""What an open incident is waiting for, in words that follow "It is waiting for"."""

from state.records import Case, CaseState, Change, Evidence

_BY_STATE = {
    CaseState.THINKING: "a model's answer",
    CaseState.PENDING: "your approval",
    CaseState.VERIFYING: "evidence of whether the change helped",
    CaseState.DRY_RUN: "the dry run of its action to end",
    CaseState.WAITING: "a model that can be asked",
    CaseState.ALERTED: "the problem to clear; Guardian changes nothing for it",
    CaseState.JOINED: "its cause to be mended",
    CaseState.ESCALATED: "you",
    CaseState.HALTED: "you",
}


def waits_for(case: Case, change: Change | None, floor: float) -> str:
    """`change` is its current one, and evidence from before `floor` is too old to act on."""
    if case.closed:
        return ""
    if case.state == CaseState.CHANGING:
        held_by = change.note if change and change.ended_at is None else ""
        return f"its change to run, which is held back: {held_by}" if held_by else "its change to be made"
    if case.state != CaseState.OPEN:
        return _BY_STATE.get(case.state, "")
    if case.silenced:
        return "its silence to end"
    if case.kind != "incident":
        return "its next step"
    if case.rests_on == Evidence.LINES and (case.backlog or case.seen_at < floor):
        return "a new matching line, as those that it has seen are too old to act on"
    return "its turn" if case.rests_on == Evidence.LINES else "a fresh reading to act on"
