"""A healthy lab at a 5 s tick. Four daemons with different pasts rest side by side, beside monit."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

from bench import mqtt
from bench.contestants import Guardian, log_tables, monit, monit_log_check, mosquitto
from bench.inputs import Sample, append, patterns
from bench.meter import cpu, memory, until
from bench.model_server import model_server
from bench.report import Row, Trial, expect
from bench.web import Page

HOST = """
    [sensor.host]
    type = "host"
    [rule.disk]
    watch = "host.disk"
    above = 100
    [rule.memory]
    watch = "host.memory"
    above = 100
    [rule.load]
    watch = "host.load"
    above = 1000
    [rule.cpu]
    watch = "host.cpu"
    above = 100
"""
MONIT_HOST = """
check system lab
  if memory usage > 100% then alert
  if loadavg (1min) > 1000 then alert
  if cpu usage > 100% then alert
check filesystem root with path /
  if space usage > 100% then alert
check host broker with address 127.0.0.1
  if failed port {port} protocol mqtt then alert
"""
MOST_MIB = 50


def run(trial: Trial) -> Iterator[Row]:
    seconds, burst, page = trial.size(60, 30), Sample(), Page()
    with ExitStack() as stack:
        port, server = stack.enter_context(mosquitto(trial.folder)), stack.enter_context(model_server())
        common = server.table("steady"), HOST, mqtt.tables(port, "tele/rack0/SENSOR")
        notify = f'[notify]\nurls = ["json://{server.address}/"]'

        def start(name: str, rule: str = "", more: str = "") -> Guardian:
            log = log_tables("app", trial.room(f"logs/{name}") / "app.log", patterns(20), rule)
            return stack.enter_context(Guardian(trial.room(name), *common, log, notify, more))

        quiet, web = start("quiet"), start("web", more=page.table)
        thought, scanned = start("thought", rule="diagnose = true"), start("scanned")
        check = monit_log_check("app", trial.folder / "logs/quiet/app.log", patterns(20))
        peer = stack.enter_context(monit(trial.room("monit"), 5, MONIT_HOST.format(port=port), check))

        page.get("/")
        burst.append_to(trial.folder / "logs/scanned/app.log", 100)
        until(lambda: scanned.counter("app", "lines") == 100 * burst.lines, "the burst")
        append(trial.folder / "logs/thought/app.log", "Out of memory")
        thought.wait(lambda: thought.events("diagnosed"))
        calls = server.calls["steady"]

        before = {pid: cpu(pid) for pid in (quiet.pid, web.pid, peer)}
        for _ in range(seconds // 30):
            mqtt.publish(port, 1)
            time.sleep(30)
        spent = {pid: (cpu(pid) - was) * 60_000 / seconds for pid, was in before.items()}

        status = quiet.status()
        expect("the quiet daemon", (status["health"], status["calls_today"]), ("ok", 0))
        expect("model calls at rest", server.calls["steady"], calls)
        expect("notifications were sent", server.calls["notification"] > 0, True)
        expect("monit's complaints", "error" in (trial.folder / "monit/monit.log").read_text(), False)
        yield Row("Idle CPU", "ms a minute", spent[quiet.pid], "monit", spent[peer], most=0.5)
        yield Row(
            "Idle CPU with the web page on, after a visit",
            "ms a minute",
            spent[web.pid],
            "off",
            spent[quiet.pid],
        )
        for work, guardian in (
            ("Idle memory", quiet),
            (f"Memory {seconds} s after a model was called", thought),
            (f"Memory {seconds} s after a burst of 1 M lines", scanned),
        ):
            yield Row(work, "MiB", memory(guardian.pid), "monit at rest", memory(peer), limit=MOST_MIB)
        yield Row(
            "Idle memory with the web page on, after a visit",
            "MiB",
            memory(web.pid),
            "off",
            memory(quiet.pid),
        )
