"""The life of a broken path: settling, reported, mended, forgotten. Time is passed in."""

import math
import zlib
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from sensors.base import Reading
from sensors.links import markup, pages
from sensors.links.git_history import GitHistory
from sensors.links.index import Entry, Index, stamp_of
from sensors.links.survey import Survey

MOST_FAULTS = 200
MOST_WITNESSES = 25
LINGER = 15 * 60
FULL_LOOK_EVERY = 5 * 60
REBUILD = 60  # seconds that a page may be away, if `settle` is less, before its links count as gone


class Fault(Struct):
    """Kept in the cursor."""

    missing_since: float | None
    reported: bool = False
    mended_at: float | None = None
    # Files that linked to the path, each with the checksums of all its links at the time.
    witnesses: dict[str, list[int]] = {}
    absent_since: dict[str, float] = {}  # of witnesses that are missing or empty
    unlinked_at: float | None = None  # when it lost its last link, before it was reported


class Faults:
    def __init__(
        self, name: str, site: Index, source: Index, git: GitHistory, settle: float, saved: dict[str, Fault]
    ) -> None:
        self.tracked = saved
        self._name = name
        self._git = git
        self._site = site
        self._source = source
        self._settle = settle
        self._readings: dict[str, Reading] = {}
        self._stamps: dict[Path, int] = {}
        self._looked_at = -math.inf
        self._patience = max(settle, REBUILD)
        self._blind_since: float | None = None
        self._versions: tuple[int, int] | None = None  # of the indexes at the last full look

    def add(self, paths: Collection[str], now: float) -> int:
        """Tracks those of the paths that the fresh index links to and lacks. Returns how many did not fit."""
        linked = self._site.targets.intersection(paths)
        missing = []
        for path in sorted(linked):
            if path in self.tracked and self._readings[path].value is not False:
                continue
            with suppress(OSError):
                missing += [] if pages.exists(self._site.folder, path) else [path]
        for path in missing:
            if len(self.tracked) < MOST_FAULTS:
                self.tracked.setdefault(path, Fault(now))
        admitted = [path for path in missing if path in self.tracked]
        if admitted:
            self._refresh_source()
            self._look(admitted, now)
        return len(missing) - len(admitted)

    def distrust(self) -> None:
        self._versions = None

    def review(self, now: float) -> None:
        """A few `stat` calls, and a full look if they show a change. Raises OSError if the root is unfit."""
        if not self.tracked:
            return
        absences = (since for fault in self.tracked.values() for since in fault.absent_since.values())
        is_overdue = self._looked_at < min(absences, default=math.inf) + self._patience <= now
        if is_overdue or any(_stamp(file) != stamp for file, stamp in self._stamps.items()):
            self.distrust()
        if self._versions and now - self._looked_at < FULL_LOOK_EVERY:
            return
        self._site.refresh()
        self._refresh_source()
        self._discount_blind_time(now)
        versions = self._site.version, self._source.version
        if versions != self._versions:
            self._stamps = {}
            self._look(list(self.tracked), now)
        self._versions, self._looked_at = versions, now

    def readings(self, now: float) -> list[Reading]:
        for path, fault in self.tracked.items():
            if self._readings[path].value and fault.missing_since is not None:
                certain = any(remedy.certain for remedy in self._readings[path].remedies)
                if certain or now - fault.missing_since >= self._settle:
                    fault.reported, fault.mended_at = True, None
        return [self._reading(path, fault, now) for path, fault in self.tracked.items() if fault.reported]

    def unknown(self, why: str, now: float) -> list[Reading]:
        self.distrust()
        if self._blind_since is None and self.tracked:
            self._blind_since = now
        reported = (path for path, fault in self.tracked.items() if fault.reported)
        return [Reading(self._name, None, now, math.inf, path, detail=why) for path in reported]

    def forget_mended(self, now: float) -> list[tuple[str, str]]:
        """Returns the readings that are gone."""
        gone = []
        for path, fault in list(self.tracked.items()):
            if self._readings[path].value is not False:
                continue
            since = fault.mended_at if fault.reported else fault.unlinked_at
            if since is None or now - since >= LINGER:
                gone += [(self._name, path)] if fault.reported else []
                del self.tracked[path], self._readings[path]
        return gone

    def _discount_blind_time(self, now: float) -> None:
        """Time in which the site could not be seen does not count as time missing."""
        if self._blind_since is None:
            return
        blind_for, self._blind_since = now - self._blind_since, None
        for fault in self.tracked.values():
            fault.absent_since = {file: since + blind_for for file, since in fault.absent_since.items()}
            if fault.missing_since is not None and not fault.reported:
                fault.missing_since += blind_for

    def _reading(self, path: str, fault: Fault, now: float) -> Reading:
        reading = replace(self._readings[path], at=now)
        if reading.value and fault.mended_at is not None:  # it is settling a second time
            return replace(reading, value=None, detail=f"{path} has just gone missing again", remedies=())
        return reading

    def _refresh_source(self) -> None:
        if self._source is not self._site:
            try:
                self._source.refresh()
            except OSError:
                self._source.clear()  # the root is still judged; the detail says that nothing can be edited

    def _look(self, paths: list[str], now: float) -> None:
        for folder in {self._site.folder, self._source.folder}:
            self._watch(folder, *self._git.files(folder))
        survey, linking = Survey(self._site, self._source, self._git), self._site.linking(set(paths))
        for path in paths:
            fault = self.tracked[path]
            try:
                reading = self._judge(path, fault, linking.get(path, []), survey, now)
            except OSError as error:
                reading = Reading(self._name, None, now, math.inf, path, detail=str(error))
            if reading.value is False and fault.reported and fault.mended_at is None:
                fault.mended_at = now
            self._readings[path] = reading

    def _judge(self, path: str, fault: Fault, linking: list[str], survey: Survey, now: float) -> Reading:
        reading = Reading(self._name, True, now, math.inf, path)
        self._watch_path(path)
        for file in [*fault.witnesses, *linking[:MOST_WITNESSES]]:
            # The index's own stamp, so that a change since it was refreshed is seen at the next tick.
            place = self._site.folder / file[1:]
            self._stamps.setdefault(place, self._site.files.get(file, Entry()).stamp or _stamp(place))
        if pages.exists(self._site.folder, path):
            fault.missing_since = fault.unlinked_at = None
            return replace(reading, value=False, detail=f"{path} exists again")
        if fault.missing_since is None:
            fault.missing_since = now
        self._note_absences(fault, linking, now)
        if linking:
            fault.unlinked_at = None
            self._witness(path, fault, linking)
            evidence = survey.evidence(path, linking)
            self._watch(*evidence.rests_on)
            return replace(reading, detail=evidence.detail, remedies=evidence.remedies)
        if fault.reported and (swap := self._dead_replacement(fault)):
            return replace(reading, detail=f"The link to {path} was replaced by another dead link: {swap}")
        if fault.absent_since and fault.mended_at is None:
            detail = f"{min(fault.absent_since)[1:]} linked to {path}, and is away, as during a rebuild"
            return replace(reading, value=None, detail=detail)
        if fault.unlinked_at is None:
            fault.unlinked_at = now
        return replace(reading, value=False, detail=f"no file links to {path} any more")

    def _note_absences(self, fault: Fault, linking: list[str], now: float) -> None:
        """A witness is given up once it has stayed away, or if a new one shows that it has moved."""
        is_replaced = len(fault.witnesses) < MOST_WITNESSES and not fault.witnesses.keys() >= set(linking)
        absent = (file for file in fault.witnesses if self._site.files.get(file, Entry()).is_blank)
        fault.absent_since = {file: fault.absent_since.get(file, now) for file in absent}
        for file, since in list(fault.absent_since.items()):
            if is_replaced or now - since >= self._patience:
                del fault.witnesses[file], fault.absent_since[file]

    def _witness(self, path: str, fault: Fault, linking: list[str]) -> None:
        """Keeps each file's links up to date until someone starts to take this one out."""
        ours = _checksum(path)
        for file in linking:
            if file in fault.witnesses or len(fault.witnesses) < MOST_WITNESSES:
                links = [_checksum(target) for _, target in self._site.read(file).links()]
                if links.count(ours) >= fault.witnesses.get(file, []).count(ours):
                    fault.witnesses[file] = links

    def _dead_replacement(self, fault: Fault) -> str:
        for file, checksums in fault.witnesses.items():
            try:
                document = self._site.read(file)
            except (FileNotFoundError, NotADirectoryError):
                continue
            before = Counter(checksums)
            for link, target in document.links():
                before[_checksum(target)] -= 1
                if before[_checksum(target)] < 0 and not pages.exists(self._site.folder, target):
                    self._watch_path(target)
                    return f"{file[1:]} has {markup.as_written(document.text, link)}, and {target} is missing"
        return ""

    def _watch_path(self, path: str) -> None:
        """A file that comes or goes changes its folder."""
        place = self._site.folder / path[1:]
        self._watch(place, *([place.parent] if path != "/" else []))

    def _watch(self, *files: Path) -> None:
        for file in files:
            if file not in self._stamps:
                self._stamps[file] = _stamp(file)


def _stamp(file: Path) -> int:
    try:
        return stamp_of(file.stat())
    except OSError:
        return 0


def _checksum(path: str) -> int:
    return zlib.crc32(path.encode())
