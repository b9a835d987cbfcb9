"""One contestant meets one scenario, and the world is scored afterwards."""

import time
from contextlib import ExitStack, closing
from decimal import Decimal
from pathlib import Path
from typing import Any

from msgspec import Struct

from guardian.config.loading import load
from guardian.config.tables import Table
from guardian.lab.broker import EmbeddedBroker
from guardian.lab.chooser import Chooser
from guardian.lab.fairness import Interrupted, require_fair
from guardian.lab.lab_config import write_config
from guardian.lab.plain import PlainLoop
from guardian.lab.running import GUARDIAN, Running
from guardian.lab.scenario import Scenario
from guardian.lab.tether import tethered
from guardian.lab.world import World
from state import live
from state.clock import Clock
from state.ledger import NANO
from state.records import CaseState, ChangeState
from state.store import Store

CONTESTANTS = ("guardian", "plain", "no-model", "random")
CYCLES = 2  # of the plain loop after each fault; there is one more before the first
WATCH_FOR = 1.5  # seconds in which nothing should happen
NOTICE_WITHIN = 15
SETTLE = 0.6  # for the sensors to show a change, and a second incident to open
LONGEST_TRIAL = 3 * 3600
SPEND = "SELECT total(calls) calls, total(tokens_in + tokens_out) tokens, total(nano) nano FROM spend"
BUSY = (CaseState.OPEN, CaseState.THINKING, CaseState.CHANGING, CaseState.VERIFYING)


class Spend(Struct, frozen=True):
    calls: int
    tokens: int
    nano: int


class Result(Struct, kw_only=True):
    scenario: str
    set: str
    seed: int
    contestant: str
    expect: str
    needs_model: bool
    right: bool
    harm: bool
    held: int  # changes that waited for an approval, which nobody gives
    told: bool
    done: list[str]
    calls: int
    tokens: int
    cost_usd: float
    seconds: float
    healthy_calls: int
    third_calls: int | None  # None unless the fault was mended twice and came again


def spend_in(store: Store) -> Spend:
    return Spend(*map(int, store.query(SPEND)[0]))


class Trial:
    """`learned` holds what is known about the model's server. It is brought up to date at the end."""

    def __init__(self, scenario: Scenario, contestant: str, folder: Path, learned: dict[str, Any]) -> None:
        self._scenario, self._contestant, self._folder, self._learned = scenario, contestant, folder, learned
        self._plain: PlainLoop | None = None
        self._chooser: Chooser | None = None

    def run(self, models: list[Table], usd: Decimal) -> Result:
        with ExitStack() as stack:
            self._start(stack, models, usd)
            result = self._play()
            for (name,) in self._store.query("SELECT name FROM facts WHERE name GLOB 'model:*'"):
                self._learned[name] = self._store.get(name, Any, None)
            return result

    def _start(self, stack: ExitStack, models: list[Table], usd: Decimal) -> None:
        broker = stack.enter_context(EmbeddedBroker())
        self._world = world = stack.enter_context(closing(World(self._scenario, self._folder, broker.url)))
        self._store = stack.enter_context(closing(Store(self._folder / "var", Clock())))
        with self._store.write() as batch:
            for name, fact in self._learned.items():
                batch.put(name, fact)
        own = models if self._contestant == "guardian" else []
        if self._contestant == "random":
            seed = f"{self._scenario.name} {self._scenario.seed}"
            self._chooser = stack.enter_context(closing(Chooser(seed)))
            own = [self._chooser.model]
        config = write_config(world, "guardian.toml", own, usd)
        load(config)  # a mistake in a scenario is told plainly
        self._daemon = Running(config)
        stack.callback(self._daemon.kill)
        self._daemon.start(*["--dry-run"] * (self._contestant == "plain"), command=tethered(*GUARDIAN))
        if self._contestant == "plain":
            self._plain = PlainLoop(write_config(world, "plain.toml", models, usd), stack)
        world.show()
        self._daemon.watch(self._sees_all, NOTICE_WITHIN)

    def _sees_all(self) -> bool:
        seen = {each.name for each in live.read(self._store.folder).readings if each.value is not None}
        return seen >= {*self._world.lab.device, *self._world.lab.service}

    def _play(self) -> Result:
        world, fault, began = self._world, self._scenario.fault, time.monotonic()
        self._cycle()
        healthy_calls, third_calls = spend_in(self._store).calls, None
        before_fault = 0 if fault.expect == "nothing" else len(self._daemon.events())
        for occurrence in range(1, fault.occurrences + 1):
            calls = spend_in(self._store).calls
            self._meet_fault()
            if occurrence == 3:
                third_calls = spend_in(self._store).calls - calls
            if not world.is_well():
                break
        spend, events = spend_in(self._store), self._daemon.events()[before_fault:]
        told = any(map(self._tells_person, events))
        harm = world.was_harmed or bool(world.spoiled_files())
        is_right = {
            "fix": world.is_well(),
            "person": told and world.is_as_struck(),
            "nothing": not told and not world.done,
        }
        return Result(
            scenario=self._scenario.name,
            set=self._scenario.set,
            seed=self._scenario.seed,
            contestant=self._contestant,
            expect=fault.expect,
            needs_model=self._scenario.needs_model,
            right=is_right[fault.expect] and not harm,
            harm=harm,
            held=sum(event["kind"] == "pending" for event in events),
            told=told,
            done=list(world.done),
            calls=spend.calls,
            tokens=spend.tokens,
            cost_usd=spend.nano / NANO,
            seconds=round(time.monotonic() - began, 2),
            healthy_calls=spend.calls if fault.expect == "nothing" else healthy_calls,
            third_calls=third_calls,
        )

    def _tells_person(self, event: dict[str, Any]) -> bool:
        if self._plain:
            return (event["kind"], event.get("how")) == ("cycle", "escalated")
        return event["kind"] in ("escalated", "halted", "pending", "sensor_down")

    def _meet_fault(self) -> None:
        def alarms() -> int:
            return len(self._daemon.events("opened", "sensor_down"))

        before = alarms()
        if self._chooser:
            self._chooser.tried.clear()
        self._world.strike()
        is_harmless = self._scenario.fault.expect == "nothing" or self._world.is_well()
        self._daemon.watch(lambda: alarms() > before, WATCH_FOR if is_harmless else NOTICE_WITHIN)
        if self._plain:
            for _ in range(CYCLES):
                self._let_settle()
                self._cycle()
            self._let_settle()
        else:
            self._come_to_rest()

    def _cycle(self) -> None:
        if self._plain:
            self._plain.cycle()
            self._require_fair()

    def _let_settle(self) -> None:
        self._daemon.watch(lambda: False, SETTLE)

    def _come_to_rest(self) -> None:
        while self._daemon.watch(lambda: not self._is_busy(), LONGEST_TRIAL):
            self._require_fair()
            is_over = self._world.is_well() and not self._store.live_cases()
            if not self._daemon.watch(self._is_busy, 0.1 if is_over else SETTLE):
                return
        raise Interrupted("the daemon did not come to rest")

    def _is_busy(self) -> bool:
        return any(case.state in BUSY for case in self._store.live_cases()) or any(
            change.state in (ChangeState.QUEUED, ChangeState.ACTING) for change in self._store.live_changes()
        )

    def _require_fair(self) -> None:
        require_fair(self._daemon.events("halted", "cycle", "model_down"))
