"""Writes a year of history through the real store: incidents, model calls, changes and readings."""

import random
from contextlib import closing
from pathlib import Path

from guardian.core.book import about
from state import history
from state.clock import Clock
from state.history import DAY, HOUR, MINUTE
from state.ledger import NANO, Caps, Charge, Ledger
from state.records import Case, CaseState, Change, ChangeState
from state.store import Batch, Store

INCIDENTS_A_DAY = 10
RULES = "disk", "memory", "load", "cpu"
SERIES = [(f"host.{name}", "") for name in ("cpu", "memory", "load", "swap")] + [
    ("host.disk", key) for key in ("/", *(f"/mnt/disk{n}" for n in range(15)))
]
_CAPS = Caps(day_nano=NANO, day_calls=200, share=1, root_nano=NANO, run_nano=NANO)


class _Past(Clock):
    ago = 365.0 * DAY

    def wall(self) -> float:
        return super().wall() - self.ago

    def uptime(self) -> float:
        return super().uptime() - self.ago


def write(folder: Path) -> str:
    """Gives the id of an incident."""
    clock, dice = _Past(), random.Random(1)
    with closing(Store(folder, clock)) as store:
        store.query("PRAGMA synchronous = OFF")
        recorder = history.Recorder()
        for day in range(365, 0, -1):
            batch = Batch(store)
            for n in range(INCIDENTS_A_DAY):
                clock.ago = (day - n / INCIDENTS_A_DAY) * DAY
                id = _incident(store, batch, dice.choice(RULES), is_dry=n == 0)
            clock.ago = day * DAY
            # As pruning leaves them: by the minute for two days, and by the hour before that.
            for second in range(0, DAY, MINUTE if day * DAY <= history.BY_THE_MINUTE else HOUR):
                wall = clock.wall() // HOUR * HOUR + second
                for name, key in SERIES:
                    recorder.add(name, key, wall, dice.uniform(30, 60))
            recorder.flush(batch)
            with store.write(batch):
                pass
        clock.ago = 0
        with store.write() as batch:
            store.checkpoint(batch)
            history.prune(store, batch, 400 * DAY)  # which a daemon would have done day by day
    return id


def _incident(store: Store, batch: Batch, rule: str, is_dry: bool) -> str:
    wall, now, ledger = store.clock.wall(), store.now(), Ledger(store)
    title, summary = f"host.{rule} is 97 %, above 90", "run systemctl --user restart app"
    case = Case(rule=rule, title=title, state=CaseState.CLOSED, opened=wall, closed=wall + 60, opened_at=now)
    preview = {"summary": summary, "targets": ["app"], "arguments": {}, "result": ""}
    change = Change(
        case=case.id, rule=rule, source="model", action="restart", preview=preview, summary=summary
    )
    change.state = ChangeState.DRY_RUN if is_dry else ChangeState.VERIFIED
    change.proposed, change.proposed_at, case.changes = wall, now, [change.id]
    batch.record("opened", title, **about(case), evidence=[title])
    charge = Charge(root=case.id, run=case.id, rule=rule, model="small", nano=NANO // 500, until=now)
    for _ in range(2):
        ledger.settle(batch, ledger.reserve(charge, _CAPS), NANO // 1000, 900, 60)
        said = {"run": case.id, "model": "small", "cost_usd": 0.001, "tool_calls": []}
        usage = {"prompt_tokens": 900, "completion_tokens": 60}
        batch.record("thought", "The app has grown since its start. " * 6, **about(case), **said, usage=usage)
    for kind in ["dry_run"] if is_dry else ["acting", "acted", "verified"]:
        batch.record(kind, summary, **about(case, change), preview=preview, status="success")
    batch.record("closed", f"host.{rule} is 45 %", **about(case), how="verified")
    batch.save(case)
    batch.save(change)
    return case.id
