"""What a model round costs, and how soon a repeated call is stopped, beside two agent frameworks."""

import itertools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from statistics import median
from subprocess import PIPE

from bench.contestants import Guardian, log_tables, started
from bench.inputs import append
from bench.meter import cpu
from bench.model_server import ANSWER, CALLS_A_RUN, Server, model_server
from bench.report import ROUNDS, Row, Trial, expect

Contestant = tuple[int, Callable[[], str]]  # a pid, and how to make one run and get its last words
PEERS = "openai-agents", "pydantic-ai"


@contextmanager
def _guardian(trial: Trial, server: Server, model: str) -> Iterator[Contestant]:
    folder = trial.room(model)
    log, numbers = folder / "app.log", itertools.count()
    limits = "[limits]\ndaily_calls = 10000\nopen_incidents = 100"
    rule = log_tables("app", log, ["ERROR"], "diagnose = true")
    with Guardian(folder, server.table(model), limits, '[sensor.host]\ntype = "host"', rule) as guardian:
        guardian.wait(lambda: guardian.status()["sensors"]["host"]["readings"])

        def run() -> str:
            n = next(numbers)
            append(log, f"ERROR the {'x' * (n + 1)} service is slow")  # a new problem each time
            (ending,) = guardian.wait(lambda: guardian.events("diagnosed", "halted")[n:])
            return "stopped" if ending.get("reason") == "loop" else ending["text"]

        yield guardian.pid, run


@contextmanager
def _peer(name: str, server: Server, model: str) -> Iterator[Contestant]:
    argv = sys.executable, "-P", Path(__file__).with_name("peer_agent.py"), name, server.url, model
    quiet = {
        "NO_PROXY": "127.0.0.1",
        "OTEL_SDK_DISABLED": "true",
        "PYDANTIC_AI_NO_BANNER": "1",
        "PYTHONWARNINGS": "ignore",
    }
    with started(*argv, stdin=PIPE, stdout=PIPE, bufsize=0, env=os.environ | quiet) as process:

        def run() -> str:
            assert process.stdin and process.stdout
            process.stdin.write(b"ERROR the service is slow\n")
            return process.stdout.readline().decode().strip()

        yield process.pid, run


def run(trial: Trial) -> Iterator[Row]:
    runs = trial.size(10, 4)
    costs, repeats, firsts = {}, {}, {}
    with model_server() as server:

        def contestant(name: str, model: str) -> AbstractContextManager[Contestant]:
            server.calls.clear()
            return _peer(name, server, model) if name in PEERS else _guardian(trial, server, model)

        for name in "Guardian", *PEERS:
            with contestant(name, "steady") as (pid, ask):
                ask()
                marks = [cpu(pid)]
                for _ in range(ROUNDS):
                    expect(f"{name}'s answers", all(ANSWER in ask() for _ in range(runs)), True)
                    marks.append(cpu(pid))
            expect(f"{name}'s calls", server.calls["steady"], (1 + ROUNDS * runs) * CALLS_A_RUN)
            spent = median(after - before for before, after in itertools.pairwise(marks))
            costs[name], firsts[name] = spent * 1000 / (runs * CALLS_A_RUN), marks[0]
            with contestant(name, "stuck") as (_, ask):
                expect(f"{name} with a stuck model", ask(), "stopped")
            repeats[name] = server.calls["stuck"]
    for peer, most in zip(PEERS, (0.5, None), strict=True):
        yield Row("CPU per model round", "ms", costs["Guardian"], peer, costs[peer], most=most)
    yield Row("Start, imports and first run", "CPU-s", firsts["Guardian"], PEERS[0], firsts[PEERS[0]])
    for peer in PEERS:
        work = "Model calls before a repeated call is stopped"
        yield Row(work, "calls", repeats["Guardian"], peer, repeats[peer], limit=3)
