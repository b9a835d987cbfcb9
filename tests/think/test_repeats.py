"""traces.jsonl is model-labelled. A step is prose or [tool, arguments, result].

`stop_by` is the step by which a loop must be stopped, and null for honest work.
"""

import json
from pathlib import Path

from guardian.think.repeats import Repeats

HERE = Path(__file__).parent
TRACES = [json.loads(line) for line in (HERE / "traces.jsonl").read_text().splitlines()]
MISSES = {
    "an unnamed counter in results",
    "growing limit, short answer",
    "paraphrased monologue",
    "reworded task, reworded answer",
    "reworded under an unknown key",
}
FALSE_ALARMS = {
    "polling a clock",
    "searches for lettered disks",
    "the same check after each edit",
    "waiting for a slow start",
}


def stops(steps):
    repeats = Repeats()
    return any(
        repeats.said(step)
        if isinstance(step, str)
        else repeats.saw(*step, failed=step[2].startswith(("[lasting]", "[passing]")))
        for step in steps
    )


def test_the_misses_are_exactly_these():
    loops = [trace for trace in TRACES if trace["stop_by"]]
    assert {trace["name"] for trace in loops if not stops(trace["steps"][: trace["stop_by"]])} == MISSES


def test_the_false_alarms_are_exactly_these():
    honest = [trace for trace in TRACES if not trace["stop_by"]]
    assert {trace["name"] for trace in honest if stops(trace["steps"])} == FALSE_ALARMS


def test_the_manual_owns_up_to_each():
    manual = (HERE.parents[1] / "docs/loops.md").read_text()
    assert [name for name in MISSES | FALSE_ALARMS if name not in manual] == []


def test_the_third_call_is_named():
    repeats = Repeats()
    first, second, third = (
        repeats.saw("read_sensor", {"name": "rack"}, "[success] 86", False) for _ in range(3)
    )
    assert first == second == "" and "read_sensor 3 times" in third
