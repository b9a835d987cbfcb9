"""The CPU time of each page on a large host, and the memory that a long journal takes to print."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

from bench import mqtt, year
from bench.contestants import Guardian, mosquitto, started
from bench.meter import cpu, peak_memory, until
from bench.report import Row, Trial, expect
from bench.web import Page
from state import spells
from state.clock import Clock
from state.history import BY_THE_MINUTE, DAY, HOUR, MINUTE
from state.store import Store
from tests.subjects import TABLES, install

DEVICES, SERVICES, FAILED = 2000, 130, 10
CHART = "/chart?name=rack&key=rack7&period="
PAGES = (
    "/",
    "/guarded",
    "/guarded?group=rack&q=7",
    "/sensors",
    "/sensors?q=tele/rack19",
    "/subject?name=unit:app1.service",
    "/subject?name=rack[rack7]",
    *(CHART + period for period in ("24h", "30d", "1y")),
    "/incidents",
    "/ask",
    "/spend",
    "/report",
    "/metrics",
)

_SAMPLES = """
    WITH RECURSIVE walls(wall) AS (
        SELECT ?2 UNION ALL SELECT wall + iif(wall < ?3, ?5, ?6) FROM walls WHERE wall < ?4)
    INSERT INTO samples SELECT 'rack', ?1, wall, 40 + wall % 7, 50 + wall % 11 FROM walls"""


def _write_past(folder: Path, devices: int) -> str:
    """A year of samples for each device, as pruning leaves them. One drops out every hour."""
    incident = year.write(folder)
    with closing(Store(folder, Clock())) as store:
        store.query("PRAGMA synchronous = OFF")
        wall, now = int(time.time()) // HOUR * HOUR, store.now()
        with store.write() as batch:
            for key in sorted(f"rack{n}" for n in range(devices)):
                batch.execute(_SAMPLES, key, wall - 365 * DAY, wall - BY_THE_MINUTE, wall, HOUR, MINUTE)
            spells.resume(batch)
            turns = [
                ("rack[rack7]", now - n * HOUR / 2, "ok" if n % 2 else "unknown") for n in range(1, 365 * 48)
            ]
            spells.write(batch, turns, now)
    return incident


def run(trial: Trial) -> Iterator[Row]:
    page, folder = Page(), trial.room("host")
    states = {f"unit:app{n}.service": "failed" if n < FAILED else "running" for n in range(SERVICES)}
    (folder / "host.json").write_text(json.dumps({"states": states, "needs": {}, "unseen": []}))
    with mosquitto(trial.folder) as port:
        guardian = Guardian(folder, mqtt.tables(port, "tele/+/SENSOR"), TABLES, page.table)
        guardian.environment |= {"PYTHONPATH": install(folder)}
        incident = _write_past(guardian.state, trial.size(DEVICES, 30))
        with guardian:
            mqtt.publish(port, DEVICES, DEVICES)
            until(lambda: guardian.counter("rack", "messages") >= DEVICES, "the devices")
            expect("subjects", len(guardian.status()["subjects"]), SERVICES)

            def milliseconds(path: str) -> float:
                before = cpu(guardian.pid)
                page.get(path)
                return (cpu(guardian.pid) - before) * 1000

            for path in (*PAGES, f"/incident/{incident}"):
                spent = median(milliseconds(path) for _ in range(7))
                work = f"Page `{path.replace(incident, 'ID')}`: 2,000 devices, 130 services, a year"
                yield Row(work, "CPU ms", spent, limit=100)


def journal(trial: Trial) -> Iterator[Row]:
    count, guardian = trial.size(328_000, 30_000), Guardian(trial.room("journal"))
    with closing(Store(guardian.state, Clock())) as store:
        for _ in range(count // 1000):
            with store.write() as batch:
                for n in range(1000):
                    said = {"incident": f"{n:010x}", "rule": "disk", "evidence": ["host.disk is 97 %"] * 3}
                    batch.record("opened", "The app has grown since its start. " * 6, **said)
    with started(*guardian.command("journal", "--json"), stdout=subprocess.PIPE) as command:
        assert command.stdout
        # The last lines are left in the pipe for now, so that the command is still there to be measured.
        lines = sum(1 for _ in zip(range(count - 1000), command.stdout, strict=False))
        peak, spent = peak_memory(command.pid), cpu(command.pid)
        expect("events", lines + sum(1 for _ in command.stdout), count)
    yield Row(f"`journal --json`, {count:,} events", "MiB at most", peak, limit=60)
    yield Row(f"`journal --json`, {count:,} events", "CPU s", spent)
