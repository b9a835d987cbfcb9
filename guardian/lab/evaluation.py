"""Runs trials one by one, under one cap on money, and keeps a record from which it can resume."""

import shutil
import tempfile
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol, TypeVar

import msgspec
from msgspec import Struct

from guardian.config.locate import ConfigError
from guardian.config.tables import Table
from guardian.lab.scenario import Scenario
from guardian.lab.scores import scores
from guardian.lab.trial import Result, Trial, spend_in
from state.clock import Clock
from state.ledger import NANO
from state.store import FILE, Store

PREFIX = "guardian-eval-"


class Underway(Struct):
    folder: str
    nano: int  # the most that it may spend


class Record(Struct, kw_only=True):
    models: list[Table]
    spent_nano: int = 0  # with that of trials that did not finish
    underway: Underway | None = None
    learned: dict[str, Any] = {}
    scores: dict[str, Any] = {}
    trials: list[Result]


class OfModels(Protocol):
    models: list[Table]


R = TypeVar("R", bound=OfModels)


def resume(out: Path | None, new: R) -> R:
    """The record in the file, if there is one."""
    if not (out and out.exists()):
        return new
    try:
        record = msgspec.json.decode(out.read_bytes(), type=type(new))
    except msgspec.DecodeError as error:
        raise ConfigError(f"--out: {out} is not the record of an evaluation: {error}") from None
    if new.models and record.models not in ([], new.models):
        raise ConfigError(f"--out: {out} is for other models or settings; name another file")
    record.models = new.models or record.models
    return record


def save(out: Path | None, record: OfModels) -> None:
    if out:
        draft = out.with_name(f".{out.name}.new")
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(record)))
        draft.replace(out)


class Evaluation:
    def __init__(self, models: list[Table], max_usd: Decimal, out: Path | None, keep: Path | None) -> None:
        self._models, self._max_nano, self._out, self._keep = models, int(max_usd * NANO), out, keep
        self.record = resume(out, Record(models=models, trials=[]))
        self._settle()

    def earlier(self, scenario: Scenario, contestant: str) -> Result | None:
        key = scenario.name, scenario.seed, contestant
        return next((r for r in self.record.trials if (r.scenario, r.seed, r.contestant) == key), None)

    def run(self, scenario: Scenario, contestant: str) -> Result:
        record, folder = self.record, Path(tempfile.mkdtemp(prefix=PREFIX))
        record.underway = Underway(str(folder), max(self._max_nano - record.spent_nano, 0))
        # Made before the record names it, so that a ledger which is missing later has been lost.
        Store(folder / "var", Clock()).close()
        self._save()
        try:
            trial = Trial(scenario, contestant, folder, record.learned)
            record.trials.append(trial.run(self._models, Decimal(record.underway.nano) / NANO))
            return record.trials[-1]
        finally:
            try:
                self._keep_journal(folder, f"{contestant}/{scenario.name}-{scenario.seed}.jsonl")
            finally:
                self._settle()

    def _keep_journal(self, folder: Path, name: str) -> None:
        if self._keep:
            (self._keep / name).parent.mkdir(parents=True, exist_ok=True)
            days = sorted(folder.glob("var/journal/*.jsonl"))
            (self._keep / name).write_bytes(b"".join(day.read_bytes() for day in days))

    def _settle(self) -> None:
        """Charges the last trial by its own ledger, or all that it was allowed if that is gone."""
        underway, self.record.underway = self.record.underway, None
        folder = Path(underway.folder) if underway else Path()
        has_ledger = folder.name.startswith(PREFIX) and (folder / "var" / FILE).exists()
        if has_ledger:
            with closing(Store(folder / "var", Clock())) as store:
                self.record.spent_nano += spend_in(store).nano
        elif underway:
            self.record.spent_nano += underway.nano
        self._save()
        if has_ledger:
            shutil.rmtree(folder, ignore_errors=True)

    def _save(self) -> None:
        self.record.scores = scores(self.record.trials)
        save(self._out, self.record)
