"""Holds processes back for as long as its standard input stays open: `keeper.py PERCENT PID:BIRTH...`

It is a process of its own, so that it lets them go however Guardian ends.
"""

import os
import select
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

PERIOD = 0.2
PERIODS_BETWEEN_SCANS = 10  # for new child processes
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def identity(pid: int) -> str:
    """Never the same for two processes. psutil's create_time moves when the clock is set."""
    try:
        started = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()
    except (OSError, IndexError):
        return ""
    return f"{pid}:{started}:{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"


def families(identities: Iterable[str]) -> set[psutil.Process]:
    """Those that still exist, with all their descendants."""
    found = set()
    for known in identities:
        with suppress(psutil.Error):
            process = psutil.Process(int(known.split(":")[0]))
            if identity(process.pid) == known:
                found |= {process, *process.children(recursive=True)}
    return found


def send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)  # psutil refuses if the PID was reused


def _runs(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
    return False


def _released(seconds: float) -> bool:
    return bool(select.select([sys.stdin], [], [], seconds)[0])


def hold(share: float, identities: list[str]) -> None:
    # What someone else had stopped is theirs to continue.
    held = set(filter(_runs, families(identities)))
    try:
        send(held, signal.SIGSTOP)
        os.write(1, b"%d\n" % len(held))
        while held:
            held |= set(filter(_runs, families(identities)))
            for _ in range(PERIODS_BETWEEN_SCANS):
                send(held, signal.SIGSTOP)
                if _released(PERIOD * (1 - share) if share else 1):
                    return
                if share:
                    send(held, signal.SIGCONT)
                    if _released(PERIOD * share):
                        return
            held = {process for process in held if process.is_running()}
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        send(held, signal.SIGCONT)


if __name__ == "__main__":
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: sys.exit())
    hold(int(sys.argv[1]) / 100, sys.argv[2:])
