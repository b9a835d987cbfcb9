"""The links sensor on a small and a large site."""

import os
import random
import signal
from collections.abc import Iterator

from bench.contestants import Guardian
from bench.inputs import append, request
from bench.meter import cpu, is_resting, peak_memory, until
from bench.report import Row, Trial, expect

TABLES = """
    [sensor.links]
    type = "links"
    log = "access.log"
    root = "site"
    settle = "0s"
    [rule.broken_links]
    watch = "links"
"""
SMALL = 100
FIRST, RELOAD = "first broken link, with the index", "a reload while it is broken"
LIMITS = {FIRST: 5000, RELOAD: 1000}


def run(trial: Trial) -> Iterator[Row]:
    pages = trial.size(50_000, 5000)
    small, large = _measure(trial, SMALL), _measure(trial, pages)
    for (work, unit), figure in large.items():
        limit = None if trial.quick else LIMITS.get(work)
        yield Row(
            f"Links, {pages:,} pages: {work}", unit, figure, f"{SMALL} pages", small[work, unit], limit=limit
        )


def _measure(trial: Trial, pages: int) -> dict[tuple[str, str], float]:
    folder, dice = trial.room(str(pages)), random.Random(1)
    site, log = trial.room(f"{pages}/site"), folder / "access.log"
    for n in range(pages):
        targets = [f"page-{dice.randrange(pages)}" for _ in range(30)] + [f"gone-{n}"] * (n < 2)
        body = "".join(f'<p>{"Some words. " * 13}<a href="/{name}.html">more</a></p>\n' for name in targets)
        (site / f"page-{n}.html").write_text(f"<title>Page {n}</title>\n{body}")
    log.touch()
    with Guardian(folder, TABLES) as guardian:

        def cost(paths: list[str], opened: int) -> float:
            before, lines = cpu(guardian.pid), guardian.counter("links", "lines") + len(paths)
            append(log, *(request(dice, 404, path) for path in paths))
            until(lambda: guardian.counter("links", "lines") == lines, "the 404s", 300)
            until(lambda: len(guardian.events("opened")) >= opened, "the broken link", 300)
            return (cpu(guardian.pid) - before) * 1000

        def reload() -> float:
            before = cpu(guardian.pid)
            os.kill(guardian.pid, signal.SIGHUP)
            until(lambda: guardian.events("reloaded") and is_resting(guardian.pid), "the reload")
            return (cpu(guardian.pid) - before) * 1000

        figures = {
            (FIRST, "CPU-ms"): cost(["/gone-0.html"], 1),
            (RELOAD, "CPU-ms"): reload(),
            ("the next one", "CPU-ms"): cost(["/gone-1.html"], 2),
            ("100,000 scanner 404s", "CPU-ms"): cost([f"/probe-{n}.php" for n in range(100_000)], 2),
            ("peak memory", "MiB"): peak_memory(guardian.pid),
        }
        expect("incidents", len(guardian.events("opened")), 2)
    return figures
