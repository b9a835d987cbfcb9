"""Starts the parts, the scheduler and the loop, and stops them in order."""

import resource
import signal
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from guardian import outputs
from guardian.config.differences import differences
from guardian.config.loading import load
from guardian.config.locate import ConfigError
from guardian.config.tables import Config
from guardian.io import daemon_log, heap
from guardian.io.machine import state_warning
from guardian.loop import Loop
from guardian.outputs import topics
from guardian.outputs.text import dry_runs
from guardian.parts import Parts
from guardian.sense.feeds import Feed
from plumbing.words import plural
from state.clock import Clock
from state.inbox import Post
from state.records import ChangeState
from state.store import StorageError, Store

START_WITHIN = 5  # seconds for the broker and the first polls, after which the rest goes on without them
STOP_WITHIN = 8  # seconds for a change under way, after which the next start looks at it


class Daemon:
    """Call `step` until it is time to `close`."""

    def __init__(self, config: Config, clock: Clock, dry_run: bool = False, is_reload: bool = False) -> None:
        self._is_reloading = False
        self._period = config.file.tick.total_seconds()
        with ExitStack() as stack:
            Store(config.state_dir, clock).close()  # makes the folder
            post = Post(config.state_dir)
            stack.callback(post.close)
            self.parts = parts = Parts(config, clock, topics.will(config))
            stack.callback(parts.close)
            if not is_reload:
                parts.store.check_integrity(in_haste=True)
            if any(part.type == "free_space" for part in config.actions.values()):
                parts.store.keep_reserve()
            parts.store.subscribe(daemon_log.echo)
            self.loop = loop = Loop(parts, dry_run)
            self._hears_orders = post.listen(loop.check_mail)
            undoable = {name for name, actuator in parts.actuators.items() if actuator.can_undo}
            fleet = None
            if config.is_enrolled and parts.broker:
                from guardian.fleet.node import Node

                fleet = Node(config, loop.pulse, loop.jobs, parts.broker, parts.sensors, undoable)
                loop.outputs.append(fleet)
            if config.file.web:
                from guardian.web.server import Server
                from guardian.web.sources import Sources

                head = fleet.head if fleet else None
                sources = Sources(
                    config,
                    loop.pulse,
                    loop.uptime,
                    loop.senses.history,
                    parts.questions,
                    head,
                )
                stack.enter_context(closing(Server(sources)))
            loop.outputs += outputs.start(
                config,
                loop.pulse,
                loop.jobs,
                parts.children,
                parts.broker,
                undoable,
                parts.questions.ask,
                stack,
                fleet,
            )
            if parts.broker:
                stack.callback(parts.broker.stop)
            if fleet:
                stack.callback(fleet.close)
            for feed in loop.senses.feeds.values():
                feed.sensor.open()
                stack.callback(self._close_sensor, feed)
            if parts.broker:
                parts.broker.start()
                parts.broker.wait_ready(START_WITHIN)
            loop.start()
            stack.callback(self._finish_changes)
            self._wait_for_first_looks()
            if not is_reload:
                self._announce()
            loop.pulse.has_started = True
            loop.step(0)
            # The job only posts to the loop's queue, so it runs on the scheduler's own thread.
            self.scheduler = BackgroundScheduler(executors={"default": DebugExecutor()}, timezone=UTC)
            self._job = self.scheduler.add_job(
                self._tick, "interval", seconds=self._period, misfire_grace_time=None
            )
            self.scheduler.start()
            stack.callback(self.scheduler.shutdown, wait=False)
            self._stack = stack.pop_all()

    def _tick(self) -> None:
        heap.give_back()
        self.loop.tick()
        if not self._hears_orders:
            self.loop.check_mail()

    def _wait_for_first_looks(self) -> None:
        loop = self.loop
        logs_read = [
            feed for feed in loop.senses.feeds.values() if feed.sensor.reads_lines or feed.sensor.finds_faults
        ]
        deadline = time.monotonic() + START_WITHIN
        while any(feed.reported_at is None for feed in logs_read) and time.monotonic() < deadline:
            loop.step(0.05)

    def _announce(self) -> None:
        loop, config = self.loop, self.parts.config
        sensors = ", ".join(list(config.sensors)[:10]) or "nothing"
        text = f"watching {sensors} with {plural(len(config.file.rule), 'rule')}"
        if loop.changes.dry_run:
            text += "; this is a dry run"
        elif left := loop.changes.probations.all_left():
            text += f"; {dry_runs(left)}, or until `guardian arm`"
        if warning := state_warning(config.state_dir):
            loop.book.record("warning", warning)
        loop.book.record("started", text, config=str(config.path or ""), state_dir=str(config.state_dir))

    def step(self) -> None:
        self.loop.step(2 * self._period)
        if self.parts.store.now() - self.loop.pulse.ticked_at > 1.9 * self._period:
            # The scheduler goes by the date, and stands still after the date has stepped back.
            self._job.modify(next_run_time=datetime.now(UTC))

    def _finish_changes(self) -> None:
        loop, deadline = self.loop, time.monotonic() + STOP_WITHIN
        loop.wind_down()
        while any(change.state == ChangeState.ACTING for change in loop.book.live.values()):
            if time.monotonic() > deadline or loop.book.stall:
                break
            loop.step(0.1)
        loop.close(is_for_good=not self._is_reloading)

    def _close_sensor(self, feed: Feed) -> None:
        feed.sensor.close()
        if feed.busy:  # the poll under way may start a thread or a process anew, or open a file
            self.loop.jobs.once_idle(feed.lane, feed.sensor.close)

    def close(self, to_reload: bool = False) -> None:
        self._is_reloading = to_reload
        self._stack.close()


def serve(path: Path | None, dry_run: bool) -> None:
    """Runs until SIGTERM or Ctrl-C. SIGHUP, or `guardian reload`, loads the config again."""
    heap.keep_between_ticks()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # each followed log stays open
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    signals: set[int] = set()
    daemon: Daemon | None = None

    def note(number: int, _frame: object) -> None:
        signals.add(number)
        if daemon:
            daemon.loop.jobs.nudge()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, note)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])  # it has waited since the command began
    daemon = Daemon(_load(path), Clock(), dry_run)
    try:
        while True:
            while not (signals or daemon.loop.orders.is_reload_due):
                daemon.step()
            signals.discard(signal.SIGHUP)  # many are one reload, and a stop goes before it
            if signals & {signal.SIGTERM, signal.SIGINT}:
                return
            daemon = _reloaded(daemon, path, dry_run)
    finally:
        daemon.close()


def _load(path: Path | None) -> Config:
    config = load(path)
    daemon_log.hide(config.secrets)
    return config


def _reloaded(daemon: Daemon, path: Path | None, dry_run: bool) -> Daemon:
    old, daemon.loop.orders.is_reload_due = daemon.parts.config, False
    try:
        config = _load(path)
        if config.state_dir != old.state_dir:
            raise ConfigError(f"{path}: state_dir: cannot change while Guardian runs")
        Parts(config, Clock()).close()
    except (ConfigError, StorageError) as error:
        daemon.loop.book.record("reload_failed", f"the old config goes on: {error}")
        return daemon
    daemon.close(to_reload=True)
    try:
        daemon = Daemon(config, Clock(), dry_run, is_reload=True)
        changes, probations = list(differences(old, config)), daemon.loop.changes.probations
        begun = {name: left for name in probations.begun if (left := probations.left(name))}
        text = "; ".join(["the config was loaded again", *changes[:10], *["and more"] * (len(changes) > 10)])
        daemon.loop.book.record(
            "reloaded", text, changes=changes, dry_runs=begun, config=str(config.path or "")
        )
    except (ConfigError, OSError) as error:  # such as a port that is taken
        daemon = Daemon(old, Clock(), dry_run, is_reload=True)
        daemon.loop.book.record("reload_failed", f"the old config goes on: {error}")
    return daemon
