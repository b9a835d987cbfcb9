"""Finds where a log's content went when it was rotated."""

import contextlib
import re
from collections.abc import Container, Iterator
from pathlib import Path

from msgspec.structs import replace

from sensors.logfile import READ_ERRORS, LogFile, Place

_FIRST_DATE = 10_000  # suffixes below this are generations, which count up with age


def is_rotation(path: Path, of: Path) -> bool:
    """app.log.1, app.log-20260101 and app.log.2.gz are rotations of app.log."""
    return path.parent == of.parent and _age(path, of) is not None


def trace(place: Place, taken: Container[tuple[int, int]]) -> LogFile | None:
    """The file that now holds `place`, opened there."""
    for file in _opened(_suspects(place, _siblings(Path(place.path))), taken):
        with contextlib.suppress(*READ_ERRORS):
            if file.holds(place):
                file.place = replace(place, inode=file.place.inode)
                return file
        file.close()
    return None


def after(file: LogFile, taken: Container[tuple[int, int]]) -> list[LogFile]:
    """The rotations that are younger than this one, oldest first."""
    log = Path(file.place.path)
    siblings = _siblings(log)
    inode = file.place.inode
    if not file.stat().st_nlink and (copy := trace(file.place, taken)):  # compressed, and then deleted
        inode = copy.place.inode
        copy.close()
    with contextlib.suppress(OSError):
        for path in _with_inode(inode, siblings):
            return _later(log, path, siblings, taken)
    return []


def _siblings(log: Path) -> list[Path]:
    try:
        return sorted(
            path for path in log.parent.iterdir() if path.name.startswith(log.stem) and path.is_file()
        )
    except OSError:
        return []


def _with_inode(inode: int, paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        with contextlib.suppress(OSError):
            if path.stat().st_ino == inode:
                yield path


def _suspects(place: Place, siblings: list[Path]) -> Iterator[Path]:
    yield from (path for path in _with_inode(place.inode, siblings) if place.offset or path.suffix != ".gz")
    if place.offset:  # else there is no content to know a copy by
        log = Path(place.path)
        yield from sorted(
            siblings, key=lambda path: (path.suffix == ".gz", path != log, _age(path, log) or 0)
        )


def _later(log: Path, found: Path, siblings: list[Path], taken: Container[tuple[int, int]]) -> list[LogFile]:
    age = _age(found, log)
    if age is None:
        return []
    since = found.stat().st_mtime_ns
    ages = {_age(path, log): path for path in reversed(siblings)}  # of x.1 and x.1.gz, the plain one
    younger = [ages[other] for other in sorted((a for a in ages if a is not None and a < age), reverse=True)]
    files = list(_opened((path for path in younger if path.stat().st_mtime_ns >= since), taken))
    for file in files:
        file.place.path = str(log)
    return files


def _opened(paths: Iterator[Path], taken: Container[tuple[int, int]]) -> Iterator[LogFile]:
    for path in paths:
        try:
            file = LogFile(path, unzip=path.suffix == ".gz")
        except OSError:
            continue
        if file.identity in taken:
            file.close()
        else:
            yield file


def _age(path: Path, log: Path) -> int | None:
    match = re.fullmatch(re.escape(log.name) + r"[._-]([0-9][0-9_-]*)(?:\.gz)?", path.name)
    if not match:
        return None
    number = int(re.sub("[_-]", "", match[1]))
    return number if number < _FIRST_DATE else -number
