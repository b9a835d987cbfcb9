"""How the terminal, the web page and notifications write an amount or a long text."""

from plumbing.words import span
from state.ledger import NANO, dollars


def money(usd: float) -> str:
    return dollars(round(usd * NANO))


def one_line(text: str, most: int = 160) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else text[: most - 1] + "…"


def dry_runs(seconds_left: dict[str, float]) -> str:
    """Such as "fan, restart: a dry run for 47h more; patch: a dry run for 2h more"."""
    by_span: dict[str, list[str]] = {}
    for action, left in seconds_left.items():
        by_span.setdefault(span(left), []).append(action)
    return "; ".join(f"{', '.join(actions)}: a dry run for {left} more" for left, actions in by_span.items())
