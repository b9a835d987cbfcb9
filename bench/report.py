"""What a part is given, and the rows that it gives back."""

import os
import platform
import re
import subprocess
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import psutil

T = TypeVar("T")
ROUNDS = 3


class NotDone(Exception):
    """A contestant did not do the work, so its figure would mean nothing."""


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise NotDone(f"{what}: expected {wanted}, got {got}")


@dataclass(frozen=True)
class Trial:
    folder: Path
    quick: bool

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def room(self, name: str) -> Path:
        (self.folder / name).mkdir(parents=True)
        return self.folder / name


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    least: float | None = None  # times the peer's figure
    most: float | None = None  # likewise
    limit: float | None = None  # in the row's own unit

    def cells(self) -> list[str]:
        ratio = self.ours / self.theirs if self.theirs else None
        target, met = "", None
        if self.limit is not None:
            target, met = f"≤ {self.limit:g}", self.ours <= self.limit
        elif ratio is not None and self.least:
            target, met = f"≥ {self.least:g}x", ratio >= self.least
        elif ratio is not None and self.most:
            target, met = f"≤ {self.most:g}x", ratio <= self.most
        return [
            self.work,
            self.unit,
            _figure(self.ours),
            "" if self.theirs is None else f"{self.peer}: {_figure(self.theirs)}",
            "" if ratio is None else f"{_figure(ratio)}x",
            target,
            {True: "yes", False: "**no**", None: ""}[met],
        ]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(rows: list[Row]) -> str:
    head = ["Work", "Unit", "Guardian", "Peer", "Ratio", "Target", "Met"]
    lines = [head, ["---"] * len(head), *(row.cells() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def hardware() -> str:
    model = re.search(r"(?im)^model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peers = [f"{name} {version(name)}" for name in ("openai-agents", "pydantic-ai-slim", "paho-mqtt")]
    for name, program in ("monit", "monit"), ("fail2ban", "fail2ban-server"):
        said = subprocess.check_output([program, "-V"], text=True)
        peers.append(name + " " + re.findall(r"\d+(?:\.\d+)+", said)[0])
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {len(psutil.pids())} processes, "
        f"load {os.getloadavg()[1]:.1f}; Python {platform.python_version()}; {', '.join(peers)}."
    )
