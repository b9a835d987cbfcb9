"""A made-up host, as a plug-in sensor that reports what a test writes into host.json."""

import json
import math
from pathlib import Path

from sensors.base import Reading, Report, Sensor

TABLES = """
[sensor.parts]
type = "made_up"

[rule.broken]
watch = "parts"
"""


class MadeUp(Sensor):
    finds_faults = True

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self._last = set()

    def poll(self):
        host, name = json.loads((self.context.folder / "host.json").read_text()), self.context.name
        readings = [self._reading(subject, state, host["needs"]) for subject, state in host["states"].items()]
        last, self._last = self._last, {each.key for each in readings}
        return Report(readings, [(name, key) for key in last - self._last], unseen=host["unseen"])

    def _reading(self, subject, state, needs):
        key = subject.partition(":")[2]
        return Reading(
            self.context.name,
            {"failed": True, "lost": None}.get(state, False),
            self.context.now(),
            math.inf,
            key=key,
            subject=subject,
            state=state,
            title=f"{key} has failed",
            detail={"failed": "it exited with status 1", "lost": "it does not answer"}.get(state, ""),
            depends_on=tuple(needs.get(subject, ())),
        )


def install(folder):
    """Gives the PYTHONPATH on which Guardian finds the plug-in."""
    (package := folder / "plug/made_up-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: made-up\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[guardian.sensors]\nmade_up = tests.subjects:MadeUp\n")
    return f"{package.parent}:{Path(__file__).parents[1]}"


class MadeUpHost:
    def __init__(self, home, monkeypatch):
        self._home, self.states, self.needs, self.unseen = home, {}, {}, []
        home.environment |= {"PYTHONPATH": install(home.folder)}
        monkeypatch.syspath_prepend(home.folder / "plug")
        self.set({})

    def set(self, states):
        """By subject: "running", "stopped", "failed" or "lost"."""
        self.states |= states
        self._home.write(
            "host.json", json.dumps({key: vars(self)[key] for key in ("states", "needs", "unseen")})
        )
