"""Finds where a log's content went when it was rotated."""

import contextlib
import os
import re
import zlib
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from sensors.logs.logfile import READ_ERRORS, LogFile, Place

_FIRST_DATE = 10_000  # suffixes below this are generations, which count up with age

_Taken = Container[tuple[int, int]]  # the identities of files that are open already


def is_rotation(path: Path, of: Path) -> bool:
    """app.log.1, app.log-20260101 and app.log.2.gz are rotations of app.log."""
    return path.parent == of.parent and _age(path, of) is not None


def trace(place: Place, encoding: str, taken: _Taken) -> LogFile | None:
    """The file that now holds `place`, opened there."""
    for file in _opened(_suspects(place, _siblings(Path(place.path))), encoding, taken):
        with contextlib.suppress(*READ_ERRORS):
            if file.holds(place):
                file.place = replace(place, inode=file.place.inode)
                return file
        file.close()
    return None


def after(file: LogFile, taken: _Taken) -> list[LogFile]:
    """The rotations that are younger than this one, oldest first."""
    log = Path(file.place.path)
    siblings = _siblings(log)
    inode = file.place.inode
    if not file.stat().st_nlink and (copy := trace(file.place, file.encoding, taken)):  # compressed
        inode = copy.place.inode
        copy.close()
    with contextlib.suppress(OSError):
        for path in _with_inode(inode, siblings):
            return _later(log, path, siblings, file.encoding, taken)
    return []


def was_rotated(file: LogFile) -> bool:
    """Whether a file that has lost its name is now a rotation of it, renamed or compressed."""
    log = Path(file.place.path)
    rotated = [path for path in _siblings(log) if is_rotation(path, log)]
    if file.stat().st_nlink:
        return any(_with_inode(file.place.inode, rotated))
    for other in _opened(_newest_first(log, rotated)[:1], file.encoding, ()):
        with contextlib.suppress(*READ_ERRORS), contextlib.closing(other):
            return other.starts_like(file, file.stat().st_size)
    return False


def unseen(file: LogFile, taken: _Taken) -> list[LogFile]:
    """The copies that were made of a log while none of it had been read, oldest first.

    No bytes can tell them, so the place notes the newest rotation at each call. They are the newer ones.
    """
    log, known = Path(file.place.path), file.place.newest_rotation
    copies, newest = [], None
    for other in _opened(_newest_first(log, _siblings(log)), file.encoding, ()):
        with contextlib.suppress(*READ_ERRORS), contextlib.ExitStack() as unwanted:
            unwanted.callback(other.close)
            note = (other.stat().st_mtime_ns, zlib.crc32(other.head()))
            if note != known and is_being_copied(file, other):
                continue
            newest = newest or note
            if known is None or note[0] < known[0] or note[1] == known[1]:
                break
            if other.identity not in taken:
                other.place.path = str(log)
                copies.append(other)
                unwanted.pop_all()
    file.place.newest_rotation = newest or (0, 0)
    return copies[::-1]


def is_being_copied(log: LogFile, copy: LogFile) -> bool:
    """Between logrotate's copy and its truncate, both files hold the same lines."""
    return log.starts_like(copy, copy.stat().st_size)


def _newest_first(log: Path, siblings: list[Path]) -> list[Path]:
    ages = {_age(path, log): path for path in reversed(siblings)}  # of x.1 and x.1.gz, the plain one
    return [ages[age] for age in sorted(age for age in ages if age is not None)]


def _siblings(log: Path) -> list[Path]:
    try:
        stem, names = log.stem, os.listdir(log.parent)  # noqa: PTH208 (a Path for each name is slow)
        return sorted(
            path for name in names if name.startswith(stem) and (path := log.parent / name).is_file()
        )
    except OSError:
        return []


def _with_inode(inode: int, paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        with contextlib.suppress(OSError):
            if path.stat().st_ino == inode:
                yield path


def _suspects(place: Place, siblings: list[Path]) -> Iterator[Path]:
    yield from (path for path in _with_inode(place.inode, siblings) if place.reach or path.suffix != ".gz")
    if place.reach:  # else there is no content to know a copy by
        log = Path(place.path)
        yield from sorted(
            siblings, key=lambda path: (path.suffix == ".gz", path != log, _age(path, log) or 0)
        )


def _later(log: Path, found: Path, siblings: list[Path], encoding: str, taken: _Taken) -> list[LogFile]:
    age = _age(found, log)
    if age is None:
        return []
    since = found.stat().st_mtime_ns
    younger = [path for path in reversed(_newest_first(log, siblings)) if (_age(path, log) or 0) < age]
    files = list(_opened((path for path in younger if path.stat().st_mtime_ns >= since), encoding, taken))
    for file in files:
        file.place.path = str(log)
    return files


def _opened(paths: Iterable[Path], encoding: str, taken: _Taken) -> Iterator[LogFile]:
    for path in paths:
        try:
            file = LogFile(path, encoding, unzip=path.suffix == ".gz")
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
