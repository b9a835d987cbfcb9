"""404s in an access log that one of the site's own files really links to."""

import math
import re
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from sensors.base import Context, Report, Sensor, SensorSettings
from sensors.links import urls
from sensors.links.faults import REBUILD, Fault, Faults
from sensors.links.git_history import GitHistory
from sensors.links.index import Index, require_content
from sensors.logs import formats
from sensors.logs.tail import Tail

MOST_SUSPECTS = 20_000  # paths of 404s that wait for the index to be refreshed
PAUSE_PER_FILE = 0.001  # seconds between refreshes, so that a scanner cannot keep a large site being walked
INDEX_IDLE = 30 * 60

_MAYBE_404 = re.compile(rb'404(?<=[ :"]404)[ ,}"].*')  # a literal start is what makes this fast


class LinksSettings(SensorSettings, kw_only=True, frozen=True):
    log: Path
    root: Path
    hosts: tuple[str, ...] = ()
    source: Path | None = None
    settle: timedelta = timedelta(minutes=5)

    def __post_init__(self) -> None:
        for host in self.hosts:
            if not re.fullmatch(r"[^\s/*]+", host):
                raise ValueError(f'hosts: "{host}" is not a host name such as "example.org"')


class LinksSensor(Sensor):
    Settings = LinksSettings
    finds_faults = True

    def __init__(self, settings: LinksSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._cursor: dict[str, Any] = context.cursor or {"log": None, "faults": {}}
        self._tail = Tail([settings.log], context, self._cursor["log"])
        self._settled_place = self._cursor["log"]
        self._hosts = frozenset(map(urls.plain_host, settings.hosts))
        self._site = self._source = Index(settings.root, self._hosts, without=settings.source)
        if settings.source and settings.source != settings.root:
            self._source = Index(settings.source, self._hosts, without=settings.root)
        saved = msgspec.convert(self._cursor["faults"], dict[str, Fault])
        git, settle = GitHistory(context.children), settings.settle.total_seconds()
        self._faults = Faults(context.name, self._site, self._source, git, settle, saved)
        self._suspects: set[str] = set()
        self._next_refresh = -math.inf
        self._sifted: set[str] = set()  # they get a second look, since the linking page may have been away
        self._second_look_at = math.inf
        self._rechecks = self._rechecks_done = 0  # counted, since one may be asked for during a poll

    def open(self) -> None:
        self._tail.open()
        self._settled_place = self._tail.cursor

    def poll(self) -> Report:
        now = self.context.now()
        block, more = self._tail.read()
        self._suspects.update(self._not_found(block))
        report = Report(problem=self._tail.problem)
        if self._rechecks_done != self._rechecks:
            self._rechecks_done = self._rechecks
            self._faults.distrust()
        try:
            require_content(self._site.folder)
            self._faults.review(now)
            self._sift_suspects(now)
        except OSError as error:
            report.problem = f"cannot see the site: {error}"
            report.readings = self._faults.unknown(report.problem, now)
            if len(self._suspects) >= MOST_SUSPECTS:
                self._tail.counters["dropped"] += len(self._suspects)
                self._suspects.clear()
        else:
            report.gone = self._faults.forget_mended(now)
            report.readings = self._faults.readings(now)
            report.again_in = self._next_refresh - now if self._suspects else None
        if more:
            report.again_in = 0
        if not self._faults.tracked and now - self._next_refresh > INDEX_IDLE:
            self._site.clear()
            self._source.clear()
        report.cursor = self._changed_cursor()
        report.counters = dict(self._tail.counters)
        return report

    def recheck(self) -> None:
        self._rechecks += 1
        self._tail.recheck()

    def recent(self, count: int) -> list[str]:
        return [line.decode() for line in self._tail.recent(count)]

    def close(self) -> None:
        self._tail.close()

    def _not_found(self, block: bytes) -> Iterator[str]:
        for hit in _MAYBE_404.finditer(block):
            fields = formats.fields(block[block.rfind(b"\n", 0, hit.start()) + 1 : hit.end()])
            if fields.get("status") == "404":
                # nginx and Apache log a raw byte as \xHH. In a request, "//a" is a path and not a host.
                request = fields.get("path", "").replace("\\x", "%")
                path = urls.resolve("/." + request if request[:2] == "//" else request, "/", self._hosts)
                if path:
                    yield path

    def _sift_suspects(self, now: float) -> None:
        is_due = self._suspects and (now >= self._next_refresh or len(self._suspects) >= MOST_SUSPECTS)
        if not is_due and now < self._second_look_at:
            return
        self._site.refresh()
        if now >= self._second_look_at:
            self._faults.add(self._sifted, now)
            self._sifted, self._second_look_at = set(), math.inf
        if dropped := self._faults.add(self._suspects, now):
            self._tail.counters["dropped"] += dropped
        self._sifted.update(islice(self._suspects - self._site.targets, MOST_SUSPECTS - len(self._sifted)))
        if self._sifted:
            self._second_look_at = min(self._second_look_at, now + REBUILD)
        self._suspects.clear()
        self._next_refresh = now + PAUSE_PER_FILE * len(self._site.files)

    def _changed_cursor(self) -> dict[str, Any] | None:
        # While 404s wait, the stored place stays before them, so that a restart reads them again.
        if not self._suspects:
            self._settled_place = self._tail.cursor
        cursor = {"log": self._settled_place, "faults": msgspec.to_builtins(self._faults.tracked)}
        if cursor == self._cursor:
            return None
        self._cursor = cursor
        return cursor
