"""The daily ledger, in whole nano-dollars. Money is reserved before a request and settled after it."""

from datetime import datetime, time, timedelta, tzinfo
from typing import Literal

from msgspec import Struct

from state.history import HOUR
from state.store import Batch, Store

NANO = 10**9
LATE_START = 60  # seconds that a request may leave after it was planned, as when it waits for the disk


def dollars(nano: int) -> str:
    exact = f"{nano / NANO:.6f}".rstrip("0")
    return f"${nano / NANO:.2f}" if nano >= NANO or len(exact) <= len("0.00") else f"${exact}"


class ShortDay(Struct, frozen=True):
    """A day that ended while the machine was off, so that only the date says it is over."""

    number: int
    date: str
    ends_seen: float  # by then it is over, whatever the date


class Day(Struct):
    """A budget day. It ends by the timeline, so that a wrong date neither refills nor freezes it."""

    number: int
    date: str
    ends_at: float
    carried: int = 0  # reserved before midnight, and perhaps billed after it
    warned: bool = False
    away: float = 0  # the timeline's, when the day began
    cut_short: list[ShortDay] = []  # earlier days; if the date of one comes back, so does its spending


class Caps(Struct, frozen=True, kw_only=True):
    day_nano: int
    day_calls: int
    share: float  # of the day, for one rule
    root_nano: int  # for the run at the top of the tree, with all below it
    run_nano: int


class Charge(Struct, frozen=True, kw_only=True):
    root: str
    run: str
    rule: str
    model: str
    nano: int
    until: float  # the request is over by then


class Reservation(Struct, frozen=True):
    id: int
    day: Day
    charge: Charge


class OverBudget(Exception):
    def __init__(self, cap: Literal["day", "run"], text: str, ends_at: float) -> None:
        super().__init__(text)
        self.cap, self.ends_at = cap, ends_at


class Ledger:
    def __init__(self, store: Store, zone: tzinfo | None = None) -> None:
        self._store, self._zone = store, zone

    def today(self) -> Day:
        last: Day | None = self._store.get("day", Day, None)
        now, away = self._store.now(), self._store.timeline.away
        if last and now < last.ends_at:
            return last
        date, ends_at = self._date_and_end(0)
        if last is None:
            return Day(1, date, ends_at, away=away)
        earliest = last.ends_at + 23 * HOUR - 60  # a day that changes to summer time, less some drift
        if ends_at < earliest:
            date, ends_at = self._date_and_end(HOUR)
        in_flight = "SELECT total(nano) FROM charges WHERE day = ? AND until > ?"
        carried = int(self._store.query(in_flight, last.number, last.ends_at)[0][0])
        day = Day(last.number + 1, date, max(ends_at, earliest), carried if now < earliest else 0, away=away)
        earlier = [*last.cut_short, ShortDay(last.number, last.date, last.ends_at - last.away)]
        day.cut_short = [each for each in earlier if each.ends_seen > now - away]
        return day

    def _date_and_end(self, ahead: float) -> tuple[str, float]:
        wall = self._store.clock.wall()
        date = datetime.fromtimestamp(wall + ahead, self._zone).date()
        midnight = datetime.combine(date + timedelta(days=1), time(), self._zone).timestamp()
        return date.isoformat(), self._store.now() + midnight - wall

    def spent(self, day: Day, rule: str | None = None) -> tuple[int, int]:
        """Nano-dollars and calls, open reservations included."""
        date, seen = self._date_and_end(0)[0], self._store.timeline.seen()
        days = [
            day.number,
            *(each.number for each in day.cut_short if each.date == date and each.ends_seen > seen),
        ]
        sql = f"""SELECT total(nano), total(calls) FROM spend
                  WHERE (?1 IS NULL OR rule = ?1) AND day IN ({", ".join("?" * len(days))})"""
        nano, calls = self._store.query(sql, rule, *days)[0]
        return int(nano) + (day.carried if rule is None else 0), int(calls)

    def reserve(self, charge: Charge, caps: Caps, along: Batch | None = None) -> Reservation:
        """Raises OverBudget. `along` is committed with the reservation, or not at all."""
        with self._store.write(along) as batch:
            day = self.today()
            self._check(day, charge, caps)
            batch.put("day", day)
            batch.put("anchor", self._store.timeline.anchor())  # the day's end holds on this timeline only
            insert = "INSERT INTO charges (day, root, run, nano, until) VALUES (?, ?, ?, ?, ?) RETURNING id"
            row = day.number, charge.root, charge.run, charge.nano, charge.until + LATE_START
            ((id,),) = self._store.query(insert, *row)
            _add(batch, day, charge, 1, charge.nano, 0, 0)
        return Reservation(id, day, charge)

    def _check(self, day: Day, charge: Charge, caps: Caps) -> None:
        def refuse(cap: Literal["day", "run"], what: str, used: int, limit: int) -> None:
            if charge.nano and used + charge.nano > limit:
                text = (
                    f"{what} is {dollars(limit)}; {dollars(used)} is spent, "
                    f"and the next request may cost {dollars(charge.nano)}"
                )
                raise OverBudget(cap, text, day.ends_at)

        sums = "SELECT total(nano), total(nano * (run = ?)) FROM charges WHERE root = ?"
        tree, own = map(int, self._store.query(sums, charge.run, charge.root)[0])
        refuse("run", "run_usd", tree, caps.root_nano)
        refuse("run", "this worker's run_usd", own, caps.run_nano)
        nano, calls = self.spent(day)
        refuse("day", "daily_usd", nano, caps.day_nano)
        if calls >= caps.day_calls:
            raise OverBudget("day", f"daily_calls is {caps.day_calls}, and all are used", day.ends_at)
        nano, calls = self.spent(day, charge.rule)
        if calls and caps.share < 1:
            refuse("day", f"{charge.rule}'s share of daily_usd", nano, int(caps.day_nano * caps.share))
            if calls >= caps.day_calls * caps.share:
                raise OverBudget("day", f"{charge.rule} has used its share of daily_calls", day.ends_at)

    def settle(self, batch: Batch, held: Reservation, nano: int, tokens_in: int, tokens_out: int) -> None:
        update = "UPDATE charges SET nano = ?, until = ? WHERE id = ?"
        batch.execute(update, nano, self._store.now(), held.id)
        _add(batch, held.day, held.charge, 0, nano - held.charge.nano, tokens_in, tokens_out)

    def cancel(self, batch: Batch, held: Reservation) -> None:
        """For a request that never left: it does not even count as a call."""
        batch.execute("UPDATE charges SET nano = 0 WHERE id = ?", held.id)
        _add(batch, held.day, held.charge, -1, -held.charge.nano, 0, 0)

    def warn(self, batch: Batch, caps: Caps) -> None:
        """Says once a day that 80% is used."""
        day = self.today()
        nano, calls = self.spent(day)
        if not day.warned and ((nano and nano * 5 >= caps.day_nano * 4) or calls * 5 >= caps.day_calls * 4):
            day.warned = True
            batch.put("day", day)
            used = f"{dollars(nano)} of {dollars(caps.day_nano)}, {calls} of {caps.day_calls} calls"
            batch.record("budget_warning", f"80% of today's budget is used: {used}")


def _add(batch: Batch, day: Day, charge: Charge, *amounts: int) -> None:
    add_spending(batch, day.number, day.date, charge.rule, charge.model, *amounts)


def add_spending(batch: Batch, number: int, date: str, rule: str, model: str, *amounts: int) -> None:
    """The amounts are calls, nano-dollars, and tokens in and out."""
    batch.execute(
        """INSERT INTO spend VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
        calls = calls + excluded.calls, nano = nano + excluded.nano,
        tokens_in = tokens_in + excluded.tokens_in, tokens_out = tokens_out + excluded.tokens_out""",
        *(number, date, rule, model, *amounts),
    )
