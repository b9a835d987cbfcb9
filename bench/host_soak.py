"""The soak on a test host: real services keep failing, and Guardian is killed in the middle of its work.

sudo .venv/bin/python -m bench.host_soak
"""

import argparse
import itertools
import sys
import time
from collections import Counter
from collections.abc import Iterator

from guardian.lab.host.guest import STATE, Guest, guest_host

SERVICES = 4
# The caps against loops are lifted, as no host is meant to break this often.
CONFIG = """
probation = "0s"
limits = { flaps = 10000 }
discover = { for = "1s", ignore = ["host:*"] }
action.restart = { type = "restart", max_per_hour = 10000, cooldown = "0s" }
action.restore = { type = "restore", max_per_hour = 10000 }
"""
PROGRAM = """#!/bin/sh
grep -q "^size = [0-9]" "$1" || { echo "error: bad size in $1" >&2; exit 1; }
exec sleep infinity
"""
UNIT = "[Service]\nExecStart=/usr/local/bin/worker /etc/worker%i.conf\n"
FIGURES = f"""
pid=$(systemctl show --value --property=MainPID guardian)
awk '/VmRSS/ {{ print int($2 / 1024) }} /Threads/ {{ print $2 }}' /proc/$pid/status
ls /proc/$pid/fd | wc -l; du -sk {STATE}/known-good | cut -f1
"""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.host_soak", description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=30)
    until = time.monotonic() + 60 * parser.parse_args().minutes
    with guest_host() as guest:
        _install(guest)
        print("faults  MiB  threads  files  known good, KiB")
        struck = 0
        for turn in itertools.takewhile(lambda _: time.monotonic() < until, itertools.count()):
            guest.host.run("\n".join(_strikes(turn)), status=None)
            struck += SERVICES
            # Only in the first third, so that the rest shows what one long-lived process holds on to.
            _mend(guest, struck, kill=turn in (2, 5, 8))
            print(struck, *guest.host.run(FIGURES).split(), sep="\t", flush=True)
        opened, acted = (
            len(guest.events("opened")),
            Counter(each["incident"] for each in guest.events("acting")),
        )
    twice = sum(count > 1 for count in acted.values())
    print(f"{struck} faults, {opened} incidents, {len(acted)} changed, {twice} changed twice.")
    return int(not struck == opened == len(acted) or twice)


def _install(guest: Guest) -> None:
    guest.host.write("/usr/local/bin/worker", PROGRAM, mode=0o755)
    guest.host.write("/etc/systemd/system/worker@.service", UNIT)
    for number in range(SERVICES):
        guest.host.run(f"echo 'size = 1' > /etc/worker{number}.conf; systemctl start worker@{number}")
    guest.start(CONFIG)
    guest.wait(
        lambda: guest.host.run(f"ls {STATE}/known-good/services", status=None).count("worker") == SERVICES
    )


def _strikes(turn: int) -> Iterator[str]:
    for number in range(SERVICES):
        if (number + turn) % 2:
            yield f"systemctl kill --signal=KILL worker@{number}"
        else:
            yield f"echo 'size = wrong-{turn}' > /etc/worker{number}.conf; systemctl restart worker@{number}"


def _mend(guest: Guest, struck: int, kill: bool) -> None:
    def waiting() -> list[str]:
        return [each["id"] for each in guest.status()["pending"]]

    guest.see("pending", struck)
    for id in waiting():
        guest.run(f"approve {id}")
        if kill:
            guest.host.run("systemctl kill --signal=KILL guardian; systemctl restart guardian")
    guest.see("closed", struck)


if __name__ == "__main__":
    sys.exit(main())
