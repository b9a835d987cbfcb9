"""Seeded log lines, and the patterns that look for the bad ones among them."""

import random
import uuid
from collections.abc import Callable
from itertools import product
from pathlib import Path

Line = Callable[[random.Random], str]

# In the syntax that POSIX (monit) and RE2 share. Only the first ever matches.
_PATTERNS = [
    "HTTP/1.1. 50[0-9] ",
    "[Oo]ut of memory",
    "segfault at [0-9a-f]+",
    "upstream timed out",
    "[Cc]onnection (refused|reset)",
    "No space left on device",
    "Too many open files",
    "permission denied",
    "SSL_do_handshake.. failed",
    "worker process [0-9]+ exited",
    "I/O error, dev sd[a-z]",
    "(FATAL|PANIC|CRITICAL)",
    "deadlock detected",
    "wp-(login|admin)",
    "etc/(passwd|shadow)",
    "UNION.+SELECT",
    "certificate (has )?expired",
    "limiting requests, excess: [0-9]+",
    "temperature above threshold",
    "Failed password for [a-z]+",
]
_PARTS = "disk raid queue cache backup tunnel sensor replica mount lease pool index volume socket job".split()  # noqa: SIM905
_FAULTS = "failed stalled lost corrupt offline degraded full stuck expired missing denied aborted".split()  # noqa: SIM905
_SECTIONS = "docs", "blog", "static", "api", "img"
_AGENTS = (
    "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) Safari/604.1",
    "curl/8.5.0",
)


def patterns(count: int) -> list[str]:
    return [*_PATTERNS, *(f"{part} [0-9]+ {fault}" for part, fault in product(_PARTS, _FAULTS))][:count]


def _time(dice: random.Random) -> str:
    return f"10:{dice.randrange(60):02}:{dice.randrange(60):02}"


def request(dice: random.Random, status: int = 200, path: str = "") -> str:
    path = path or f"/{dice.choice(_SECTIONS)}/page-{dice.randrange(5000)}.html"
    return (
        f"192.0.2.{dice.randrange(256)} - - [01/Jan/2027:{_time(dice)} +0000] "
        f'"GET {path} HTTP/1.1" {status} {dice.randrange(90000)} "-" "{dice.choice(_AGENTS)}"'
    )


def failed_request(dice: random.Random) -> str:
    return request(dice, 502)


def short(level: str) -> Line:
    return lambda dice: f"{_time(dice)} {level} job {dice.randrange(10**5)} ended"


def long(status: int) -> Line:
    return lambda dice: f"{request(dice, status)} {dice.randbytes(950).hex()}"


def storm(dice: random.Random) -> str:
    peer = f"192.0.2.{dice.randrange(256)}:{dice.randrange(1024, 65536)}"
    return f"2027-01-01 {_time(dice)} ERROR worker {dice.randrange(64)}: no answer from {peer} after 3 tries"


def storm_with_ids(dice: random.Random) -> str:
    return f"{storm(dice)}, request {uuid.UUID(int=dice.getrandbits(128))}"


def storm_of_codes(dice: random.Random) -> str:
    status, took = dice.choice((500, 502, 503, 504)), dice.randrange(3000)
    return f"2027-01-01 {_time(dice)} ERROR job {dice.randrange(10**5)} gave status {status} after {took} ms"


def storm_of_kinds(dice: random.Random) -> str:
    """Eight kinds of line, as from a program that has lost its database."""
    n, peer = dice.randrange(5000), f"192.0.2.{dice.randrange(256)}:5432"
    said = (
        f"db: connection to {peer} refused",
        f"db: query {n} timed out after {dice.random() * 30:.2f} s",
        f"pool: no free connection, {n} clients are waiting",
        f"queue: job {n} failed, and is tried again in {dice.randrange(60)} s",
        f"cache: cannot store entry {n}, the transaction was aborted",
        f"api: request {n} was cancelled by its client",
        f"health: check {n % 9} of the database failed",
        f"login: cannot load the profile of account {n}",
    )
    return f"2027-01-01 {_time(dice)}.{dice.randrange(1000):03} ERROR [worker-{n % 16}] {dice.choice(said)}"


def storm_of_kinds_with_ids(dice: random.Random) -> str:
    return f"{storm_of_kinds(dice)}, request {uuid.UUID(int=dice.getrandbits(128))}"


class Sample:
    """10,000 lines, of which a share are bad. An input is so many copies of it."""

    lines = 10_000

    def __init__(self, bad: Line = failed_request, good: Line = request, share: float = 0.01) -> None:
        dice = random.Random(1)
        self.bad = round(self.lines * share)
        chosen = set(dice.sample(range(self.lines), self.bad))
        self.data = "".join(f"{(bad if n in chosen else good)(dice)}\n" for n in range(self.lines)).encode()

    def append_to(self, path: Path, copies: int) -> None:
        with path.open("ab") as file:
            for _ in range(copies):
                file.write(self.data)


def append(path: Path, *lines: str) -> None:
    with path.open("a") as file:
        file.write("".join(f"{line}\n" for line in lines))
