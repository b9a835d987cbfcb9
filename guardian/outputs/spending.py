"""What the models have cost, by day, rule and model."""

from datetime import date, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from guardian.outputs import outline
from guardian.outputs.views import View
from state.ledger import NANO, Ledger
from state.store import Store


def budget(store: Store, days: int) -> View:
    """Over so many calendar days, of which it lists today and those with a call, the newest first."""
    zone = outline.read(store).timezone
    ledger = Ledger(store, ZoneInfo(zone) if zone else None)
    today = ledger.today()
    last = date.fromisoformat(today.date)
    first = (last - timedelta(min(days, last.toordinal()) - 1)).isoformat()

    def totals(group: str) -> list[Any]:
        sums = "total(nano), sum(calls), sum(tokens_in), sum(tokens_out)"
        where = f"WHERE date BETWEEN ? AND ? GROUP BY {group} ORDER BY total(nano) DESC"
        return store.query(f"SELECT {group}, {sums} FROM spend {where}", first, today.date)

    listed = {today.date: {"date": today.date, **_amounts(), "by_rule": {}, "by_model": {}}}
    for day, *sums in totals("date"):
        listed[day] = {"date": day, **_amounts(*sums), "by_rule": {}, "by_model": {}}
    period: View = {"from": first, "to": today.date}
    for part in ("rule", "model"):
        period[f"by_{part}"] = {name: _amounts(*sums) for name, *sums in totals(part)}
        for day, name, *sums in totals(f"date, {part}"):
            listed[day][f"by_{part}"][name] = _amounts(*sums)
    period |= {key: round(sum(each[key] for each in listed.values()), 9) for key in _amounts()}
    nano, calls = ledger.spent(today)
    return {
        "spent_today_usd": nano / NANO,
        "calls_today": calls,
        **store.get("limits", View, {}),
        "total_usd": store.query("SELECT total(nano) FROM spend")[0][0] / NANO,
        "period": period,
        "days": [listed[day] for day in sorted(listed, reverse=True)],
    }


def _amounts(nano: float = 0, calls: int = 0, tokens_in: int = 0, tokens_out: int = 0) -> View:
    return {"usd": nano / NANO, "calls": calls, "tokens_in": tokens_in, "tokens_out": tokens_out}
