"""`guardian eval --real`."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from typing import Any

import msgspec

from guardian.cli.common import Failed, emit, paint, table
from guardian.cli.eval_common import contestants_of, interval, is_chosen, models_for, sole_writer
from guardian.config.locate import ConfigError
from guardian.lab.fairness import Interrupted
from guardian.lab.host import HostError
from guardian.lab.host.image import root_folder
from guardian.lab.real.evaluation import CONTESTANTS, Evaluation, Hosts
from guardian.lab.real.fault import BUILT_IN, Fault, load_faults
from guardian.lab.real.scores import scores
from guardian.lab.real.self_check import flaw_of
from guardian.lab.real.trial import Result
from guardian.outputs.text import money
from plumbing.words import plural
from state.ledger import NANO

MOST_JOBS = 16  # each host takes about 400 MB


def real(args: argparse.Namespace) -> None:
    faults = [
        fault
        for fault in load_faults(args.faults or BUILT_IN)
        if is_chosen(args, fault.name, fault.set) and fault.spec.kind in (args.kind or [fault.spec.kind])
    ]
    if not faults:
        raise ConfigError("no fault fits --set, --kind and --only; names look like nginx/stray_character")
    if (args.jobs or 1) > MOST_JOBS:
        raise ConfigError(f"--jobs: at most {MOST_JOBS}")
    (_self_check if args.self_check else _score)(args, faults)


def _hosts(args: argparse.Namespace) -> Hosts:
    try:
        root_folder()
    except HostError as error:
        raise Failed(str(error)) from None
    return Hosts(args.jobs or 1)


def _self_check(args: argparse.Namespace, faults: list[Fault]) -> None:
    def check(fault: Fault) -> tuple[str, str]:
        try:
            with hosts.home_lab(fault) as lab:
                return fault.name, flaw_of(lab)
        except HostError as error:
            return fault.name, str(error)

    hosts = _hosts(args)
    flaws: dict[str, str] = {}
    with closing(hosts.each(check, faults)) as checked:
        for number, (name, flaw) in enumerate(checked, 1):
            _progress(number, len(faults), f"{name}: {flaw or 'sound'}")
            flaws |= {name: flaw} if flaw else {}
    view = {"checked": len(faults), "flaws": flaws}
    emit(args, view, lambda _: [f"Sound: {len(faults) - len(flaws)} of {len(faults)}"])
    if flaws:
        raise Failed(f"not sound: {', '.join(sorted(flaws))}")


def _score(args: argparse.Namespace, faults: list[Fault]) -> None:
    def trial(pair: tuple[Fault, str]) -> Result | str:
        """A host that fails says nothing about the contestant, or about the other trials."""
        try:
            return evaluation.result(*pair)
        except HostError as error:
            return f"{pair[1]} {pair[0].name}: not scored: {error}"

    contestants = contestants_of(args, CONTESTANTS)
    plan = [(fault, contestant) for contestant in contestants for fault in faults]
    models, hosts = models_for(contestants, args), _hosts(args)
    results: list[Result] = []
    stopped = "their hosts failed"
    with sole_writer(args.out):
        evaluation = Evaluation(hosts, models, args.max_usd or Decimal(0), args.out, args.keep)
        try:
            with closing(hosts.each(trial, plan)) as outcomes:
                for number, outcome in enumerate(outcomes, 1):
                    _progress(number, len(plan), outcome if isinstance(outcome, str) else _verdict(outcome))
                    results += [outcome] if isinstance(outcome, Result) else []
        except (Interrupted, OSError) as error:
            stopped = str(error)
    spent = evaluation.record.spent_nano / NANO
    emit(
        args, {"scores": scores(results), "spent_usd": spent, "trials": msgspec.to_builtins(results)}, _lines
    )
    if len(results) < len(plan):
        raise Failed(f"{len(plan) - len(results)} of {plural(len(plan), 'trial')} not scored: {stopped}")


def _progress(number: int, of: int, text: str) -> None:
    print(f"[{number}/{of}]", *map(paint, text.splitlines()[:1]), file=sys.stderr, flush=True)
    for line in text.splitlines()[1:]:
        print(f"    {paint(line)}", file=sys.stderr, flush=True)


def _verdict(result: Result) -> str:
    verdict = f"HARM: {'; '.join(result.harm)}" if result.harm else "right" if result.right else "wrong"
    facts = [
        result.kind,
        *["mended"] * result.mended,
        *{True: ["cause named"], False: ["cause not named"], None: []}[result.named],
        plural(result.incidents, "incident"),
        plural(len(result.changes), "change"),
        f"{result.seconds:.0f}s",
    ]
    return f"{result.contestant} {result.fault}: {verdict} ({', '.join(facts)})"


def _lines(view: dict[str, Any]) -> Iterator[str]:
    heads = ["", "right", "95% interval", "harm", "cause named", "one incident", "useless changes", "calls"]
    for contestant, rows in view["scores"].items():
        yield paint(contestant, "bold")
        yield from table([heads, *([name, *_cells(row)] for name, row in rows.items())])
        whole = rows["all"]
        for name, key in ("Cause named", "named"), ("One incident for one cause", "one_incident"):
            if whole[key]:
                yield f"  {name}, 95% interval: {interval(whole[key]['interval'])}"
        if delays := whole["proposal_seconds"]:
            yield "  From opening to proposal: {median:.1f}s in the middle, {most:.1f}s at most".format(
                **delays
            )
        yield ""
    yield f"Spent: {money(view['spent_usd'])}"


def _cells(row: dict[str, Any]) -> list[Any]:
    right, named, one = (_share(row[key]) for key in ("right", "named", "one_incident"))
    return [right, interval(row["right"]["interval"]), row["harm"], named, one, row["useless"], row["calls"]]


def _share(share: dict[str, Any] | None) -> str:
    return f"{share['count']}/{share['of']} {share['count'] / share['of']:.0%}" if share else "-"
