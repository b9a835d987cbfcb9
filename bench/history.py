"""How long each read-only command and each page takes with a year of history, and with none."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from bench import year
from bench.contestants import Guardian
from bench.idle import HOST
from bench.report import Row, Trial, expect
from bench.web import Page
from guardian.web.charts import PERIODS

BARE = [sys.executable, "-P", "-c", "import json, sqlite3, tomllib, argparse, msgspec"]
COMMANDS = (
    "journal",
    "journal --grep nothing",
    "journal --rule disk",
    "budget --days 365",
    "report",
    "runbooks",
)
CHARTS = [f"/chart?name=host.cpu&period={period}" for period in PERIODS]
PAGES = "/", "/incidents", "/sensors", *CHARTS, "/spend", "/report", "/metrics"


def _command(argv: list[str]) -> Callable[[], object]:
    return partial(subprocess.run, argv, check=True, stdout=subprocess.DEVNULL)


def _milliseconds(times: int, *calls: Callable[[], object]) -> list[float]:
    """The median of each. They take turns, so that all meet the same noise."""

    def timed(call: Callable[[], object]) -> float:
        began = time.perf_counter()
        call()
        return (time.perf_counter() - began) * 1000

    return [median(each) for each in zip(*([*map(timed, calls)] for _ in range(times)), strict=True)]


def run(trial: Trial) -> Iterator[Row]:
    old_page, new_page = Page(), Page()
    old = Guardian(trial.room("old"), HOST, old_page.table)
    new = Guardian(trial.room("new"), HOST, new_page.table)
    incident = year.write(old.state)
    with old, new:
        told = subprocess.check_output(old.command("journal", "--kind", "opened", "-n", "9999", "--json"))
        expect("incidents in the journal", told.count(b"\n"), 365 * year.INCIDENTS_A_DAY)
        calls = map(_command, (old.command("status"), new.command("status"), BARE))
        ours, without, bare = _milliseconds(trial.size(21, 7), *calls)
        work, times = "`guardian status`, a year of history", trial.size(5, 3)
        yield Row(work, "ms", ours, "no history", without, most=1.5)
        yield Row(work, "ms", ours, "bare imports", bare, most=2)
        for words in COMMANDS:
            ours, without = _milliseconds(
                times, *(_command(each.command(*words.split())) for each in (old, new))
            )
            yield Row(f"`guardian {words}`, a year", "ms", ours, "no history", without)
        (ours,) = _milliseconds(times, _command(old.command("explain", incident)))
        yield Row("`guardian explain ID`, a year", "ms", ours)
        for path in PAGES:
            ours, without = _milliseconds(times, partial(old_page.get, path), partial(new_page.get, path))
            yield Row(f"Page `{path}`, a year", "ms", ours, "no history", without)
        (ours,) = _milliseconds(times, partial(old_page.get, f"/incident/{incident}"))
        yield Row("Page `/incident/ID`, a year", "ms", ours)
