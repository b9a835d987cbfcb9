"""One reading for each container, which is true while the container is broken."""

import math
import re
import shutil
import time
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from machine.container import Container
from machine.engine import with_own_keys
from machine.engine_api import Engine, usual_engines
from plumbing.needs import Access, Needs
from sensors.base import Context, Reading, Report, Sensor, SensorSettings
from sensors.containers.follower import Follower, Memory
from sensors.containers.needs import Dependencies
from sensors.containers.verdicts import Verdict, evidence, judge
from sensors.news import News

RETRY_EVERY = 2.0  # seconds, for an engine that was lost
RESTART_TAKES = 60.0  # for which an engine may be away before that is a problem
SHUTDOWN_TAKES = 120.0
LONGEST_EVIDENCE = 500
PROGRAMS = {"docker": "dockerd", "podman": "podman"}


class ContainerSettings(SensorSettings, kw_only=True, frozen=True):
    names: tuple[str, ...] = ("*",)  # globs
    socket: Path | None = None  # of an engine that is not in a usual place

    def __post_init__(self) -> None:
        if not self.names:
            raise ValueError("names: give at least one name or glob, or leave it out to mean all")

    def needs(self) -> Needs:
        return Needs(access=Access.GUARD_HOST)


class ContainerSensor(Sensor):
    Settings = ContainerSettings
    settings: ContainerSettings
    finds_faults = True

    def __init__(self, settings: ContainerSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.interval = 10.0  # only to look for engines that have started
        try:
            self._memories = msgspec.convert(context.cursor or {}, dict[str, Memory])
        except msgspec.ValidationError:
            self._memories = {}
        self._followers = [
            Follower(each, self._memories.setdefault(each.path, Memory()), context.wake)
            for each in self._engines()
        ]
        self._news = News()
        self._judge_at = -math.inf
        self._is_rechecking = False

    def _engines(self) -> list[Engine]:
        if (path := self.settings.socket) is None:
            return usual_engines()
        usual = [each for each in usual_engines() if each.path == str(path).removeprefix("/var")]
        # Its containers must not pass for those of the same name in a usual engine.
        return usual or [
            Engine("podman" if "podman" in str(path) else "docker", str(path), f"{self.context.name}/")
        ]

    def recheck(self) -> None:
        self._is_rechecking = True

    def close(self) -> None:
        for follower in self._followers:
            follower.close()

    def poll(self) -> Report:
        now, is_rechecking = self.context.now(), self._is_rechecking
        self._is_rechecking = False
        changes = [follower.update(now, is_rechecking) for follower in self._followers]
        report = Report()
        if any(changes) or is_rechecking or now >= self._judge_at:
            self._judge_at = math.inf
            report = self._news.report(self._readings(now), is_rechecking)
            report.cursor = msgspec.to_builtins(self._memories)
        times = [self._judge_at]
        for follower in self._followers:
            if follower.is_following:
                times += follower.due.values()
            else:
                self._say_what_is_hidden(follower, report, now)
                times.append(math.inf if follower.lost_at is None else now + RETRY_EVERY)
        if not (report.unseen or report.problem or any(each.horizon for each in self._followers)):
            report.unseen.append("No containers are guarded, as neither Docker nor Podman is installed.")
        report.again_in = max(min(times) - now, 0.05) if min(times) < math.inf else None
        return report

    def _say_what_is_hidden(self, follower: Follower, report: Report, now: float) -> None:
        engine, trouble = follower.engine, follower.trouble
        name, why = engine.name.title(), trouble or f"nothing listens at {engine.path}"
        if follower.lost_at is not None and not follower.is_stopped:
            if now >= follower.lost_at + RESTART_TAKES:
                report.problem = f"{name} cannot be reached: {why}"
        elif self.settings.socket:
            report.problem = f"the engine cannot be reached: {why}"
        elif trouble:
            report.unseen.append(f"{name}'s containers are not guarded ({trouble}).")
        elif not (follower.horizon or shutil.which(PROGRAMS[engine.name])):
            return
        elif engine.name == "podman":
            command = f"systemctl {'--user ' * bool(engine.prefix)}enable --now podman.socket"
            whose = "this account's" if engine.prefix else "root's"
            why = f"Guardian cannot reach {engine.path}; `{command}` serves it to its owner"
            report.unseen.append(f"Podman containers that are {whose} are not guarded: {why}.")
        elif not engine.prefix:
            report.unseen.append("Docker is not running, so its containers are not guarded.")

    def _readings(self, now: float) -> Iterator[Reading]:
        followers = {each.engine: each for each in self._followers}
        found = with_own_keys(each for follower in self._followers for each in follower.containers.values())
        dependencies, date = Dependencies(found), time.time()
        for container in filter(self._is_wanted, found):
            follower = followers[container.engine]
            is_over = not container.is_running and follower.story(container.id).is_one_shot(container)
            if not is_over:
                verdict = self._verdict(container, follower, date)
                self._judge_at = min(self._judge_at, now + verdict.until - date)
                yield self._reading(container, verdict, dependencies.of(container), now)

    def _is_wanted(self, container: Container) -> bool:
        return not container.is_ignored and any(fnmatchcase(container.name, n) for n in self.settings.names)

    def _verdict(self, container: Container, follower: Follower, date: float) -> Verdict:
        if not follower.is_following:
            if follower.is_stopped:
                return Verdict(False, "stopped", "was stopped with its engine")
            return Verdict(None, "unknown", "is out of sight, as its engine does not answer")
        story, last = follower.story(container.id), self._news.get((self.context.name, container.key))
        was_well = last is None or last.value is False or last.state == "unknown"
        verdict = judge(container, story, date, follower.horizon, was_well)
        if verdict.is_fault and story.exit and not story.lasting and container.state != "restarting":
            story.lasting = date >= story.exit.date + SHUTDOWN_TAKES
            if not story.lasting:
                return verdict._replace(until=min(verdict.until, story.exit.date + SHUTDOWN_TAKES))
        return verdict

    def _reading(self, container: Container, verdict: Verdict, needs: tuple[str, ...], now: float) -> Reading:
        said = f"The container {container.key} {verdict.said or f'is {verdict.state}'}"
        quoted = [" ".join(self.context.mask(each).split()) for each in evidence(container, verdict)]
        sentences = [f"{said}.", *_membership(container), *(each[:LONGEST_EVIDENCE] for each in quoted)]
        return Reading(
            self.context.name,
            verdict.is_fault,
            now,
            math.inf,
            key=container.key,
            detail=" ".join(sentences),
            warming=verdict.is_fault is None,
            subject=container.subject,
            state=verdict.state,
            title=said if verdict.is_fault else "",
            depends_on=needs,
        )


def _membership(container: Container) -> list[str]:
    """An image may bring any labels, so only what has the shape of a name is shown."""
    if all(re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII) for name in (container.project, container.service)):
        return [f"It is the service {container.service} of the Compose project {container.project}."]
    return []
