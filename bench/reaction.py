"""From an appended line to the start of an action."""

import random
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench.contestants import Guardian, fail2ban, log_tables, monit, monit_log_check
from bench.inputs import append
from bench.meter import until
from bench.report import Row, Trial


class Alarm:
    """A log, and a script that notes when it is run. Each ring is a new problem, so nothing holds it back."""

    def __init__(self, folder: Path, most: int) -> None:
        self.log, self.script, self.most = folder / "alarm.log", folder / "note", most
        self.script.write_text('#!/bin/sh\ndate +%s.%N >> "$0.$1"\n')
        self.script.chmod(0o700)
        self._rung: list[float] = []

    def tables(self) -> str:
        return log_tables("alarm", self.log, ["never"]) + "".join(
            f"""
            [rule.alarm{n}]
            watch = "alarm"
            match = "unit {n} failed"
            actions = ["note{n}"]
            fix = {{ action = "note{n}" }}
            [action.note{n}]
            type = "command"
            argv = ["{self.script}", "guardian", "{n}"]
            gate = "auto"
            """
            for n in range(self.most)
        )

    def ring(self, *listeners: str) -> None:
        """Returns when all have acted."""
        n = len(self._rung)
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} unit {n} failed for 192.0.2.{n + 1}"
        self._rung.append(time.time())
        append(self.log, line)
        for name in listeners:
            until(lambda: len(self._noted(name)) > n, f"{name} to act", 30)  # noqa: B023

    def delays(self, name: str) -> list[float]:
        """In milliseconds."""
        return [(noted - rung) * 1000 for rung, noted in zip(self._rung, self._noted(name), strict=True)]

    def ring_all(self, pause: float) -> list[float]:
        while len(self._rung) < self.most:
            time.sleep(pause)
            self.ring("guardian")
        return self.delays("guardian")

    def _noted(self, name: str) -> list[float]:
        notes = self.script.with_suffix(f".{name}")
        return list(map(float, notes.read_text().split())) if notes.exists() else []


def run(trial: Trial) -> Iterator[Row]:
    alarm, dice = Alarm(trial.room("alarm"), trial.size(15, 5)), random.Random(1)
    check = monit_log_check("alarm", alarm.log, ["unit [0-9]+ failed"], f'exec "{alarm.script} monit"')
    with (
        Guardian(trial.room("guardian"), alarm.tables()),
        monit(trial.room("monit"), 1, check),
        fail2ban(trial.room("fail2ban"), alarm.log, "failed for <ADDR>", f"{alarm.script} fail2ban"),
    ):
        for _ in range(alarm.most):
            time.sleep(0.1 + dice.random())  # anywhere in the peers' cycles
            alarm.ring("guardian", "monit", "fail2ban")
    ours, work = median(alarm.delays("guardian")), "Appended line to action started, median"
    for peer in "monit", "fail2ban":
        yield Row(work, "ms", ours, peer, median(alarm.delays(peer)), most=0.1)
