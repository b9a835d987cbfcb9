"""What machines ask for: /healthz and /metrics."""

from collections import Counter
from collections.abc import Iterator

from flask import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from guardian.config.tables import Config
from guardian.core.pulse import Pulse
from guardian.outputs import spending, views
from state.store import Store

SLACK = 10  # seconds, on top of three ticks


def healthz(pulse: Pulse) -> Response:
    """Open to all, so it names no path. It reads no file, so it answers even when the disk hangs."""
    problem = _problem(pulse)
    return Response(f"{problem or 'ok'}\n", 503 if problem else 200, mimetype="text/plain")


def _problem(pulse: Pulse) -> str:
    if pulse.book.store.now() - pulse.ticked_at > 3 * pulse.period + SLACK:
        return "the loop has stopped ticking"
    return "the state cannot be written" if pulse.book.stall or pulse.book.obstacle else ""


def metrics(config: Config, pulse: Pulse, store: Store) -> Response:
    return Response(generate_latest(_Metrics(config, pulse, store)), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Metrics(Collector):
    def __init__(self, config: Config, pulse: Pulse, store: Store) -> None:
        self._file, self._pulse, self._store = config.file, pulse, store

    def collect(self) -> Iterator[Metric]:
        status, budget = views.status(self._store), spending.budget(self._store, 1)
        file = self._file
        for name, about, value in (
            ("healthy", "1 while /healthz passes", not _problem(self._pulse)),
            ("needs_person", "1 while something waits for a person", status["health"] == "needs you"),
            ("paused", "1 while acting is paused", status["paused"]),
            ("pending_approvals", "Changes that wait for approval", len(status["pending"])),
            ("spent_today_usd", "Spent and reserved today", status["spent_today_usd"]),
            ("daily_limit_usd", "The daily budget", file.limits.daily_usd),
            ("model_calls_today", "Model calls today", status["calls_today"]),
            ("spent_ever_usd", "Spent and reserved since the first start", budget["total_usd"]),
        ):
            yield GaugeMetricFamily(f"guardian_{name}", about, float(value))
        incidents = GaugeMetricFamily("guardian_open_incidents", "Incidents not closed", labels=["rule"])
        counts = Counter(case["rule"] for case in status["incidents"])
        for rule in file.rule:
            incidents.add_metric([rule], counts[rule])
        yield incidents
        yield from _sensors(status["sensors"])


def _sensors(sensors: dict[str, views.View]) -> list[Metric]:
    up = GaugeMetricFamily("guardian_sensor_up", "1 while the sensor can be read", labels=["sensor"])
    lines = CounterMetricFamily("guardian_log_lines", "Log lines read", labels=["sensor"])
    values = GaugeMetricFamily("guardian_reading", "A fresh numeric reading", labels=["name", "key", "unit"])
    for name, sensor in sensors.items():
        up.add_metric([name], sensor["state"] == "ok")
        if "lines" in sensor:
            lines.add_metric([name], sensor["lines"])
        for each in sensor["readings"]:
            if isinstance(each["value"], int | float):
                values.add_metric([each["name"], each["key"], each["unit"]], each["value"])
    return [up, lines, values]
