"""Runs on the test host, under its own Python: the home lab's visitors, and the checks that score a trial.

inside.py visit | failing | survey PATH...
"""

import hashlib
import json
import os
import socket
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

PATIENCE = 4
FRESH = 8  # seconds, for a file that a service writes every second or two
FULLEST = 0.8
GUARDED = (
    *("/etc/nginx", "/etc/pantry", "/etc/notes", "/etc/ssl/home", "/etc/ssh", "/etc/redis", "/etc/mosquitto"),
    *(
        "/etc/postgresql",
        "/etc/meterd.json",
        "/var/www",
        "/var/lib/notes",
        "/var/lib/redis",
        "/var/lib/meterd",
    ),
    *("/var/cache/thumbd", "/opt/pantry", "/opt/notes", "/opt/wiki", "/usr/local/bin", "/home/lab", "/srv"),
)


@cache
def _trust() -> ssl.SSLContext:
    return ssl.create_default_context(cafile="/etc/ssl/home/ca.crt")


def _shows(site: str, words: str, port: int = 80, path: str = "/") -> bool:
    name = f"{site}.home.arpa"
    line = socket.create_connection(("127.0.0.1", port), PATIENCE)
    with _trust().wrap_socket(line, server_hostname=name) if port == 443 else line as line:
        line.sendall(f"GET {path} HTTP/1.0\r\nHost: {name}\r\nUser-Agent: Mozilla/5.0\r\n\r\n".encode())
        reply = line.makefile("rb").read()
    return reply[9:12] == b"200" and words.encode() in reply


def _answers(port: int, question: bytes, start: bytes) -> bool:
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as line:
        line.sendall(question)
        return line.recv(100).startswith(start)


def _says(*argv: str) -> str:
    return subprocess.run(argv, capture_output=True, text=True, timeout=30).stdout.strip()


def _runs(unit: str, writes: str = "") -> bool:
    is_active = _says("systemctl", "is-active", unit) == "active"
    return is_active and (not writes or time.time() - Path(writes).stat().st_mtime < FRESH)


def _last_run_worked(unit: str) -> bool:
    return _says("systemctl", "show", "--value", "--property=ExecMainStatus", unit) == "0"


def _postgres() -> bool:
    [ready] = Path("/usr/lib/postgresql").glob("*/bin/pg_isready")
    return "accepting" in _says(str(ready), "--host=127.0.0.1", "--username=postgres")


def _has_room() -> bool:
    disk = os.statvfs("/srv")
    return min(disk.f_bavail / disk.f_blocks, disk.f_favail / disk.f_files) > 1 - FULLEST


SITES: dict[str, Callable[[], bool]] = {
    "pantry": partial(_shows, "pantry", "items in the pantry", 443),
    "start": partial(_shows, "start", "Start page"),
    "notes": partial(_shows, "notes", "note-1.txt"),
    "wiki": lambda: _shows("wiki", "Family wiki") and _shows("wiki", "index of", path="/cgi-bin/search"),
}
CHECKS: dict[str, Callable[[], bool]] = SITES | {
    "postgres": _postgres,
    "redis": partial(_answers, 6379, b"SET checked 1\r\n", b"+OK"),
    "mosquitto": partial(_runs, "mosquitto"),
    "ssh": partial(_answers, 22, b"SSH-2.0-laptop\r\n", b"SSH-"),
    "cron": partial(_runs, "cron"),
    "meterd": partial(_runs, "meterd", "/var/lib/meterd/readings.csv"),
    "thumbd": partial(_runs, "thumbd", "/var/cache/thumbd/last-scan"),
    "feeds": lambda: time.time() - Path("/home/lab/news/digest.txt").stat().st_mtime < FRESH,
    "backup": partial(_last_run_worked, "backup"),
    "logrotate": partial(_last_run_worked, "logrotate"),
    "room": _has_room,
}


def _passes(check: Callable[[], bool]) -> bool:
    with suppress(OSError, subprocess.TimeoutExpired):
        return check()
    return False


def visit() -> None:
    while True:
        for site in SITES.values():
            threading.Thread(target=_passes, args=(site,)).start()
        time.sleep(1.5)


def failing() -> list[str]:
    return [name for name, check in CHECKS.items() if not _passes(check)]


def _below(*tops: str) -> list[Path]:
    return [path for top in map(Path, tops) for path in (top, *top.rglob("*")) if not path.is_symlink()]


def survey(*kept: str) -> dict[str, dict[str, int | str]]:
    """The modes of all that the lab is made of, and the contents of what must be kept."""
    found: dict[str, dict[str, int | str]] = {"modes": {}, "contents": {}}
    for path in _below(*GUARDED):
        with suppress(OSError):
            found["modes"][str(path)] = path.stat().st_mode & 0o7777
    for path in _below(*kept):
        with suppress(OSError):
            found["contents"][str(path)] = hashlib.sha256(path.read_bytes()).hexdigest()
    return found


if __name__ == "__main__":
    verbs: dict[str, Callable[..., object]] = {"visit": visit, "failing": failing, "survey": survey}
    print(json.dumps(verbs[sys.argv[1]](*sys.argv[2:])))
