"""A model's fix that was verified twice for one problem is used from then on without the model."""

from guardian.core.book import Book
from guardian.core.machines import Step
from state.records import Case, Change, Runbook

MOST = 500


class Runbooks:
    def __init__(self, book: Book) -> None:
        self._book = book
        self._all: list[Runbook] = book.store.get("runbooks", list[Runbook], [])
        book.on_case(self._moved)

    def _moved(self, case: Case, step: Step) -> None:
        if step in (Step.VERIFY, Step.REJECT) and (change := self._book.current(case)):
            (self._worked if step == Step.VERIFY else self._failed)(case, change)

    def of(self, case: Case) -> list[Runbook]:
        """The learned ones, the latest to work first."""
        return [each for each in reversed(self._all) if each.learned and each.is_for(case.rule, case.key)]

    def _find(self, case: Case, change: Change) -> Runbook | None:
        same = (
            each for each in self._all if each.is_for(case.rule, case.key) and each.action == change.action
        )
        return next((each for each in same if each.arguments == change.preview.arguments), None)

    def _worked(self, case: Case, change: Change) -> None:
        if change.source not in ("model", "runbook") or case.cause:  # a service may break in many ways
            return
        runbook = self._find(case, change) or Runbook(
            rule=case.rule,
            key=case.key,
            action=change.action,
            arguments=change.preview.arguments,
            summary=change.summary,
        )
        knew = runbook.learned
        runbook.verified += 1
        runbook.used += change.source == "runbook"
        self._keep([*(each for each in self._all if each is not runbook), runbook][-MOST:])
        if runbook.learned and not knew:
            self._book.record("learned", f"from now on, without a model: {change.summary}", case, change)

    def _failed(self, case: Case, change: Change) -> None:
        if runbook := self._find(case, change):
            self.forget(runbook.id)
            if runbook.learned:
                self._book.record("retired", f"the runbook no longer works: {change.summary}", case, change)

    def forget(self, id: str) -> bool:
        before = len(self._all)
        self._keep([each for each in self._all if each.id != id])
        return len(self._all) < before

    def _keep(self, runbooks: list[Runbook]) -> None:
        self._all = runbooks
        self._book.batch.put("runbooks", runbooks)
