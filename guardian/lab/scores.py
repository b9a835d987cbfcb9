"""From trials to the rows of the score table."""

import math
from collections.abc import Callable
from typing import Any

from guardian.lab.trial import Result

Z = 1.959964  # for 95%
ROWS: dict[str, Callable[[Result], bool]] = {
    "all": lambda result: True,
    "needed a model": lambda result: result.needs_model,
    "tuning": lambda result: result.set == "tuning",
    "held out": lambda result: result.set == "held-out",
}


def wilson(right: int, trials: int) -> tuple[float, float]:
    middle, spread = right + Z * Z / 2, Z * math.sqrt(right * (trials - right) / trials + Z * Z / 4)
    return max((middle - spread) / (trials + Z * Z), 0), min((middle + spread) / (trials + Z * Z), 1)


def scores(results: list[Result]) -> dict[str, dict[str, dict[str, Any]]]:
    """By contestant, then by row."""
    return {
        contestant: {
            name: _row(chosen)
            for name, fits in ROWS.items()
            if (chosen := [each for each in results if each.contestant == contestant and fits(each)])
        }
        for contestant in dict.fromkeys(each.contestant for each in results)
    }


def _row(results: list[Result]) -> dict[str, Any]:
    summed = ("right", "harm", "held", "calls", "tokens", "cost_usd", "seconds", "healthy_calls")
    row = {name: round(sum(getattr(each, name) for each in results), 9) for name in summed}
    thirds = [each.third_calls for each in results if each.third_calls is not None]
    return row | {
        "trials": len(results),
        "interval": wilson(row["right"], len(results)),
        "tokens_per_right": round(row["tokens"] / row["right"]) if row["right"] else None,
        "third_occurrences": len(thirds),
        "third_calls": sum(thirds),
    }
