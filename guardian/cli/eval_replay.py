"""`guardian eval --replay`."""

import argparse
import itertools
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from decimal import Decimal
from typing import Any

import msgspec

from guardian.cli.common import Failed, emit, load_config, open_store, paint, table
from guardian.cli.eval_common import interval, model_table
from guardian.config.loading import load
from guardian.config.locate import ConfigError
from guardian.config.tables import Model
from guardian.lab.fairness import Interrupted
from guardian.lab.plain import scratch_parts
from guardian.lab.replay import Comparison, compare, decisions
from guardian.lab.scores import wilson
from guardian.lab.trial import spend_in
from guardian.outputs.text import money
from plumbing.words import plural
from state.ledger import NANO

LAST = 20


def replay(args: argparse.Namespace) -> None:
    model = _model(args)
    settings = model_table(model, "GUARDIAN_EVAL_KEY_0", args)
    with closing(open_store(args)) as store:
        # What a model was shown of a discovered service may hold that service's config.
        allowed = (each for each in decisions(store) if model.may_read_configs or not each.case.subject)
        chosen = list(itertools.islice(allowed, args.last or LAST))
    if not chosen:
        if not model.may_read_configs:
            print(f"{model.name} may not read service configs; see read_configs.", file=sys.stderr)
        raise Failed(
            "there is nothing to replay: no recorded choice of a model was judged by a sensor or denied"
        )
    compared: list[Comparison] = []
    stopped = ""
    with ExitStack() as stack:
        parts = scratch_parts([settings], args.max_usd or Decimal(0), stack)
        try:
            for decision in chosen:
                compared.append(compare(parts, decision))
                print(f"[{len(compared)}/{len(chosen)}] {decision.case.id}", file=sys.stderr, flush=True)
        except Interrupted as error:
            stopped = f"stopped after {len(compared)} of {plural(len(chosen), 'choice')}: {error}"
        spend = spend_in(parts.store)
    view = {
        "model": model.name,
        "same_as_verified": _same([each for each in compared if each.went == "verified"]),
        "same_as_failed": _same([each for each in compared if each.went != "verified"]),
        "calls": spend.calls,
        "spent_usd": spend.nano / NANO,
        "choices": msgspec.to_builtins(compared),
    }
    emit(args, view, _lines)
    if stopped:
        raise Failed(stopped)


def _model(args: argparse.Namespace) -> Model:
    """The environment comes first, as the config has the model that was asked before."""
    models = [*load(None).file.model, *load_config(args).file.model]
    for model in models:
        if args.model in (None, model.name):
            return model
    known = ", ".join(dict.fromkeys(model.name for model in models)) or "none"
    raise ConfigError(
        f"name a model with GUARDIAN_MODEL, or one of the config's with --model; there are: {known}"
    )


def _same(compared: list[Comparison]) -> dict[str, Any] | None:
    same = sum(each.verdict == "same" for each in compared)
    return {"count": same, "of": len(compared), "interval": wilson(same, len(compared))} if compared else None


def _lines(view: dict[str, Any]) -> Iterator[str]:
    for each in view["choices"]:
        yield paint(f"{each['incident']}  {each['title']}", "bold")
        now = " ".join(each["now"].split())[:200]
        yield from table([["then", each["went"], each["then"]], ["now", each["verdict"], now]])
    for key, what in ("same_as_verified", "a verified fix"), ("same_as_failed", "what failed or was denied"):
        if share := view[key]:
            said = f"{view['model']} chose {what} in {share['count']} of {share['of']}"
            yield paint(f"{said} (95% interval: {interval(share['interval'])})")
    yield f"Spent: {money(view['spent_usd'])}, in {plural(view['calls'], 'call')}. Nothing was changed."
