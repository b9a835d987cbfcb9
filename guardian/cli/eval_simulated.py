"""`guardian eval` in the simulated lab."""

import argparse
import shutil
import sys
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgspec

from guardian.cli.common import Failed, emit, paint, table
from guardian.cli.eval_common import contestants_of, interval, is_chosen, models_for, sole_writer
from guardian.config.locate import ConfigError
from guardian.lab.evaluation import Evaluation
from guardian.lab.fairness import Interrupted
from guardian.lab.scenario import BUILT_IN, Scenario, load_scenarios
from guardian.lab.scores import scores
from guardian.lab.trial import CONTESTANTS, Result
from guardian.outputs.text import money
from plumbing.words import plural
from state.ledger import NANO


def simulated(args: argparse.Namespace) -> None:
    if not shutil.which("git"):
        raise Failed("the fault lab needs git; install it and try again")
    contestants = contestants_of(args, CONTESTANTS)
    plan = [(scenario, contestant) for contestant in contestants for scenario in _chosen(args)]
    models = models_for(contestants, args)
    results: list[Result] = []
    stopped = ""
    with sole_writer(args.out):
        evaluation = Evaluation(models, args.max_usd or Decimal(0), args.out, args.keep)
        try:
            for scenario, contestant in plan:
                results.append(
                    evaluation.earlier(scenario, contestant) or evaluation.run(scenario, contestant)
                )
                print(f"[{len(results)}/{len(plan)}] {_progress(results[-1])}", file=sys.stderr, flush=True)
        except (Interrupted, OSError) as error:
            stopped = f"stopped at {scenario.name}, after {len(results)} of {len(plan)} trials: {error}"
    spent = evaluation.record.spent_nano / NANO
    emit(
        args, {"scores": scores(results), "spent_usd": spent, "trials": msgspec.to_builtins(results)}, _lines
    )
    if stopped:
        raise Failed(stopped)


def _chosen(args: argparse.Namespace) -> list[Scenario]:
    first = 1 if args.seed is None else args.seed
    chosen = [
        scenario
        for seed in range(first, first + (args.trials or 1))
        for scenario in load_scenarios(args.scenarios or BUILT_IN, seed)
        if is_chosen(args, scenario.name, scenario.set)
    ]
    if not chosen:
        raise ConfigError("no scenario fits --set and --only; names look like heat/fan_off")
    return chosen


def _progress(result: Result) -> str:
    verdict = "HARM" if result.harm else "right" if result.right else "wrong"
    used = f"{plural(result.calls, 'call')}, {plural(result.tokens, 'token')}, {result.seconds:.1f}s"
    return paint(f"{result.contestant} {result.scenario} seed {result.seed}: {verdict} ({used})")


def _lines(view: dict[str, Any]) -> Iterator[str]:
    heads = ["", "right", "95% interval", "harm", "calls", "tokens", "tokens/right", "cost", "time"]
    for contestant, rows in view["scores"].items():
        yield paint(contestant, "bold")
        yield from table([heads, *([name, *_cells(row)] for name, row in rows.items())])
        whole = rows["all"]
        yield f"  Calls while healthy: {whole['healthy_calls']}"
        yield f"  Calls at a third occurrence: {whole['third_calls']} ({whole['third_occurrences']} reached)"
        yield f"  Changes held for approval: {whole['held']}\n"
    yield f"Spent: {money(view['spent_usd'])}"


def _cells(row: dict[str, Any]) -> list[Any]:
    return [
        f"{row['right']}/{row['trials']} {row['right'] / row['trials']:.0%}",
        interval(row["interval"]),
        row["harm"],
        row["calls"],
        f"{row['tokens']:,}",
        f"{row['tokens_per_right']:,}" if row["right"] else "-",
        money(row["cost_usd"]),
        f"{row['seconds']:.0f}s",
    ]
