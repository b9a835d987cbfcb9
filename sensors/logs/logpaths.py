"""Which files a log sensor's `path` names, and how their names are stored and shown."""

import fnmatch
import glob
import os
import re
import stat
from functools import lru_cache, partial
from pathlib import Path
from urllib.parse import unquote_to_bytes

_MOST_REMEMBERED = 2048
_ARCHIVES = {".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip"}
_DATE = re.compile(r"(?<![0-9A-Za-z])20\d\d([-_./]?)[01]\d\1[0-3]\d(?:[-_T]\d\d(?:[-_:]?\d\d){0,2})?(?!\d)")
_UNPRINTABLE = re.compile(r"[\0-\x1f\x7f]")
_path = lru_cache(_MOST_REMEMBERED)(Path)


Listing = list[dict[str, os.stat_result | OSError]]  # for each pattern, all that has such a name


class LogPaths:
    def __init__(self, patterns: list[Path], own: tuple[Path, ...]) -> None:
        self.patterns = patterns
        self._texts = [(str(pattern), glob.has_magic(str(pattern))) for pattern in patterns]
        self._is_own = lru_cache(_MOST_REMEMBERED)(partial(_lies_in, own))

    def listing(self) -> Listing:
        """Safe from any thread. It runs at each tick, and so does without the slow `Path`."""
        return [
            {name: _stat(name) for name in _expanded(text)} if is_glob else {text: _stat(text)}
            for text, is_glob in self._texts
        ]

    def looks_like(self, seen: object) -> bool:
        return picture(self.listing()) == seen

    def matches(self, listing: Listing) -> tuple[dict[Path, os.stat_result], list[str]]:
        """The logs that exist, and what is wrong with each pattern that names none."""
        found, problems = {}, []
        for pattern, named in zip(self.patterns, listing, strict=True):
            fault, matched = f"no log file matches {pattern}: check `path`", False
            for name, info in sorted(named.items()):
                path = _path(name)
                if isinstance(info, OSError):
                    fault = remedy(path, info)
                elif self._is_own(path):
                    fault = f"{path} is Guardian's own log, which it never reads"
                elif stat.S_ISREG(info.st_mode) and path.suffix not in _ARCHIVES:
                    found[path], matched = info, True
                else:
                    fault = f"{path} is not a plain text file: name a log, or a glob such as *.log"
            if not matched:
                problems.append(shown(fault))
        return found, problems

    def cover(self, path: Path) -> bool:
        """Whether a file of this name would be followed."""
        return any(
            pattern == path or fnmatch.fnmatchcase(str(path), _glob(pattern).replace("**/", "*"))
            for pattern in self.patterns
        )


def picture(listing: Listing) -> object:
    """It differs once a file has come, gone or been written to."""
    return [
        name
        if isinstance(info, OSError)
        else (name, info.st_dev, info.st_ino, info.st_size, info.st_mtime_ns)
        for named in listing
        for name, info in named.items()
    ]


def _expanded(pattern: str) -> list[str]:
    if os.path.lexists(pattern):
        return [pattern]
    return glob.glob(_glob(Path(pattern)), recursive=True)  # noqa: PTH207


def _stat(name: str) -> os.stat_result | OSError:
    try:
        return os.stat(name)  # noqa: PTH116
    except OSError as error:
        return error


def _lies_in(places: tuple[Path, ...], path: Path) -> bool:
    real = path.resolve()
    return any(real.is_relative_to(place.resolve()) for place in places)


def _glob(pattern: Path) -> str:
    """A folder that exists stands for itself, also if it is named "[old]"."""
    for folder in pattern.parents:
        if not glob.has_magic(str(folder)):
            break
        if os.path.lexists(folder):
            return f"{glob.escape(str(folder))}/{pattern.relative_to(folder)}"
    return str(pattern)


def shown(text: str) -> str:
    """One line of valid UTF-8, whatever bytes the names in it hold."""
    valid = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return _UNPRINTABLE.sub(lambda match: f"\\x{ord(match[0]):02x}", valid)


def source(path: str) -> str:
    """The name for what a log says. A program that starts a new file each day stays one source."""
    return _DATE.sub("*", shown(path))


def stored(path: str) -> str:
    """A name that is not UTF-8 cannot go into JSON, so it is stored as a URI."""
    return path if shown(path) == path else Path(path).absolute().as_uri()


def restored(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text.removeprefix("file://"))) if text.startswith("file://") else text


def remedy(path: Path, error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return shown(f"{path} does not exist: check `path`; it is read as soon as it appears")
    if isinstance(error, PermissionError):
        return shown(f"{path} may not be read: add Guardian's user to the file's group (often adm)")
    return shown(f"cannot read {path}: {error}")
