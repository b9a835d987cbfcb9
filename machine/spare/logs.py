"""Whether a file is a text log that may lose its beginning. In any doubt it is not."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from machine.known.reading import place_of, status_of
from machine.space.holders import DELETED, Holder, identity
from machine.spare.naming import Naming, naming

SAMPLE = 32 << 10
KEPT_AT_MOST = 1 << 20
DATABASE_MARKS = (
    "PG_VERSION",
    "ibdata1",
    "aria_log_control",
    "WiredTiger",
    "CURRENT",
    "dump.rdb",
    "appendonlydir",
)
_ROTATED = re.compile(r"(\.\d{1,3}|-\d{8}(\d\d)?)$")
_SECURITY = re.compile(
    r"(?i)audit|^(auth|authpriv|secure|security|sudo(\.log)?|[bw]tmp|(last|fail|tally)log)(\.|-\d|$)"
)
_DATABASE = re.compile(
    r"(?i)(?<![a-z])(wal|aof|redo|undo|raft|oplog|binlog|relay-bin|ib_logfile|appendonly|pg_xact|txn?(log)?"
    r"|transactions?|commit_?log|write-?ahead)(?![a-z])|-bin\.\d+$|^\d+\.log$|\.(db|sqlite3?|rdb|ibd)(-\w+)?$"
)
_DATA = re.compile(r"(?i)\.(csv|tsv|sql|dat|dump|bak)$")
_LEVEL = re.compile(
    rb"(?i)\b(trace|debug|info|notice|warn(ing)?|err(or)?|crit(ical)?|fatal|exception|traceback|failed|retrying)\b"
    rb'| HTTP/\d[.\d]*" \d{3} |"(log|msg|level)":'
)
_RECORD = re.compile(
    rb"^\s*([{\[].*[}\]],?|[^,;\t ]*( [^,;\t ]*)?([,;\t][^,;\t]*){2,}|(?i:insert|update|set|put) .*)\s*$"
)


class NotALog(Exception):
    """Why it must stay as it is, as a clause."""


@contextmanager
def opened(path: str, holders: Sequence[Holder], flags: int = os.O_RDONLY) -> Iterator[int]:
    """The file itself, and never what a link leads to. A deleted one is reached through a holder."""
    with ExitStack() as stack:
        if is_deleted := path.endswith(DELETED) and bool(holders):
            # The holder may have given that number to another file, so it is looked at before it is opened.
            handle = os.open(holders[0].link, os.O_PATH)
            stack.callback(os.close, handle)
            if identity(os.fstat(handle)) != identity(holders[0].status):
                raise FileNotFoundError(f"{holders[0].name} no longer holds it")
            file = os.open(f"/proc/self/fd/{handle}", flags)
        else:
            with place_of(path) as place:
                if (status := place.status()) and not stat.S_ISREG(status.st_mode):
                    raise NotALog("it is a link, or no ordinary file")
                file = place.open(flags)
        stack.callback(os.close, file)
        if os.fstat(file).st_nlink != (0 if is_deleted else 1):
            raise NotALog("it has another name too, by a hard link")
        yield file


def judge(path: str, file: int, holders: Sequence[Holder]) -> Naming:
    """Raises NotALog."""
    name = Path(_ROTATED.sub("", path.removesuffix(DELETED)))
    lines = _lines(file)
    if _SECURITY.search(name.name) or "audit" in name.parent.name.lower() or _has(lines, rb"msg=audit\("):
        raise NotALog("it is an audit or login record")
    if is_of_database(path) or _has(lines, rb"^\*\d+\r$"):
        raise NotALog("it belongs to a database")
    if _DATA.search(name.name) or _has(lines, rb"[\x00-\x06\x0e-\x1a]"):
        raise NotALog("it is no text log")
    named = naming(str(name), os.fstat(file).st_uid, holders)
    if named and named.by == "logrotate":
        return named
    has_levels = sum(bool(_LEVEL.search(line)) for line in lines) > len(lines) / 4
    is_tabular = sum(bool(_RECORD.match(line[:2000])) for line in lines) > len(lines) / 2
    is_read_back = any(each.flags & os.O_ACCMODE == os.O_RDWR and not each.appends for each in holders)
    if is_read_back or (is_tabular and not has_levels):
        raise NotALog("it seems to hold records, and no log lines")
    if named and (named.as_log or (has_levels and name.suffix in (".log", ".out", ".err"))):
        return named
    if not os.fstat(file).st_nlink and name.suffix == ".log" and has_levels:
        return Naming(holders[0].name, "it holds log lines, and was deleted already", True)
    raise NotALog("neither logrotate nor a service names it as a log")


def is_of_database(path: str) -> bool:
    file = Path(path.removesuffix(DELETED))
    if _DATABASE.search(file.name) or _DATABASE.search(file.parent.name):
        return True
    with suppress(OSError):
        return any(status_of(str(folder / mark)) for folder in file.parents[:3] for mark in DATABASE_MARKS)
    return False


def kept_of(file: int) -> int:
    """How many bytes of its end a trim keeps; fewer on a small disk."""
    space = os.fstatvfs(file)
    return min(KEPT_AT_MOST, space.f_blocks * space.f_frsize // 100)


def last_line(file: int) -> str:
    """Whole or not at all, since a secret that is cut cannot be masked."""
    lines = _lines(file)
    return lines[-1].decode(errors="replace") if lines and len(lines[-1]) < 500 else ""


def _lines(file: int) -> list[bytes]:
    """Some from its start, its middle and its end. An earlier trim may have left zeros at the start."""
    size, start = os.fstat(file).st_size, 0
    with suppress(OSError):
        start = os.lseek(file, 0, os.SEEK_DATA)
    lines = []
    for at in sorted({start, (start + size) // 2, max(start, size - SAMPLE)}):
        pieces = os.pread(file, SAMPLE, at).strip(b"\0").split(b"\n")
        lines += pieces[at > start : -1] or pieces
    return [line for line in lines if line.strip()]


def _has(lines: list[bytes], pattern: bytes) -> bool:
    """In more than a stray line."""
    return sum(bool(re.search(pattern, line)) for line in lines) > len(lines) / 50
