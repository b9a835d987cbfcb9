"""Builds the sensors that a config declares, and checks its rules against them. Starts nothing."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from guardian.config.loading import must_exist
from guardian.config.reader import Wrong
from guardian.config.shorthand import sensor_of
from guardian.config.tables import Condition, Config, Rule
from guardian.io.redact import Redactor, names_secret
from guardian.sense.sieve import Bands
from plumbing.tools import Offload
from sensors.base import Context, Sensor, Subscriber, Value, Watch
from state.store import Store


class Sensors(dict[str, Sensor]):
    def __init__(
        self, config: Config, store: Store, redactor: Redactor, children: Offload, broker: Subscriber | None
    ) -> None:
        """Raises Wrong."""
        self._listeners: list[Callable[[str], None]] = []
        rules = config.file.rule
        conditions = [each for rule in rules.values() for each in (rule, *rule.when)]
        wanted, meets = frozenset(each.watch for each in conditions), _tester(conditions)
        own_paths = config.state_dir, *_own_logs()
        watches: dict[str, list[Watch]] = {}
        for name, rule in rules.items():
            if rule.match or rule.fields:
                watches.setdefault(sensor_of(rule), []).append(_watch(name, rule))
        for name, part in config.sensors.items():
            context = Context(
                name=name,
                now=store.now,
                wake=partial(self._wake, name),
                tick=config.file.tick.total_seconds(),
                folder=config.folder,
                cursor=store.get(f"cursor:{name}:{part.type}", Any, None),
                watches=tuple(watches.get(name, ())),
                wanted=wanted,
                broker=broker,
                children=children,
                own_paths=own_paths,
                mask=redactor.text,
                is_secret=names_secret,
                meets=meets,
            )
            self[name] = part.build(f"sensor.{name}", context)
        self.name_of = {watch: name for name, sensor in self.items() for watch in sensor.names()}
        for name, rule in rules.items():
            if rule.absent_for:
                logs = [each for each, sensor in self.items() if sensor.reads_lines]
                must_exist(f"rule.{name}.watch", rule.watch.removesuffix(f".{name}"), "log", logs)
                self.name_of[rule.watch] = sensor_of(rule)
        for name, rule in rules.items():
            if not rule.absent_for:
                self._check(f"rule.{name}", rule)
            self._check_when(f"rule.{name}", rule)

    def subscribe(self, listener: Callable[[str], None]) -> None:
        """It is given the name of each sensor that asks for a poll, on any thread."""
        self._listeners.append(listener)

    def _wake(self, name: str) -> None:
        for listener in self._listeners:
            listener(name)

    def watched_by(self, condition: Condition) -> Sensor:
        return self[self.name_of[condition.watch]]

    def _check(self, where: str, rule: Rule) -> None:
        must_exist(f"{where}.watch", rule.watch, "sensor or reading", self.name_of)
        sensor = self.watched_by(rule)
        for_readings = [*rule.tests, *(["for"] * bool(rule.hold)), *(["clear_for"] * bool(rule.clear_for))]
        for_lines = [key for key in ("match", "fields", "ignore", "rate") if getattr(rule, key)]
        if sensor.reads_lines and for_readings:
            raise Wrong(f"{where}.{for_readings[0]}", f"{rule.watch} is a log; use match, fields and rate")
        if sensor.reads_lines and not rule.is_for_lines:
            raise Wrong(f"{where}.match", "is missing")
        if not sensor.reads_lines and for_lines:
            raise Wrong(f"{where}.{for_lines[0]}", f"{rule.watch} is not a log; use above, below or equals")
        if not (sensor.reads_lines or sensor.finds_faults or rule.tests):
            raise Wrong(where, "needs above, below, equals or not_equals, or else contains or unusual")

    def _check_when(self, where: str, rule: Rule) -> None:
        for n, condition in enumerate(rule.when):
            readings = [watch for watch, name in self.name_of.items() if not self[name].reads_lines]
            must_exist(f"{where}.when[{n}].watch", condition.watch, "reading", readings)
            if not condition.tests:
                raise Wrong(f"{where}.when[{n}]", "needs above, below, equals or not_equals")


def _watch(name: str, rule: Rule) -> Watch:
    return Watch(
        name, rule.match, tuple((key, str(value)) for key, value in rule.fields.items()), rule.ignore
    )


def _tester(conditions: list[Condition]) -> Callable[[str, Value | None, str], tuple[bool | None, ...]]:
    @cache
    def tests_of(name: str) -> Bands:
        """Each once, whatever its key. A `clear` level is one too."""
        own = [each for each in conditions if each.watch == name and "unusual" not in each.tests]
        levels = [each.clear for each in own if isinstance(each, Rule) and each.clear is not None]
        tests = {Condition(watch=name, **{key: getattr(each, key) for key in each.tests}) for each in own}
        return Bands(tests | {Condition(watch=name, above=level) for level in levels})

    return lambda name, value, unit: tests_of(name).met(value, unit)


def _own_logs() -> list[Path]:
    """The files that standard output and error are redirected to."""
    found = []
    for fd in (1, 2):
        with suppress(OSError):
            if (path := Path(f"/proc/{os.getpid()}/fd/{fd}").readlink()).is_file():
                found.append(path)
    return found
