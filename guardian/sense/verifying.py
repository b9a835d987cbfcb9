"""The sensor that raised a problem judges its fix, on readings taken after it."""

import math

from guardian.config.tables import Config, Rule
from guardian.core.book import Book
from guardian.core.machines import Step
from guardian.sense.incidents import LAST_WORDS
from guardian.sense.rules import Verdict, is_about
from guardian.sense.senses import Senses
from plumbing.words import label, show
from sensors.base import Reading
from state.records import Case, CaseState, Change, ChangeState


class Verifier:
    def __init__(self, config: Config, book: Book, senses: Senses) -> None:
        self._book, self._senses, self._rules, self._started_at = book, senses, config.file.rule, book.now
        self._feeds, self._board, self._incidents = senses.feeds, senses.board, senses.incidents
        book.on_change(self._look_again)

    def _look_again(self, _change: Change, step: Step) -> None:
        """After a change, whatever came of it: it may bear on any open incident."""
        if step in (Step.APPLY, Step.RETRY, Step.FAIL):
            rules = [self._rules[case.rule] for case in self._book.incidents() if case.rule in self._rules]
            for watch in {
                each.watch for rule in rules for each in (rule, self._rules.get(rule.verify, rule))
            }:
                self._feeds.recheck(watch)

    def verify(self) -> None:
        for case in self._book.incidents():
            change = self._book.current(case)
            if change and change.state == ChangeState.ACTING:
                continue
            if case.state == CaseState.VERIFYING and change and case.rule in self._rules:
                self._judge(case, change, self._rules[case.rule])
            elif self._senses.is_over(case):
                self._close_unjudged(case)

    def _close_unjudged(self, case: Case) -> None:
        rule = self._rules.get(case.rule)
        reading = rule and is_about(rule, case.key) and self._board.get(rule.watch, case.key)
        if not (rule and reading and self._senses.is_watched(case)):
            self._incidents.close(case, "gone", "it is no longer watched")
        elif self._board.judge(rule, reading, self._book.now, self._book.wall) == Verdict.LIFTED:
            self._incidents.close(case, "lifted", "the rule's `when` or `during` no longer applies")
        else:
            self._incidents.close(case, "cleared", f"it is over: {_state(rule, reading)}")

    def _judge(self, case: Case, change: Change, rule: Rule) -> None:
        book, ended_at = self._book, change.ended_at or 0
        patience = self._incidents.patience(case)
        # Time in which Guardian could not look does not count.
        deadline = max(ended_at, self._started_at, self._board.floor) + patience
        other = self._rules.get(rule.verify)
        watches = {rule.watch, (other or rule).watch}
        is_late = book.now >= deadline and all(
            self._feeds.has_looked_since(each, deadline) for each in watches
        )
        second = self._board.worst_since(other, ended_at, book.now, book.wall) if other else Verdict.CLEAR
        agrees = None if second == Verdict.UNKNOWN else second == Verdict.CLEAR
        has_helped = (
            case.seen_at <= ended_at + LAST_WORDS if rule.is_for_lines else self._senses.is_over(case)
        )
        if has_helped and second == Verdict.BETWEEN:  # it has left the alarm's side, and may yet clear
            return
        if rule.is_for_lines:
            self._judge_log(case, change, rule, agrees, is_late, min(LAST_WORDS, patience / 4))
            return
        reading = self._board.get(rule.watch, case.key)
        verdict = self._board.judge(rule, reading, book.now, book.wall) if reading else Verdict.UNKNOWN
        is_polled = self._feeds.of(rule.watch).sensor.interval is not None
        # A device may answer before the action is known to have ended.
        is_after = reading is not None and reading.at >= (ended_at if is_polled else change.started_at or 0)
        if reading and reading.fresh_for == math.inf and reading.at >= (change.started_at or 0):
            # A sensor that reports only news may have seen the mending while the change still ran.
            is_after = is_after or self._feeds.has_looked_since(rule.watch, ended_at)
        if self._senses.is_over(case):
            is_unwatched = verdict == Verdict.LIFTED or not self._senses.is_watched(case)
            if reading is None or is_unwatched or reading.state == "stopped" or not (is_after or is_polled):
                self._close_unjudged(case)
            elif is_after and agrees:
                self._worked(case, change, _state(rule, reading))
            elif is_late and agrees is False:
                self._failed(case, change, f"{rule.verify} still holds")
            elif is_late:
                self._close_unjudged(case)
        elif not is_late or verdict == Verdict.CLEAR:
            return
        elif verdict != Verdict.UNKNOWN and reading and (is_after or reading.fresh_for == math.inf):
            if verdict == Verdict.HOLDS:
                self._failed(case, change, _state(rule, reading))
        else:
            self._inconclusive(case, change, rule.watch)

    def _judge_log(
        self, case: Case, change: Change, rule: Rule, agrees: bool | None, is_late: bool, grace: float
    ) -> None:
        settled_at = (change.ended_at or 0) + grace
        came_back = case.seen_at > settled_at
        if rule.verify and agrees and not came_back and self._book.now > settled_at + grace:
            self._worked(case, change, f"{rule.verify} is clear and the error has stopped")
        elif not is_late:
            return
        elif came_back or agrees is False:
            self._failed(case, change, "the error came again" if came_back else f"{rule.verify} still holds")
        elif agrees is None:
            self._inconclusive(case, change, self._rules[rule.verify].watch)
        elif self._feeds.of(rule.watch).problem:
            self._inconclusive(case, change, rule.watch)
        elif self._feeds.has_gone_on(rule.watch, case.sources, settled_at):
            self._worked(case, change, "the log goes on without the error")
        else:
            self._incidents.close(case, "quiet", "the log has gone silent, which proves nothing")

    def _worked(self, case: Case, change: Change, evidence: str) -> None:
        if change.state == ChangeState.APPLIED:  # or else another incident that shares it has judged it
            self._book.move(change, Step.VERIFY, evidence)
        self._book.record("verified", f"it worked: {evidence}", case, change)
        self._incidents.close(case, "verified", f"fixed: {change.summary}")

    def _failed(self, case: Case, change: Change, evidence: str) -> None:
        book = self._book
        book.move(case, Step.REJECT, tell=f"it did not help to {change.summary}: {evidence}", change=change)
        is_still_judged = any(other.state == CaseState.VERIFYING for other in book.sharing(change))
        if change.state == ChangeState.APPLIED and not is_still_judged:
            book.move(change, Step.REJECT, "it did not help")

    def _inconclusive(self, case: Case, change: Change, watch: str) -> None:
        if change.state == ChangeState.APPLIED:
            self._book.move(change, Step.SETTLE, change.note)
        text = (
            f"no fresh reading of {watch} has come, so it is not known whether it helped to {change.summary}"
        )
        self._book.record("inconclusive", text, case, change)
        self._book.escalate(case, text)


def _state(rule: Rule, reading: Reading) -> str:
    if not rule.tests:
        return f"{reading.key} is {'still broken' if reading.value else 'no longer broken'}"
    return f"{label(reading.name, reading.key)} is {show(reading.shown, reading.unit)}"
