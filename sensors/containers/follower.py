"""Keeps the containers of one engine and their stories up to date, as the engine comes and goes."""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from machine import engine as engines
from machine.container import Container
from machine.engine_api import Engine
from sensors.containers.events import Event, Stream, past_events
from sensors.containers.story import Story

LOOK_BACK = 3600.0  # seconds; at the first start, older exits are no news
FULL_LOOK_EVERY = 300.0
CHECK_IS_NOTED = 1.5  # seconds after a health check's end, by which Podman has written its result


class Memory(Struct):
    """What outlives Guardian's restart."""

    heard: float = 0  # the date of the last event
    stories: dict[str, Story] = {}


class Follower:
    def __init__(self, engine: Engine, memory: Memory, wake: Callable[[], None]) -> None:
        self.engine, self.memory = engine, memory
        self.containers: dict[str, Container] = {}  # by id
        self.horizon = 0.0  # exits before this date that no event tells of are no deaths
        self.trouble = ""  # why it cannot be followed
        self.is_stopped = False  # the engine was stopped on purpose
        self.lost_at: float | None = None  # by the sensor's clock
        self.due: dict[str, float] = {}  # when to look at a container again
        self._wake = wake
        self._stream: Stream | None = None
        self._full_look_at = -math.inf

    @property
    def is_following(self) -> bool:
        return self._stream is not None

    def story(self, id: str) -> Story:
        return self.memory.stories.setdefault(id, Story())

    def update(self, now: float, trust_nothing: bool) -> bool:
        """Whether anything may have changed."""
        before = self.trouble, self.is_following, self.is_stopped
        try:
            if self._stream is None:
                self._connect()
            if self._stream is None:
                self.lost_at = None if self.is_stopped else self.lost_at
                return before != (self.trouble, False, self.is_stopped)
            looked = self._look(self._stream, now, trust_nothing)
        except OSError as error:
            self.close()
            is_left_over = isinstance(error, ConnectionRefusedError)  # the socket of an engine that has ended
            self.trouble = "" if is_left_over else f"{self.engine.path}: {error.strerror or error}"
            if self.horizon and self.lost_at is None:
                self.lost_at = now
            return before != (self.trouble, False, self.is_stopped)
        self.lost_at = None
        return looked

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.close()

    def _connect(self) -> None:
        self.trouble, self.is_stopped = "", False
        if not engines.is_there(self.engine):
            self.is_stopped = self.engine.name == "docker"  # its containers end with it; Podman's go on
            return
        if not os.access(self.engine.path, os.W_OK):
            raise PermissionError("this account may not use it")
        if engines.is_asleep(self.engine):
            self.is_stopped = True
            return
        self._stream = Stream(self.engine, self._wake)
        self._full_look_at = -math.inf
        self._catch_up(self._stream)

    def _catch_up(self, stream: Stream) -> None:
        memory, date = self.memory, time.time()
        booted = Path(self.engine.path).stat().st_mtime  # or else the engine was installed or restarted
        if not self.horizon and memory.heard < booted:  # a shutdown ends containers in any way
            memory.stories = {id: story for id, story in memory.stories.items() if story.lasting}
        since = min(max(booted, memory.heard or date - LOOK_BACK), date)
        self.horizon = date if self.horizon else since  # an engine that restarts forgets what it stopped
        try:
            past = past_events(self.engine, since, date)
        except TimeoutError:  # Podman reads a long journal
            past, self.horizon = [], date
        for event in past:
            self._hear(event)
        known = {(each.nanoseconds, each.action) for each in past}
        while stream.events and (stream.events[0].nanoseconds, stream.events[0].action) in known:
            stream.events.popleft()
        memory.heard = max(memory.heard, since)

    def _look(self, stream: Stream, now: float, trust_nothing: bool) -> bool:
        changed = {id for id, at in self.due.items() if at <= now}
        self.due = {id: at for id, at in self.due.items() if at > now}
        for _ in range(len(stream.events)):
            self._hear(event := stream.events.popleft())
            changed.add(event.actor.id)
            if event.action == "exec_died":
                self.due[event.actor.id] = now + CHECK_IS_NOTED
        if stream.ended:
            raise OSError(stream.ended)
        is_full = trust_nothing or now >= self._full_look_at + FULL_LOOK_EVERY
        if is_full:
            states = {each.id: each.state for each in engines.summaries(self.engine)}
            known = self.containers if self._full_look_at > -math.inf else {}
            changed |= {id for id in states if id not in known or known[id].state != states[id]}
            changed |= {id for id, each in known.items() if each.health == "unhealthy"}
            changed |= (self.containers.keys() | self.memory.stories.keys()) - states.keys()
            self._full_look_at = now
        for id in changed:
            self._inspect(id, now)
        return is_full or bool(changed)

    def _inspect(self, id: str, now: float) -> None:
        try:
            self.containers[id] = engines.inspect(self.engine, id)
        except FileNotFoundError:
            self.containers.pop(id, None)
            self.memory.stories.pop(id, None)
        except (ConnectionError, TimeoutError):
            raise
        except OSError:  # as while it is being removed; one container must not hide the others
            self.due[id] = now + 10

    def _hear(self, event: Event) -> None:
        self.story(event.actor.id).hear(event, self.engine.name == "podman")
        self.memory.heard = event.date
