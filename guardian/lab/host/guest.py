"""This very Guardian on a test host, as root and under the unit that `guardian service` writes."""

import json
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from guardian.lab.host.host import Host
from guardian.lab.host.programs import HostError
from state.events import Event

T = TypeVar("T")
CONFIG = "/etc/guardian/guardian.toml"
STATE = "/var/lib/guardian"


class Guest:
    def __init__(self, host: Host) -> None:
        self.host = host

    def start(self, config: str) -> None:
        self.host.write(CONFIG, f'state_dir = "{STATE}"\n{config}', mode=0o600)
        self.run("service --run-as root --start")

    def run(self, arguments: str, status: int | None = 0) -> str:
        return self.host.run(f"guardian --config {CONFIG} {arguments}", status=status)

    def status(self) -> Any:
        return json.loads(self.run("status --json"))

    def events(self, *kinds: str) -> list[Event]:
        days = sorted(self.host.path(f"{STATE}/journal").glob("*.jsonl"))
        lines = b"".join(day.read_bytes() for day in days).split(b"\n")[:-1]
        return [event for event in map(json.loads, lines) if not kinds or event["kind"] in kinds]

    def see(self, kind: str, times: int = 1, timeout: float = 90) -> Event:
        """Waits for that many events of a kind, and gives the last of them."""
        return self.wait(lambda: self.events(kind)[times - 1 :], timeout)[0]

    def wait(self, condition: Callable[[], T], timeout: float = 90) -> T:
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            if time.monotonic() > deadline:
                said = self.host.run("journalctl --unit=guardian --lines=40 --output=cat")
                raise HostError(f"it did not happen within {timeout:g} s; Guardian said:\n{said}")
            time.sleep(0.3)  # a look may start processes
        return value


@contextmanager
def guest_host(*folders: Path) -> Iterator[Guest]:
    """A new host that is lent this Python and this code, so that nothing is installed or downloaded."""
    own = {Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parents[3]} - {Path("/usr")}
    with Host([*sorted(own), *folders]) as host:
        host.run("chmod o+x /root")  # a Python that lies there must be in every account's reach
        command = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m guardian "$@"\n'
        host.write("/usr/local/bin/guardian", command, mode=0o755)
        yield Guest(host)
