"""Many sensors, and a long backlog."""

import time
from collections.abc import Iterator
from statistics import median

from bench.contestants import Guardian, log_tables, monit, monit_log_check
from bench.inputs import Sample, append, patterns
from bench.meter import cpu, memory, peak_memory, until
from bench.reaction import Alarm
from bench.report import Row, Trial, expect


def sensors(trial: Trial) -> Iterator[Row]:
    for count in 1, 500:
        yield from _sensors(trial, count)


def _sensors(trial: Trial, count: int) -> Iterator[Row]:
    seconds, folder = trial.size(10, 5), trial.room(f"{count}/logs")
    alarm, logs = Alarm(folder, 5), {f"app{n}": folder / f"app{n}.log" for n in range(count - 1)}
    tables = [log_tables(name, path, patterns(3)) for name, path in logs.items()]
    checks = [monit_log_check(name, path, patterns(3)) for name, path in {**logs, "alarm": alarm.log}.items()]
    with (
        Guardian(trial.room(f"{count}/guardian"), alarm.tables(), *tables) as guardian,
        monit(trial.room(f"{count}/monit"), 5, *checks) as peer,
    ):
        for path in logs.values():
            append(path, "all is well")
        for name in logs:
            until(lambda: guardian.counter(name, "lines") == 1, name)  # noqa: B023
        time.sleep(1)
        before = cpu(guardian.pid), cpu(peer)
        time.sleep(seconds)
        ours, theirs = cpu(guardian.pid) - before[0], cpu(peer) - before[1]
        work, a_minute = f"{count} log sensor{'s' * (count > 1)}", 60_000 / seconds
        yield Row(f"{work}: idle CPU", "ms a minute", ours * a_minute, "monit", theirs * a_minute)
        yield Row(f"{work}: memory", "MiB", memory(guardian.pid), "monit", memory(peer))
        yield Row(f"{work}: line to action, median", "ms", median(alarm.ring_all(0.1)))


def backlog(trial: Trial) -> Iterator[Row]:
    return _backlog(trial, trial.size(2, 1))


def huge_backlog(trial: Trial) -> Iterator[Row]:
    return _backlog(trial, 10)


def _backlog(trial: Trial, gigabytes: int) -> Iterator[Row]:
    """The lines are written while Guardian is stopped."""
    sample, alarm, log = Sample(), Alarm(trial.room("alarm"), 5), trial.room("logs") / "app.log"
    guardian = Guardian(trial.room("guardian"), log_tables("app", log, patterns(20)), alarm.tables())
    first, copies = 20, gigabytes * 10**9 // len(sample.data)
    with guardian:
        sample.append_to(log, first)
        until(lambda: guardian.counter("app", "lines") == first * sample.lines, "the first lines")
        early = peak_memory(guardian.pid)
    sample.append_to(log, copies)
    total, work = (first + copies) * sample.lines, f"{gigabytes} GB backlog"
    with guardian:
        delays = alarm.ring_all(0.05)
        expect("the backlog outlasted the alarms", guardian.counter("app", "lines") < total, True)
        until(lambda: guardian.counter("app", "lines") == total, work, 600)
        yield Row(f"{work}, 20 patterns, with the start", "CPU-s", cpu(guardian.pid))
        yield Row(f"{work}: peak memory", "MiB", peak_memory(guardian.pid), "after 30 MB", early)
        yield Row(f"{work}: another sensor's line to action, worst of 5", "ms", max(delays))
    counted = sum(each["count"] for each in guardian.status()["incidents"] if each["rule"] == "app")
    expect("matches", counted, (first + copies) * sample.bad)
