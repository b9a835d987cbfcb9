"""The JSON Lines journal: the stored events, appended in order to one file a day."""

import fcntl
import io
import itertools
import os
import re
from pathlib import Path

FORMAT = 1
_DATE = slice(len(b'{"v":1,"ts":"'), len(b'{"v":1,"ts":"2000-01-01'))
_SEQ = re.compile(rb',"seq":(\d{1,18})}\r?\n')


def line(seq: int, body: bytes) -> bytes:
    return b'%b,"seq":%d}\n' % (body[:-1], seq)


class Journal:
    def __init__(self, folder: Path, position: int) -> None:
        self._folder = folder
        self._unsynced: set[Path] = set()
        self.position = position  # every event up to this one is in the files; later ones may be

    def append(self, events: list[tuple[int, bytes]]) -> None:
        """Skips those that a crashed or parallel process has already written."""
        if not self._folder.is_dir():
            self._folder.mkdir(mode=0o700, exist_ok=True)
        for date, group in itertools.groupby(events, key=lambda event: event[1][_DATE].decode()):
            path, wanted = self._folder / f"{date}.jsonl", list(group)
            with path.open("a+b", io.DEFAULT_BUFFER_SIZE) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                if path not in self._unsynced and os.geteuid() == 0:
                    self._give_to_owner(path)
                torn_at, last = _last_whole_line(file.fileno())
                if torn_at is not None:
                    file.truncate(torn_at)
                file.write(b"".join(line(seq, body) for seq, body in wanted if seq > last))
            self._unsynced.add(path)
            self.position = wanted[-1][0]

    def _give_to_owner(self, path: Path) -> None:
        """Or `sudo guardian ask` could start a day's file that the daemon's own user cannot write."""
        owner = self._folder.parent.stat()
        for each in (self._folder, path):
            if each.lstat().st_uid != owner.st_uid:
                os.chown(each, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def last_written(self) -> int:
        """In any of the files, since the date may have stepped back."""
        return max(map(last_seq, self._folder.glob("????-??-??.jsonl")), default=0)

    def sync(self) -> int:
        for path in filter(Path.exists, self._unsynced):
            with path.open("rb") as file:
                os.fsync(file.fileno())
        self._unsynced.clear()
        return self.position


def last_seq(path: Path) -> int:
    with path.open("rb") as file:
        return _last_whole_line(file.fileno())[1]


def _last_whole_line(file: int) -> tuple[int | None, int]:
    """Where a torn line follows it, if one does, and the last `seq` before that."""
    size, span = os.fstat(file).st_size, 256
    while True:
        start = max(size - span, 0)
        tail = os.pread(file, span, start)
        if (found := _SEQ.findall(tail)) or start == 0:
            end = start + tail.rfind(b"\n") + 1
            return end if end < size else None, int(found[-1]) if found else 0
        span *= 16
