"""One open log file and the place reached in it."""

import errno
import gzip
import io
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from sensors.formats import uncoloured

BLOCK = 256 * 1024  # bytes per read
MAX_LINE = 32 * 1024  # longer lines are cut; above Docker's 16 KiB records with their escapes
READ_ERRORS = (OSError, EOFError, zlib.error)

_MARK = 512  # bytes at the start, and before the offset, that identify the content
_COMPRESSED = re.compile(rb"\x1f\x8b|BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|PK\x03\x04")

Hold = Callable[[str, bytes], int]  # given a path and a block: how many last lines to leave for later


class Place(Struct):
    """What the cursor keeps of one file."""

    path: str  # the name it was found under; a rotation keeps it
    inode: int
    offset: int = 0
    mark: int = 0
    skipping: bool = False  # inside a line that is not to be reported


class LogFile:
    def __init__(self, path: Path, *, unzip: bool = False) -> None:
        self._raw = io.FileIO(path)
        self._file = gzip.GzipFile(fileobj=self._raw) if unzip else self._raw
        stat = self.stat()
        self.identity = (stat.st_dev, stat.st_ino)
        self.place = Place(str(path), stat.st_ino)
        self.seen: tuple[int, int] | None = None  # size and mtime when all was read
        self.rotated_at: float | None = None  # since it lost its name, or last grew after that
        self.more = False
        self.old = 0  # the end of a backlog, which no block straddles; 0 once it is read

    def stat(self) -> os.stat_result:
        return os.fstat(self._raw.fileno())

    def head(self) -> bytes:
        return self._bytes(0, _MARK)

    def is_compressed(self) -> bool:
        return bool(_COMPRESSED.match(self.head()))

    def holds(self, place: Place) -> bool:
        """Whether the bytes before the place are the ones that were read."""
        return self._mark(place.offset) == place.mark

    def skip_to(self, offset: int) -> None:
        """Reading goes on at the start of the line that holds `offset`."""
        start = max(0, offset - MAX_LINE)
        newline = self._bytes(start, offset - start).rfind(b"\n")
        self.place.skipping = newline < 0 < start
        self._move(offset if self.place.skipping else start + newline + 1)

    def read(self, counters: Counter[str], hold: Hold | None, *, last: bool = False) -> bytes:
        """Whole lines of valid UTF-8, each ended by LF. With `last`, an unended line counts as whole."""
        place = self.place
        stat = self.stat()
        size = min(BLOCK, self.old - place.offset) if self.old > place.offset else BLOCK
        raw = self._bytes(place.offset, size)
        self.more = len(raw) == size
        if len(raw) < BLOCK or place.offset + size >= self.old:
            self.old = 0
        self.seen = None if self.more else (stat.st_size, stat.st_mtime_ns)
        if raw.startswith(b"\0"):
            self._move(max(place.offset + len(raw) - len(raw.lstrip(b"\0")), self._end_of_hole()))
            self.more, self.seen = True, None
            return b""
        start = raw.find(b"\n") + 1 if place.skipping else 0
        if place.skipping and not start:
            self._move(place.offset + len(raw))
            return b""
        end = raw.rfind(b"\n") + 1
        unended = end == start and (len(raw) - end > MAX_LINE or (last and len(raw) > end))
        block, cut = clean(raw[start:] + b"\n" if unended else raw[start:end])
        if unended:
            end = len(raw)
        elif block and hold and (held := hold(place.path, block)):
            end = _without_last_lines(raw, end, held)
            block, cut = clean(raw[start:end])
            self.more, self.seen = self.more and bool(block), None
        place.skipping = unended
        self._move(place.offset + end)
        counters.update(lines=count_lines(block), cut=cut)
        return block

    def close(self) -> None:
        self._raw.close()

    def _move(self, offset: int) -> None:
        self.place.offset, self.place.mark = offset, self._mark(offset)

    def _mark(self, offset: int) -> int:
        size = min(offset, _MARK)
        return zlib.crc32(self._bytes(0, size) + self._bytes(offset - size, size))

    def _bytes(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def _end_of_hole(self) -> int:
        """A writer that does not append leaves a hole as long as the log was before it was truncated."""
        if self._file is not self._raw:
            return 0
        try:
            return os.lseek(self._raw.fileno(), self.place.offset, os.SEEK_DATA)
        except OSError as error:
            return self.stat().st_size if error.errno == errno.ENXIO else 0


def count_lines(block: bytes) -> int:
    return len(block) - len(block.replace(b"\n", b""))  # replace uses memchr, which count does not


def clean(block: bytes) -> tuple[bytes, int]:
    """The same lines without NULs, colours, CRs, BOMs and invalid bytes, and how many had to be cut."""
    if b"\0" in block:
        block = block.replace(b"\0", b"")
    block = uncoloured(block)
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n")
    cut = 0
    if _has_long_line(block):
        lines = block.split(b"\n")
        cut = sum(len(line) > MAX_LINE for line in lines)
        block = b"\n".join(line[:MAX_LINE] for line in lines)
    if not block.isascii():
        block = block.decode("utf-8-sig", errors="replace").encode()
    return block, cut


def _has_long_line(block: bytes) -> bool:
    start = 0
    while len(block) - start > MAX_LINE:
        start = block.rfind(b"\n", start, start + MAX_LINE + 1) + 1
        if not start:
            return True
    return False


def _without_last_lines(raw: bytes, end: int, count: int) -> int:
    for _ in range(count):
        end = raw.rfind(b"\n", 0, end - 1) + 1
    return end
