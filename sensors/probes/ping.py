"""Whether a host answers pings. It runs `ping`, as Guardian may lack the right to a raw socket."""

import math
import re
from typing import ClassVar

from plumbing.needs import Command, Needs
from plumbing.words import UP_DOWN
from sensors.probes.base import Probe, ProbeSettings, Results
from sensors.probes.programs import all_said, run_program

PINGS = 3
_LOSS = re.compile(r"([\d.]+)% packet loss")
_AVERAGE = re.compile(r"min/avg/max\S* = [\d.]+/([\d.]+)/")
_OWN_FAULT = re.compile(r"not permitted|permission denied|usage:|invalid option", re.I)


class PingSettings(ProbeSettings, kw_only=True, frozen=True):
    host: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"[\w:][\w.:%-]{0,252}", self.host):
            raise ValueError('host: must be a name or an address, such as "nas.lan" or "192.168.1.1"')

    @property
    def argv(self) -> tuple[str, ...]:
        wait = math.ceil(min(self.timeout.total_seconds() / 3, 3))
        return "ping", "-n", "-q", "-c", str(PINGS), "-i", "0.2", "-W", str(wait), self.host

    def needs(self) -> Needs:
        return Needs(commands=[Command(self.argv)])


class PingSensor(Probe):
    Settings = PingSettings
    settings: PingSettings
    endings: ClassVar = {"": UP_DOWN, ".latency": "ms", ".loss": "%"}

    def check(self) -> Results:
        host = self.settings.host
        try:
            said = all_said(run_program(self.settings.argv, self.timeout), self.context.mask)
        except TimeoutError:
            return _down(f"{host}: no answer within {self.timeout:g} s")
        except OSError as error:
            return {"": (None, f"ping cannot be run: {error}")}
        loss, average = _LOSS.search(said), _AVERAGE.search(said)
        if loss and average:
            detail = f"{host} answers pings"
            return {"": (True, detail), ".latency": (float(average[1]), ""), ".loss": (float(loss[1]), "")}
        if loss:
            return _down(f"{host} answers none of {PINGS} pings")
        why = " ".join(said.split())[:200]
        return {"": (None, why)} if _OWN_FAULT.search(said) else _down(why)  # no such name, or no route


def _down(why: str) -> Results:
    return {"": (False, why), ".loss": (100.0, why)}
