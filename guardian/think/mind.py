"""All that the deciding thread asks of models. Each of these blocks, so it runs on a thinking thread."""

from guardian.config.tables import Goal
from guardian.think.briefs import Brief
from guardian.think.incidents import Troubleshooter
from guardian.think.llm.ending import Ending
from guardian.think.llm.masks import Masks
from guardian.think.mending import Mender
from guardian.think.team import Staff
from guardian.think.tools.registry import Registry
from guardian.think.turns import Seen, Turn


class Mind:
    def __init__(
        self, troubleshooter: Troubleshooter, mender: Mender, staff: Staff, registry: Registry, masks: Masks
    ) -> None:
        self._staff, self._registry, self._masks = staff, registry, masks
        self.think_about, self.explain = troubleshooter.think_about, troubleshooter.explain
        self.investigate, self.mend = registry.inspections.investigate, mender.mend
        self.run_check = registry.run_check

    def turn(self, goal: Goal, seen: Seen, complaint: str) -> Turn:
        return Turn(goal, seen, complaint, self._registry, self._masks)

    def take(self, turn: Turn, brief: Brief) -> Ending:
        return turn.take(self._staff, brief)
