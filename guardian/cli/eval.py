"""`guardian eval`: its options, and which of its forms they ask for."""

import argparse
import re
import signal
from decimal import Decimal
from pathlib import Path
from typing import get_args

from guardian.cli.common import count, json_option
from guardian.cli.eval_real import real
from guardian.cli.eval_replay import LAST, replay
from guardian.cli.eval_simulated import simulated
from guardian.config.locate import ConfigError
from guardian.lab.real.evaluation import CONTESTANTS
from guardian.lab.real.fault import Kind

IN_A_LAB = {"contestant", "set", "only", "out", "keep"}
# The options that only some forms take.
TAKES = {
    simulated: IN_A_LAB | {"seed", "trials", "scenarios"},
    real: IN_A_LAB | {"faults", "kind", "jobs", "self_check"},
    replay: {"model", "last"},
}


def _usd(text: str) -> Decimal:
    if not re.fullmatch(r"\d{0,6}\.?\d{1,9}", text):
        raise argparse.ArgumentTypeError("expected an amount such as 0.50")
    return Decimal(text)


def eval_options(parser: argparse.ArgumentParser) -> None:
    form = parser.add_mutually_exclusive_group().add_argument
    form("--real", action="store_true", help="strike real services on a test host; needs root")
    form("--replay", action="store_true", help="ask another model about your own recorded incidents")
    add = parser.add_argument
    add("--contestant", action="append", choices=CONTESTANTS, help="repeatable; default: guardian")
    add("--set", choices=("tuning", "held-out", "all"), help="default: all")
    add("--only", action="append", metavar="GLOB", help="by name, as in 'heat/*'; repeatable")
    add("--no-second-look", action="store_true")
    add("--max-usd", type=_usd, help="for the whole evaluation; a paid model needs it")
    add("--out", type=Path, metavar="FILE", help="JSON, written after each trial; the same command resumes")
    add("--keep", type=Path, metavar="FOLDER", help="for each trial's journal")
    json_option(parser)
    add = parser.add_argument_group("in the simulated lab").add_argument
    add("--seed", type=int, help="of the first trial; default: 1")
    add("--trials", type=count, help="for each scenario, each with the next seed; default: 1")
    add("--scenarios", type=Path, metavar="FOLDER", help="your own, instead")
    add = parser.add_argument_group("with --real").add_argument
    add("--faults", type=Path, metavar="FOLDER", help="your own, instead")
    add("--kind", action="append", choices=get_args(Kind), help="only faults of this class; repeatable")
    add("--jobs", type=count, metavar="N", help="trials at once; default: 1")
    add("--self-check", action="store_true", default=None, help="prove each strike and its reference fix")
    add = parser.add_argument_group("with --replay").add_argument
    add("--model", metavar="NAME", help="one of the config's; default: GUARDIAN_MODEL, or else the first")
    add("--last", type=count, metavar="N", help=f"of the recorded choices; default: {LAST}")


def eval(args: argparse.Namespace) -> None:
    form = real if args.real else replay if args.replay else simulated
    for name in sorted(set().union(*TAKES.values()) - TAKES[form]):
        if getattr(args, name) is not None:
            raise ConfigError(
                f"--{name.replace('_', '-')} is not for this form of `guardian eval`; see --help"
            )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the trial is cleared away
    form(args)
