"""What the evidence says against a change: it is too old, or the change would take back a fix."""

import math
from fnmatch import fnmatchcase

from guardian.act import reversals
from guardian.act.actions import Actions
from guardian.config.tables import Config
from guardian.core.book import Book
from guardian.core.machines import Step
from guardian.sense.incidents import USUAL_PATIENCE
from guardian.sense.senses import Senses
from plumbing.words import span
from state.records import Case, Change, Evidence

WORSE_BY = 0.02  # of a reading; less than that is noise
_SERVICES = "unit:", "container:"


class Doubts:
    def __init__(self, config: Config, actions: Actions, book: Book, senses: Senses) -> None:
        self._config, self._actions, self._book, self._senses = config, actions, book, senses
        book.on_case(self._note_level)

    def _note_level(self, case: Case, step: Step) -> None:
        is_made = step == Step.APPLY and case.rule in self._config.file.rule
        if is_made and (level := self._senses.level(case)) is not None:
            case.levels = case.levels | {case.changes[-1]: level}

    def lacks_evidence(self, change: Change) -> bool:
        is_fresh = (
            self._senses.incidents.is_fresh(case, change.approved_at) for case in self._book.sharing(change)
        )
        return change.purpose == "fix" and not any(is_fresh)

    def standing(self) -> list[Change]:
        """Guardian's own fixes of problems that last, but for those after which the reading got worse."""
        return [
            change
            for case in self._book.incidents()
            for change in self._book.changes_of(case)
            if change.stands and not (self._senses.is_over(case) or self._got_worse(case, change))
        ]

    def _got_worse(self, case: Case, change: Change) -> bool:
        before, now = case.levels.get(change.id), self._senses.level(case)
        return before is not None and now is not None and now > before + WORSE_BY * abs(before)

    def objection(self, change: Change) -> str:
        """Why a change that is about to run needs a person, whatever its gate."""
        is_models = change.approved_at is None and change.source in ("model", "runbook")
        if is_models and (own := reversals.reversed_by(self._config, self._actions, change, self.standing())):
            return f"it may reverse Guardian's own change ({own.summary}) while the problem lasts"
        if change.approved_at is None and (wish := self._owners_wish(change)):
            return wish
        cases = [case for case in self._book.sharing(change) if case.rule in self._config.file.rule]
        is_approved = (change.approved_at or -math.inf) >= self._senses.board.floor
        if cases and not is_approved and all(self._is_old_news(case, change) for case in cases):
            age = span(self._book.now - max(case.seen_at for case in cases))
            return f"the fix was held up, and the last such line is {age} old by now"
        return ""

    def _owners_wish(self, change: Change) -> str:
        """A remedy's cause may lie in a service that was stopped, is ignored, or is another account's."""
        discover = self._config.file.discover
        if discover is None or f"action.{change.action}" not in self._config.built_in:
            return ""
        case = self._book.cases.get(change.case)
        account = _account_of(case.subject) if case else ""
        for target in sorted(change.targets):
            if account and target.startswith(_SERVICES) and _account_of(target) != account:
                return f"only a service of {account} says that {target} is at fault"
            if (standing := self._senses.graph.standings.get(target)) and standing.state == "stopped":
                return f"{target} was stopped on purpose"
            if any(fnmatchcase(target, glob) for glob in discover.ignore):
                return f"{target} is in discover.ignore"
        return ""

    def _is_old_news(self, case: Case, change: Change) -> bool:
        """A silent program may be dead or mended, so only a person can say if its fix is still wanted."""
        if case.rests_on != Evidence.LINES:
            return False
        patience = self._senses.incidents.patience(case)
        judged_at = (each.ended_at + patience for each in self._book.changes_of(case) if each.ended_at)
        cooldown = self._actions.settings(change.action).cooldown.total_seconds()
        return self._book.now > max([case.seen_at, *judged_at]) + max(patience, USUAL_PATIENCE) + cooldown


def _account_of(subject: str) -> str:
    """Of a user's service, which can log whatever that user likes. Empty for any other subject."""
    return subject.partition(":")[2].rpartition("/")[0] if subject.startswith("unit:") else ""
