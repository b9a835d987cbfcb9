"""Many files under one glob, and many incidents at once."""

import random
import time
from collections.abc import Iterator

from bench.contestants import Guardian, log_tables
from bench.inputs import append, patterns, request
from bench.meter import cpu, is_resting, memory, until
from bench.model_server import CALLS_A_RUN, model_server
from bench.report import Row, Trial, expect

FILES, RULES, PACE = 500, 200, 10  # the pace is in lines a second
INCIDENTS = 12


def files(trial: Trial) -> Iterator[Row]:
    """Each line comes alone, and goes to a file chosen at random."""
    folder, dice, lines = trial.room("logs"), random.Random(1), trial.size(30, 10) * PACE
    logs = [folder / f"app{n}.log" for n in range(FILES)]
    for log in logs:
        log.touch()
    sensor = f'[sensor.apps]\ntype = "log"\npath = "{folder}/*.log"'
    rules = (f'[rule.r{n}]\nwatch = "apps"\nmatch = "{each}"' for n, each in enumerate(patterns(RULES)))
    with Guardian(trial.room("guardian"), sensor, *rules) as guardian:
        until(lambda: is_resting(guardian.pid), "the start")
        before, began = cpu(guardian.pid), time.monotonic()
        for n in range(lines):
            append(dice.choice(logs), request(dice))
            time.sleep(max(began + (n + 1) / PACE - time.monotonic(), 0))
        share = (cpu(guardian.pid) - before) / lines * PACE * 100
        until(lambda: guardian.counter("apps", "lines") == lines, "the lines")
        expect("incidents", guardian.news("opened"), [])
    yield Row(
        f"{FILES} files under one glob, {RULES} rules, {PACE} lines a second", "% of a core", share, limit=2
    )


def incidents(trial: Trial) -> Iterator[Row]:
    """Each is put to a model that takes a moment to answer, and told of at two addresses."""
    log, peak = trial.room("logs") / "app.log", 0.0
    rules = [
        f'[rule.r{n}]\nwatch = "app"\nmatch = "unit {n} failed"\ndiagnose = true' for n in range(INCIDENTS)
    ]
    with model_server() as server:
        server.delay = 0.05
        notify = f'[notify]\nurls = ["json://{server.address}/a", "json://{server.address}/b"]'
        tables = (
            server.table("steady"),
            notify,
            '[sensor.host]\ntype = "host"',
            log_tables("app", log, ["never"]),
        )
        with Guardian(trial.room("guardian"), *tables, *rules) as guardian:
            diagnosed = []

            def is_over() -> bool:
                nonlocal peak
                peak = max(peak, memory(guardian.pid))
                diagnosed.extend(guardian.news("diagnosed"))
                return len(diagnosed) == INCIDENTS and server.calls["notification"] >= 2

            append(log, *(f"unit {n} failed" for n in range(INCIDENTS)))
            until(is_over, "the diagnoses and the notifications")
        expect("model calls", server.calls["steady"], INCIDENTS * CALLS_A_RUN)
    yield Row(f"{INCIDENTS} incidents at once: peak memory, with children", "MiB", peak, limit=130)
