"""`[discover]` on a test host with many units and containers, beside a monit that watches the same."""

import os
import random
import re
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil

from bench.meter import cpu, memory, until
from bench.report import Row, Trial, expect
from guardian.lab.host.guest import STATE, Guest, guest_host

UNITS, CONTAINERS = 100, 30
CYCLE = 5  # monit's, as long as Guardian's tick
MOST_MIB = 60

# The load that the test host sees is this machine's.
CONFIG = '[discover]\nfor = "0s"\nignore = ["host:*"]\n'
ADD = r"""
watch() {{ echo "check process $1 pidfile /run/$1.pid if does not exist then alert" >> /etc/monit/checks; }}
for n in $(seq {first_unit} {units}); do
    start="echo \$\$\$\$ > /run/u$n.pid; exec sleep infinity"
    printf '%s\n' '[Service]' "ExecStart=/bin/sh -c '$start'" > /etc/systemd/system/u$n.service
    watch u$n
done
systemctl daemon-reload
systemctl start $(seq -f u%g {first_unit} {units})
for n in $(seq {first_container} {containers}); do
    podman run --detach --name c$n --network host --pidfile /run/c$n.pid localhost/busybox sleep 1000000
    watch c$n
done
"""
MONITRC = f"""
set daemon {CYCLE}
set log /run/monit.log
check system lab
  if memory usage > 100% then alert
check filesystem root with path /
  if space usage > 99% then alert
check filesystem srv with path /srv
  if space usage > 99% then alert
include /etc/monit/checks
"""


def run(trial: Trial) -> Iterator[Row]:
    seconds, times = trial.size(60, 20), trial.size(10, 2)
    with guest_host() as guest:
        guest.host.write("/etc/monit/bench", MONITRC, mode=0o600)
        _add(guest, 0, 1)
        began = time.monotonic()
        guest.start(CONFIG)
        _await_subjects(guest, 1)
        size = f"{UNITS} units and {CONTAINERS} containers"
        yield Row(f"From `guardian service` to knowing {size}", "s", time.monotonic() - began, limit=10)
        ours, theirs = _start(guest, 1)
        cost, monits, engines = _idle(guest, seconds, ours, theirs)
        held = memory(ours)
        yield Row(f"Idle CPU with {size}", "ms a minute", cost, "monit", monits, most=0.5)
        yield Row("What Podman's API service spends meanwhile", "ms a minute", engines)
        yield Row(f"Idle memory with {size}", "MiB", held, "monit", memory(theirs), limit=MOST_MIB)
        crashed = range(1, trial.size(9, 3) + 1)
        yield _delay("", [_crash_alone(guest, n) for n in crashed])
        _crash(guest, UNITS)  # now each incident waits to learn whether it is a symptom
        yield _delay(", while another is open", [_crash(guest, UNITS - n) for n in crashed])

        guest.host.run(f"systemctl start $(seq -f u%g {UNITS}); systemctl stop guardian peer")
        _add(guest, 1, times)
        ours, theirs = _start(guest, times)
        larger, monits, _ = _idle(guest, seconds, ours, theirs)
        work = f"with {times} times as many"
        yield Row(f"Idle CPU {work}", "ms a minute", larger, "before", cost, most=times)
        yield Row(f"Idle CPU {work}", "ms a minute", larger, "monit", monits)
        yield Row(f"Idle memory {work}", "MiB", memory(ours), "before", held, most=times)


def _add(guest: Guest, times_before: int, times: int) -> None:
    firsts = {"first_unit": UNITS * times_before + 1, "first_container": CONTAINERS * times_before + 1}
    script = ADD.format(units=UNITS * times, containers=CONTAINERS * times, **firsts)
    guest.host.run(script, timeout=1800)


def _start(guest: Guest, times: int) -> tuple[int, int]:
    """Gives the pids of Guardian and monit, once Guardian has learned all that it learns at a start."""
    guest.host.run("systemctl start guardian; systemd-run --unit=peer monit -I -c /etc/monit/bench")
    _await_subjects(guest, times)
    ours = _process(guest, "guardian")
    time.sleep(30)
    until(lambda: _spent(ours, 10) < 0.2, "Guardian to come to rest", 900)
    return ours, _process(guest, "peer")


def _await_subjects(guest: Guest, times: int) -> None:
    wanted = {f"unit:u{n + 1}.service" for n in range(UNITS * times)}
    wanted |= {f"container:c{n + 1}" for n in range(CONTAINERS * times)}
    guest.wait(lambda: wanted <= guest.status()["subjects"].keys())


def _spent(pid: int, seconds: float) -> float:
    before = cpu(pid)
    time.sleep(seconds)
    return cpu(pid) - before


def _idle(guest: Guest, seconds: float, *pids: int) -> list[float]:
    """Milliseconds a minute for each with its children, and then for Podman."""
    pids = *pids, _process(guest, "podman")
    before = list(map(cpu, pids))
    time.sleep(seconds)
    spent = [(cpu(pid) - was) * 60_000 / seconds for pid, was in zip(pids, before, strict=True)]
    expect("incidents at rest", guest.status()["incidents"], [])
    return spent


def _delay(when: str, delays: list[tuple[float, float]]) -> Row:
    ours, theirs = (1000 * median(each) for each in zip(*delays, strict=True))
    return Row(f"From a unit's crash to its incident{when}", "ms", ours, "monit", theirs, most=0.1)


def _crash_alone(guest: Guest, n: int) -> tuple[float, float]:
    delays = _crash(guest, n)
    guest.host.run(f"systemctl start u{n}")
    guest.see("closed", n)
    return delays


def _crash(guest: Guest, n: int) -> tuple[float, float]:
    """Seconds until Guardian's journal tells of it, and until monit's log does."""
    journal, log = guest.host.path(f"{STATE}/journal"), guest.host.path("/run/monit.log")
    signs: list[tuple[Path, str]] = [
        (max(journal.iterdir()), f"u{n}.service has failed"),
        (log, f"'u{n}' process is not running"),
    ]
    pid = _process(guest, f"u{n}")
    time.sleep(random.uniform(0, CYCLE))  # anywhere in monit's cycle
    began, found = time.monotonic(), dict[int, float]()
    os.kill(pid, signal.SIGKILL)

    def have_told() -> bool:
        for who, (path, words) in enumerate(signs):
            if who not in found and words in path.read_text():
                found[who] = time.monotonic() - began
        return len(found) == len(signs)

    until(have_told, "both to notice the crash")
    return found[0], found[1]


def _process(guest: Guest, unit: str) -> int:
    """This machine's pid of a service's main process."""
    inside = guest.host.run(f"systemctl show --value --property=MainPID {unit}").strip()
    init = psutil.Process(int(guest.host.path("/").parts[2]))
    [pid] = [
        each.pid
        for each in init.children()
        if re.search(rf"^NSpid:.*\t{inside}$", Path(f"/proc/{each.pid}/status").read_text(), re.M)
    ]
    return pid
