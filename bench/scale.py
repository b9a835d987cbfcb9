"""Many sensors, devices and rules, and a long backlog."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

from bench import mqtt
from bench.contestants import Guardian, log_tables, monit, monit_log_check, mosquitto
from bench.inputs import Sample, append, patterns
from bench.meter import cpu, memory, peak_memory, until
from bench.reaction import Alarm
from bench.report import Row, Trial, expect

PACE = 2000 / 60  # messages a second


def sensors(trial: Trial) -> Iterator[Row]:
    for count in trial.size((1, 500), (500,)):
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
        time.sleep(8)  # for the tick at which both come to rest after those lines
        before = cpu(guardian.pid), cpu(peer)
        time.sleep(seconds)
        ours, theirs = cpu(guardian.pid) - before[0], cpu(peer) - before[1]
        work, a_minute = f"{count} log sensor{'s' * (count > 1)}", 60_000 / seconds
        yield Row(f"{work}: idle CPU", "ms a minute", ours * a_minute, "monit", theirs * a_minute, most=0.5)
        yield Row(f"{work}: memory", "MiB", memory(guardian.pid), "monit", memory(peer), limit=55)
        yield Row(f"{work}: line to action, median", "ms", median(alarm.ring_all(0.1)))


def devices(trial: Trial) -> Iterator[Row]:
    """Each message comes alone, which is the dearest way."""
    short, rules = trial.size(30, 5), _rules(200)
    house = _message_cost(trial, "house", 2000, rules, trial.size(310, 5))  # in full, with a checkpoint
    yield Row("2,000 devices that report each minute, 200 rules", "% of a core", house * PACE / 10, limit=2)
    few, many = (_message_cost(trial, str(count), count, rules, short) for count in (100, 10_000))
    yield Row("A message among 10,000 devices", "CPU-ms", many, "among 100", few, most=1.25)
    # Every device is past the threshold, and nine in ten must ask the other tenth about `when`.
    lasting = '[rule.warm]\nwatch = "rack"\nabove = 10\nfor = "1h"\n'
    plain = _message_cost(trial, "plain", 1000, lasting, short)
    when = _message_cost(
        trial, "when", 1000, lasting + 'when = { watch = "rack", key = "*0", above = 5 }', short
    )
    yield Row(
        "A message among 1,000 devices, a rule with `when`", "CPU-ms", when, "without", plain, most=1.25
    )


def _rules(count: int) -> str:
    """Half are about every device, and half about a few."""
    keys = ("*" if n % 2 else f"rack{n}*" for n in range(count - 1))
    return "".join(
        f'[rule.r{n}]\nwatch = "rack"\nkey = "{key}"\nabove = {60 + n}\n' for n, key in enumerate(keys)
    )


@contextmanager
def _among(trial: Trial, name: str, count: int, rules: str, top: str = "") -> Iterator[tuple[Guardian, int]]:
    """A Guardian that has heard from that many devices, and its broker's port."""
    with (
        mosquitto(trial.room(f"{name}/broker")) as port,
        Guardian(trial.room(f"{name}/guardian"), top, mqtt.tables(port, "tele/+/SENSOR"), rules) as guardian,
    ):
        mqtt.publish(port, count, count)
        mqtt.wait_for(guardian, count)
        time.sleep(5.5)  # for the tick that stores the new devices
        yield guardian, port


def _message_cost(trial: Trial, name: str, count: int, rules: str, seconds: int) -> float:
    """In ms, with all that the daemon does meanwhile."""
    with _among(trial, name, count, rules) as (guardian, port), mqtt.connected(port) as connection:
        before, began, messages = cpu(guardian.pid), time.monotonic(), int(seconds * PACE)
        for n in range(messages):
            connection.sendall(mqtt.packet(n * 7, count))
            time.sleep(max(began + (n + 1) / PACE - time.monotonic(), 0))
        spent = cpu(guardian.pid) - before
        mqtt.wait_for(guardian, count + messages)
        expect("incidents", guardian.news("opened"), [])
    return spent / messages * 1000


def ticks(trial: Trial) -> Iterator[Row]:
    def cost(count: int, rules: int) -> float:
        with _among(trial, str(count), count, _rules(rules), 'tick = "50ms"') as (guardian, _):
            before, seconds = cpu(guardian.pid), trial.size(20, 2)
            time.sleep(seconds)
            return (cpu(guardian.pid) - before) / seconds * 50

    work = "An idle tick with 10,000 readings and 200 rules"
    yield Row(work, "CPU-ms", cost(10_000, 200), "with 100 and 1", cost(100, 1), most=1.25)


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
