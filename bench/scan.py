"""Lines per CPU-second on a burst that is appended to a followed log, beside monit."""

import shutil
from collections.abc import Callable, Iterator
from statistics import median

import psutil

from bench import inputs
from bench.contestants import Guardian, held, log_tables, monit, monit_log_check
from bench.inputs import Sample, patterns
from bench.meter import cpu, until
from bench.report import ROUNDS, Row, Trial, expect


def run(trial: Trial) -> Iterator[Row]:
    yield _race(trial, "Log scan, 20 patterns", Sample(), patterns(20), 50, least=10)
    yield _race(trial, "Log scan, 1 pattern", Sample(), patterns(1), 100, least=2)


def storms(trial: Trial) -> Iterator[Row]:
    """Every line matches."""
    for work, line, match in (
        ("Storm of one kind of line", inputs.storm, ["ERROR"]),
        ("Storm with UUIDs", inputs.storm_with_ids, ["ERROR"]),
        ("Storm with four status codes", inputs.storm_of_codes, ["ERROR"]),
        ("Storm of eight kinds", inputs.storm_of_kinds, ["ERROR"]),
        ("Storm of eight kinds with UUIDs", inputs.storm_of_kinds_with_ids, ["ERROR"]),
        ("Storm of 502s in five folders", inputs.failed_request, patterns(1)),
    ):
        yield _race(trial, work, Sample(line, share=1), match, 100, least=2)


def shapes(trial: Trial) -> Iterator[Row]:
    yield _race(trial, "Log scan, 200 patterns", Sample(), patterns(200), 10)
    short = Sample(inputs.short("FATAL"), inputs.short("INFO"))
    yield _race(trial, "Log scan, 20 patterns, 29-byte lines", short, patterns(20), 50)
    long = Sample(inputs.long(502), inputs.long(200))
    yield _race(trial, "Log scan, 20 patterns, 2 kB lines", long, patterns(20), 3)


def _race(
    trial: Trial, work: str, sample: Sample, match: list[str], copies: int, least: float | None = None
) -> Row:
    copies = trial.size(copies, max(copies // 5, 1))
    folder, lines = trial.room("race"), copies * sample.lines
    log = folder / "app.log"

    def rate(pid: int, is_done: Callable[[int], bool]) -> float:
        spent = []
        for round in range(1, ROUNDS + 1):
            with held(pid):
                sample.append_to(log, copies)
                before = cpu(pid)
            until(lambda: is_done(round), work)  # noqa: B023
            spent.append(cpu(pid) - before)
        return lines / median(spent) / 1e6

    with Guardian(folder, log_tables("app", log, match)) as guardian:
        ours = rate(guardian.pid, lambda round: guardian.counter("app", "lines") == round * lines)
    counted = sum(incident["count"] for incident in guardian.status()["incidents"])
    expect(f"{work}: matches", counted, ROUNDS * copies * sample.bad)

    log.write_bytes(b"")
    with monit(folder, 1, monit_log_check("app", log, match)) as pid:

        def has_reported(round: int) -> bool:
            """monit reports once, when it has reached the end of the file."""
            return (folder / "monit.log").read_bytes().count(b"content match:") >= round

        theirs = rate(pid, has_reported)
        has_read_all = psutil.Process(pid).io_counters().read_chars >= log.stat().st_size
        expect(f"{work}: monit read it all", has_read_all, True)
    shutil.rmtree(folder)
    return Row(work, "M lines per CPU-s", ours, "monit", theirs, least=least)
