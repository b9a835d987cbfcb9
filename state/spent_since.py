"""Carries the money that was spent after a backup into the state that is restored from it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, tzinfo
from pathlib import Path

import msgspec

from state.ledger import NANO, Ledger, add_spending
from state.store import Batch, Store

Totals = dict[
    tuple[str, str, str], list[int]
]  # by date, rule and model: calls, nano-dollars, tokens in and out


class _Call(msgspec.Struct):
    """The journal's event for a model's reply or error."""

    ts: str
    cost_usd: float
    model: str
    rule: str = ""
    usage: dict[str, int] = {}


def carry(
    batch: Batch, present: Store | None, is_same: bool, folder: Path, made: str, zone: tzinfo | None
) -> int:
    """Gives the nano-dollars. They come from the ledger in `folder`, or from its journal if that is lost.

    `is_same` says that the backup is of that very install, so that what they share is counted once.
    """
    store = batch.store
    known, since = _totals(store) if is_same else {}, _from_journal(folder, made, zone)
    for key, amounts in (_totals(present) if present else {}).items():
        more = [max(0, now - then) for now, then in zip(amounts, known.get(key, [0] * 4), strict=True)]
        since[key] = list(map(max, more, since[key]))
    today = Ledger(store, zone).today()
    batch.put("day", today)
    batch.put("anchor", store.timeline.anchor())  # the day's end holds on this timeline only
    for (day, rule, model), amounts in since.items():
        # A day that the backup never knew gets a number that no other can have.
        number = today.number if day >= today.date else -date.fromisoformat(day).toordinal()
        if any(amounts):
            add_spending(batch, number, day, rule, model, *amounts)
    return sum(amounts[1] for amounts in since.values())


def _totals(store: Store) -> Totals:
    sums = "sum(calls), sum(nano), sum(tokens_in), sum(tokens_out)"
    rows = store.query(f"SELECT date, rule, model, {sums} FROM spend GROUP BY date, rule, model")
    return {row[:3]: list(row[3:]) for row in rows}


def _from_journal(folder: Path, made: str, zone: tzinfo | None) -> Totals:
    totals: Totals = defaultdict(lambda: [0] * 4)
    for call in _calls(folder, made):
        key = datetime.fromisoformat(call.ts).astimezone(zone).date().isoformat(), call.rule, call.model
        tokens = call.usage.get("prompt_tokens", 0), call.usage.get("completion_tokens", 0)
        totals[key] = [
            a + b for a, b in zip(totals[key], (1, round(call.cost_usd * NANO), *tokens), strict=True)
        ]
    return totals


def _calls(folder: Path, made: str) -> Iterator[_Call]:
    for path in folder.glob("journal/????-??-??.jsonl"):
        if path.stem >= made[:10]:
            with path.open("rb") as lines:
                for line in lines:
                    with suppress(msgspec.DecodeError):  # another kind of event, or a torn line
                        if (call := msgspec.json.decode(line, type=_Call)).ts >= made:
                            yield call
