"""Runs real trials, several at once, under one cap on money, and keeps a record from which it can resume."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from guardian.config.tables import Table
from guardian.lab.chooser import Chooser
from guardian.lab.evaluation import resume, save
from guardian.lab.host.guest import guest_host
from guardian.lab.real.baselines import Monit, RestartEverything
from guardian.lab.real.contestant import Contestant
from guardian.lab.real.daemon import Daemon
from guardian.lab.real.fault import Fault
from guardian.lab.real.home_lab import HomeLab
from guardian.lab.real.plain import Plain
from guardian.lab.real.scores import scores
from guardian.lab.real.trial import Result, play
from state.ledger import NANO

T = TypeVar("T")
R = TypeVar("R")
CONTESTANTS = ("guardian", "plain", "no-model", "random", "monit", "restart-all")


class Record(Struct, kw_only=True):
    models: list[Table]
    spent_nano: int = 0  # a trial is charged all that it may spend, until its ledger has been read
    scores: dict[str, Any] = {}
    trials: list[Result]


class Hosts:
    """Does a piece of work for each of a list, some at once."""

    def __init__(self, jobs: int) -> None:
        self.jobs = jobs
        self._stopping = threading.Event()

    def each(self, work: Callable[[T], R], plan: Sequence[T]) -> Generator[R, None, None]:
        """As they end. An error, or Ctrl-C, stops them all."""
        with ThreadPoolExecutor(self.jobs) as pool:
            try:
                for future in as_completed([pool.submit(work, item) for item in plan]):
                    yield future.result()
            finally:
                self._stopping.set()
                pool.shutdown(cancel_futures=True)

    @contextmanager
    def home_lab(self, fault: Fault) -> Iterator[HomeLab]:
        with guest_host() as guest:
            lab = HomeLab(guest, fault.spec, self._stopping)
            lab.build()
            yield lab


class Evaluation:
    def __init__(
        self, hosts: Hosts, models: list[Table], max_usd: Decimal, out: Path | None, keep: Path | None
    ) -> None:
        self._hosts, self._models, self._out, self._keep = hosts, models, out, keep
        self._max_nano = int(max_usd * NANO)
        self._lock = threading.Lock()
        self._underway = 0
        self.record = resume(out, Record(models=models, trials=[]))

    def result(self, fault: Fault, name: str) -> Result:
        for earlier in self.record.trials:
            if (earlier.fault, earlier.contestant) == (fault.name, name):
                return earlier
        with ExitStack() as stack:
            lab = stack.enter_context(self._hosts.home_lab(fault))
            allowed = self._reserve()
            contestant = self._contestant(name, fault, lab, Decimal(allowed) / NANO, stack)
            try:
                result = play(fault, lab, name, contestant, stack)
            finally:
                spend = contestant.spend()
                self._refund(allowed - spend.nano)
            if self._keep:
                _keep(self._keep / name / fault.name, lab, contestant)
        result = replace(result, calls=spend.calls, tokens=spend.tokens, cost_usd=spend.nano / NANO)
        with self._changing():
            self.record.trials.append(result)
        return result

    def _contestant(
        self, name: str, fault: Fault, lab: HomeLab, usd: Decimal, stack: ExitStack
    ) -> Contestant:
        match name:
            case "monit":
                return Monit(lab)
            case "restart-all":
                return RestartEverything(lab)
            case "plain":
                return Plain(lab, self._models, usd)
            case "random":
                return Daemon(lab, [stack.enter_context(closing(Chooser(fault.name))).model], usd)
        return Daemon(lab, self._models if name == "guardian" else [], usd)

    def _reserve(self) -> int:
        """Shares what is left of the money among the trials that may still start beside this one."""
        with self._changing():
            share = max(self._max_nano - self.record.spent_nano, 0) // (self._hosts.jobs - self._underway)
            self.record.spent_nano += share
            self._underway += 1
        return share

    def _refund(self, nano: int) -> None:
        with self._changing():
            self.record.spent_nano -= nano
            self._underway -= 1

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            yield
            self.record.scores = scores(self.record.trials)
            save(self._out, self.record)


def _keep(folder: Path, lab: HomeLab, contestant: Contestant) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    papers = contestant.papers() | {"host.log": lab.run("journalctl --output=short-precise --lines=3000")}
    for name, text in papers.items():
        (folder / name).write_text(text)
