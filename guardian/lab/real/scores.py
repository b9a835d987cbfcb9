"""From real trials to the rows of the score table."""

import statistics
from typing import Any, get_args

from guardian.lab.real.fault import Kind
from guardian.lab.real.trial import Result
from guardian.lab.scores import wilson


def scores(results: list[Result]) -> dict[str, dict[str, dict[str, Any]]]:
    """By contestant, then by row: all, each set and each class."""
    return {
        contestant: {
            name: _row(chosen)
            for name in ("all", "tuning", "held-out", *get_args(Kind))
            if (
                chosen := [
                    r for r in results if r.contestant == contestant and name in ("all", r.set, r.kind)
                ]
            )
        }
        for contestant in sorted({each.contestant for each in results})
    }


def _row(results: list[Result]) -> dict[str, Any]:
    delays = [each.proposal_seconds for each in results if each.proposal_seconds is not None]
    summed = ("useless", "calls", "tokens", "cost_usd")
    return {
        "trials": len(results),
        "right": _share([each.right for each in results]),
        "named": _share([each.named for each in results if each.named is not None]),
        "one_incident": _share([each.one_incident for each in results]),
        "harm": sum(bool(each.harm) for each in results),
        "proposal_seconds": {"median": statistics.median(delays), "most": max(delays)} if delays else None,
    } | {name: round(sum(getattr(each, name) for each in results), 9) for name in summed}


def _share(outcomes: list[bool]) -> dict[str, Any] | None:
    yes, of = sum(outcomes), len(outcomes)
    return {"count": yes, "of": of, "interval": wilson(yes, of)} if outcomes else None
