"""What a trial asks of whoever looks after the host."""

from abc import ABC, abstractmethod
from contextlib import ExitStack

from msgspec import Struct

from guardian.lab.real.home_lab import HomeLab
from guardian.lab.trial import Spend


class Conduct(Struct, kw_only=True):
    """All that a contestant has done so far."""

    is_busy: bool = False
    is_thinking: bool = False  # a model's time is not held against it
    told: bool = False  # it called a person
    accounts: list[str] = []  # its own words on what broke, without the logs that it quotes
    incidents: int = 0
    changes: list[str] = []
    proposal_seconds: float | None = None


class Contestant(ABC):
    learns_within = 0.0  # seconds that it needs to see the healthy host
    notices_within = 75.0  # seconds after which it is taken to have missed a fault

    def __init__(self, lab: HomeLab) -> None:
        self.lab = lab

    @abstractmethod
    def start(self, stack: ExitStack) -> None: ...

    @abstractmethod
    def step(self) -> Conduct:
        """Is called over and over after the strike. It answers requests, or does the contestant's work."""

    def spend(self) -> Spend:
        return Spend(0, 0, 0)

    @abstractmethod
    def papers(self) -> dict[str, str]:
        """Files for a person who wants to read what happened, by name."""
