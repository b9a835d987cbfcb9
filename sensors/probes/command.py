"""A program's exit status, and the value that it prints. Nagios plugins work as they are."""

import re
from pathlib import Path
from typing import ClassVar

from plumbing.needs import Command, Needs
from sensors.base import Context
from sensors.keyed import is_keyed
from sensors.probes.base import Probe, ProbeSettings, Results
from sensors.probes.programs import all_said, run_program
from sensors.values import LONGEST_TEXT, holds_position

NAGIOS_UNKNOWN = 3
PERFORMANCE_DATA = re.compile(
    r"(?<![^\s|])('[^'\n]{1,200}'|[^\s='|]{1,200})=(-?\d{1,30}(?:\.\d+)?(?:[eE][-+]?\d\d?)?)"
)


class CommandSensorSettings(ProbeSettings, kw_only=True, frozen=True):
    argv: tuple[str, ...]
    cwd: Path | None = None
    env: dict[str, str] = {}  # noqa: RUF012
    field: str | None = None
    key_field: tuple[str, ...] = ()
    unit: str = ""
    unknown_status: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        is_keyed(self.field, self.key_field)
        if not self.argv or not self.argv[0] or "\0" in "".join(self.argv):
            raise ValueError('argv: must be a program and its arguments, such as ["check_load", "-w", "4"]')

    def needs(self) -> Needs:
        return Needs(commands=[Command(self.argv, self.cwd, self.env)])


class CommandSensor(Probe):
    Settings = CommandSensorSettings
    settings: CommandSensorSettings
    endings: ClassVar = {"": "", ".status": "", ".value": ""}

    def __init__(self, settings: CommandSensorSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.field, self.key_field = settings.field, settings.key_field
        self.units[".value"] = settings.unit
        self._program = Path(settings.argv[0]).name
        usual = () if self._program == "systemctl" else (NAGIOS_UNKNOWN,)  # systemctl's 3 is "not running"
        self._unknown = usual if settings.unknown_status is None else settings.unknown_status

    def check(self) -> Results:
        settings = self.settings
        try:
            finished = run_program(
                settings.argv, self.timeout, settings.env, settings.cwd or self.context.folder
            )
        except OSError as error:
            return {"": (None, f"{self._program}: {error}")}
        status, output = finished.status, finished.output
        detail = f"{self._program} exited with status {status}"
        said = " ".join(all_said(finished, self.context.mask).split())[:LONGEST_TEXT]
        if said and not self.reads_private and not holds_position(said):
            detail += f": {said}"
        if status in self._unknown:
            return {"": (None, detail)}
        return {"": (status == 0, detail), ".status": (float(status), detail), **self._values(output)}

    def _values(self, output: bytes) -> Results:
        for label, number in PERFORMANCE_DATA.findall(output.decode(errors="replace").partition("|")[2]):
            if self.field in (None, label.strip("'")) and not output.startswith(b"{"):
                hidden = None, "set `field` to read a position"
                return {".value": hidden if self._hides(label) else (float(number), label)}
        return self.values_in(output)

    def _hides(self, label: str) -> bool:
        return holds_position(label) and not self.reads_position
