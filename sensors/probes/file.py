"""The age and size of a file, or of the newest that a glob matches."""

import glob
import os
import stat
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import ClassVar

from plumbing.words import span
from sensors.logs.logpaths import shown
from sensors.probes.base import NetworkProbe, ProbeSettings, Results

MOST_MATCHES = 20_000


class FileSettings(ProbeSettings, kw_only=True, frozen=True):
    path: Path  # or a glob


class FileSensor(NetworkProbe):
    """Backups often lie on a share, which may hang."""

    Settings = FileSettings
    settings: FileSettings
    endings: ClassVar = {"": "", ".age": "h", ".size": "B", ".count": ""}

    def check(self) -> Results:
        pattern = shown(str(self.settings.path))
        try:
            found, _ = self.timed(lambda: _matches(self.settings.path))
        except (OSError, ValueError) as error:
            return {"": (None, f"{pattern}: {getattr(error, 'strerror', '') or error}")}
        if not found:
            return {"": (False, f"nothing matches {pattern}"), ".count": (0.0, "")}
        path, newest = max(found.items(), key=lambda each: each[1].st_mtime)
        age = max(0.0, time.time() - newest.st_mtime)
        said = f"{shown(str(path))} was written {span(age)} ago"
        is_folder = stat.S_ISDIR(newest.st_mode)
        return {
            "": (True, said),
            ".age": (round(age / 3600, 4), said),
            ".size": (None, f"{shown(str(path))} is a folder")
            if is_folder
            else (float(newest.st_size), said),
            ".count": (float(len(found)), ""),
        }


def _matches(pattern: Path) -> dict[Path, os.stat_result]:
    """What exists stands for itself, also if it is named "[old]". Hidden files match only a leading dot."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return {pattern: pattern.stat()}
    folder = next(each for each in pattern.parents if each.is_dir())
    os.scandir(folder).close()  # glob would take a folder that it may not read for an empty one
    names = glob.iglob(str(pattern.relative_to(folder)), root_dir=folder, recursive=True)  # noqa: PTH207
    found = {}
    for name in islice(names, MOST_MATCHES + 1):
        with suppress(FileNotFoundError):
            found[folder / name] = (folder / name).stat()
    if len(found) > MOST_MATCHES:
        raise ValueError(f"it matches more than {MOST_MATCHES:,} files; narrow it")
    return found
