"""The one thread that decides. Ticks, sensors, orders and finished jobs all arrive through one queue."""

import math
from contextlib import suppress

from guardian.act.changes import Changes
from guardian.act.orders import Orders
from guardian.act.runbooks import Runbooks
from guardian.core.book import Book
from guardian.core.jobs import Jobs
from guardian.core.pulse import Output, Pulse
from guardian.outputs import outline
from guardian.outputs.uptime import Uptime
from guardian.parts import Parts
from guardian.sense.senses import Senses
from guardian.sense.verifying import Verifier
from guardian.think.goals.schedule import Goals
from guardian.think.investigations import Investigations
from guardian.think.joins import Joins
from guardian.think.ladder import Ladder
from guardian.think.runs import Runs
from state import history, recordings
from state.history import HOUR
from state.live import LiveFile
from state.store import StorageError

CHECKPOINT_EVERY = 300
JUMP = 60  # seconds by which the date and the timeline may part between two passes
LIVE_DELAY = 0.1  # for each thousand readings; it gathers a flood into one write of the live view
LIVE_EVERY = 60  # at the least, so that a daemon that hangs is known by its old view
MOST_UNWRITTEN = 20_000  # statements held while the disk is full; past that, sensing waits too


class Loop:
    def __init__(self, parts: Parts, dry_run: bool = False) -> None:
        self._config = config = parts.config
        self.jobs, self.book = jobs, book = Jobs(), Book(parts.store)
        self.pulse = Pulse(book, config.file.tick.total_seconds())
        self.senses = senses = Senses(config, parts.sensors, parts.broker, book, jobs)
        self._verifier = Verifier(config, book, senses)
        self.changes = changes = Changes(config, parts.actuators, book, jobs, senses, dry_run)
        runbooks, self._runs = Runbooks(book), Runs(config.file.limits, book, jobs)
        self._causes = causes = Investigations(book, jobs, senses, parts.mind.investigate)
        self._joins = Joins(config, book, senses)
        self._ladder = Ladder(config, book, jobs, senses, changes, runbooks, causes, self._runs, parts.mind)
        self._goals = Goals(config, book, jobs, senses, changes, self._runs, parts.mind)
        self.orders = Orders(book, senses, changes, runbooks, self._goals.admit)
        self.uptime = Uptime(config, self.pulse)
        self.outputs: list[Output] = [self.uptime]
        self._live = LiveFile(parts.store.folder)
        self._is_tick, self._is_stopping = True, False
        self._checkpoint_at = self._prune_at = self._due_at = book.now
        self._live_at = math.inf
        book.batch.put("salt", parts.placeholders.salt)
        outline.write(book.batch, config, parts.actuators)

    def step(self, timeout: float) -> None:
        """Waits for something to happen, and makes one pass. Nothing is done until it is stored."""
        moves = self.book.moves
        is_tick = self._wait(timeout)
        self.senses.sense(is_tick)
        sensed = self.book.moves
        if not self._is_stopping:
            self.orders.carry_out()
            self._verifier.verify()
            self._causes.step()
            self._joins.step()
            self.senses.silences.step()
            if not self.book.stall:
                self._ladder.think()
                self._goals.think()
                self.changes.act()
        self._commit(is_tick, has_moved=self.book.moves != moves)
        self._due_at = self._next_pass(is_tick, is_at_rest=self.book.moves == sensed)

    def start(self) -> None:
        """Takes up what the last daemon left."""
        limits = self._config.file.limits
        self.book.batch.put(
            "limits", {"daily_usd": float(limits.daily_usd), "daily_calls": limits.daily_calls}
        )
        for each in self.senses, self._runs, self._ladder, self._goals, self.changes:
            each.recover()

    def tick(self) -> None:
        """From any thread."""
        self.jobs.inbox.put(lambda: setattr(self, "_is_tick", True))

    def check_mail(self) -> None:
        """From any thread."""
        self.jobs.inbox.put(self.orders.expect)

    def _wait(self, timeout: float) -> bool:
        """Takes in all that has arrived. Whether a tick was among it."""
        book, wait = self.book, min(timeout, self._due_at - self.book.store.now())
        self._receive(0 if self._is_tick or book.is_ready_to_commit else wait)
        is_tick, self._is_tick = self._is_tick, False
        if is_tick:
            self.changes.probations.count(book.now - self.pulse.ticked_at)
            self.pulse.ticked_at = book.now
            if not self._is_held:
                self.senses.feeds.tick()
                self._receive(0)
            book.look_at_disk()
            book.remind()
        return is_tick

    @property
    def _is_held(self) -> bool:
        return self._is_stopping or len(self.book.batch.statements) > MOST_UNWRITTEN

    def _receive(self, timeout: float) -> None:
        messages = self.jobs.take(timeout)
        self._read_clock()
        for message in messages:
            message()

    def _read_clock(self) -> None:
        book = self.book
        now, wall = book.store.now(), book.store.clock.wall()
        elapsed, drift = now - book.now, (wall - book.wall) - (now - book.now)
        book.now, book.wall = now, wall
        has_slept = elapsed > JUMP + 3 * self.pulse.period
        if has_slept or abs(drift) > JUMP:
            what = (
                f"Guardian did not run for {elapsed:.0f}s"
                if has_slept
                else f"the clock jumped by {drift:.0f}s"
            )
            book.record("time_gap", f"{what}; nothing is done until there is fresh evidence")
            self.senses.distrust_before(now)
            self.uptime.lose_sight()
            self.pulse.ticked_at, self._checkpoint_at, self._is_tick = now, now, True

    def _commit(self, is_tick: bool, has_moved: bool) -> None:
        book = self.book
        if is_tick and book.now >= self._checkpoint_at and not book.stall:
            self._checkpoint()
        if has_moved or self.senses.feeds.is_news:
            delay = 0 if is_tick else LIVE_DELAY * (1 + len(self.pulse.snapshot.readings) / 1000)
            self._live_at = min(self._live_at, book.now + delay)
        if (book.must_commit or (is_tick and book.commit_at_tick)) and (is_tick or not book.stall):
            self.senses.save()
            self._goals.save()
            effects = book.commit()
            self._show()
            for effect in effects:
                effect()
        elif book.now >= self._live_at:
            self._show()

    def _checkpoint(self) -> None:
        """Stores what changes too often to be worth a synced write each time."""
        book = self.book
        self._checkpoint_at = book.now + CHECKPOINT_EVERY
        self.senses.checkpoint()
        self.uptime.flush()
        self.changes.probations.save()
        book.store.checkpoint(book.batch)
        if book.now >= self._prune_at and not self._is_stopping:
            self._prune_at = book.now + 6 * HOUR
            book.forget_old()
            with suppress(StorageError):  # the commit meets the same trouble, and reports it
                history.prune(book.store, book.batch, self._config.file.retention.total_seconds())
                recordings.prune(book.store)

    def _show(self) -> None:
        book, snapshot = self.book, self.senses.health.snapshot()
        self._live_at, self.senses.feeds.is_news = book.now + LIVE_EVERY, False
        snapshot.name, snapshot.storage = self._config.name, book.stall or book.obstacle
        snapshot.due_by = book.now + 3 * max(LIVE_EVERY, self.pulse.period)
        snapshot.dry_run, snapshot.probation = self.changes.dry_run, self.changes.probations.all_left()
        self._live.write(snapshot)
        self.pulse.snapshot = snapshot

    def _next_pass(self, is_tick: bool, is_at_rest: bool) -> float:
        """A step may have left work for an earlier one, such as a new plan for a change that lapsed."""
        poll_at = math.inf if self._is_held else self.senses.feeds.poll_due()
        learn_at = math.inf if self._is_held else self.senses.learn(is_tick)
        due = min([self._live_at, poll_at, learn_at, *(output.attend() for output in self.outputs)])
        return due if is_at_rest else self.book.now

    def wind_down(self) -> None:
        """Starts nothing new from now on."""
        self._is_stopping = True
        self._runs.cancel_all()
        self.changes.end_temporary()

    def close(self, is_for_good: bool = True) -> None:
        self.senses.feeds.drain()
        self.senses.sense(is_tick=False)
        if is_for_good:
            self.book.record("stopped", "Guardian has stopped")
        self._checkpoint()
        self._commit(is_tick=True, has_moved=True)
        self.jobs.close()
        self._live.close()
