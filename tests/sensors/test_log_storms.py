"""What is learned in a storm to save time changes no count."""

import random
import uuid
from collections import Counter

import pytest

from sensors.base import Watch
from sensors.logs.scan import Scanner


def program(dice):
    said = (
        f"ERROR query {dice.randrange(999)} timed out",
        f"ERROR query {dice.randrange(999)} timed out again",
        f"ERROR upstream gave status {dice.choice([500, 502])} in {dice.randrange(999)} ms",
        f"ERROR request {uuid.UUID(int=dice.getrandbits(128))} was lost",
        f"ERROR I/O error on {dice.choice(['sda1', 'sdb1'])}",
        f"INFO job {dice.randrange(498, 503)} is done",
    )
    return f"10:00:{dice.randrange(60):02} {dice.choice(said)}"


def access(dice):
    path = dice.choice(["/", "/api/x", "/api/y?q=1", "/docs/a.html", "/a1", "/b.c"])
    request = dice.choices([f"GET {path} HTTP/1.1", f"POST {path} HTTP/2", "-"], [90, 8, 2])[0]
    agent = dice.choices(["curl", "ERROR timed out"], [999, 1])[0]
    status = dice.choice([200, 502, 502, 504])
    return (
        f'10.0.0.{dice.randrange(99)} - - [01/Jan/2027:10:00:00 +0000] "{request}" {status} 7 "-" "{agent}"'
    )


@pytest.mark.parametrize("line", [program, access])
@pytest.mark.parametrize(
    "watches",
    [
        [Watch("r", ("ERROR",))],
        [Watch("r", ("ERROR", "timed out"), ignore=("again",)), Watch("s", ("job 500", '" 50[0-9] '))],
        [Watch("r", (r"\bERROR\b", "HTTP/"))],
        [Watch("r", ("(?i)error", '" 50[0-9] '))],
        [Watch("r", fields=(("status", "5.."),)), Watch("s", ("0",), fields=(("path", "/api/x"),))],
    ],
)
def test_a_mixed_storm_counts_as_its_lines_do_one_by_one(line, watches, monkeypatch):
    monkeypatch.setattr("sensors.logs.patterns.ACCELERATE_FROM", 10_000)
    dice = random.Random(1)
    storm, single = (Scanner(watches, lambda: 0) for _ in range(2))
    counts = Counter(), Counter()
    for new in "", "ERROR disk full", "ERROR upstream gave status 507 in 3 ms", "ERROR I/O error on sdc1":
        lines = [line(dice) for _ in range(600)]
        lines.insert(300, f"10:00:00 {new}")
        storm.feed("log", "".join(f"{each}\n" for each in lines).encode())
        for each in lines:
            single.feed("log", f"{each}\n".encode())
            counts[1].update({(f.rule, f.pattern, f.template): f.count for f in single.take().findings()})
        counts[0].update({(f.rule, f.pattern, f.template): f.count for f in storm.take().findings()})
    assert counts[0] == counts[1]


def test_the_first_line_of_a_storm_is_reported_first():
    scanner = Scanner([Watch("r", ("ERROR",))], lambda: 0)
    for _ in range(2):  # the second time, the storm's kind is known
        scanner.feed("log", b"ERROR disk full\n" + b"ERROR job 7 failed\n" * 100 + b"ERROR giving up\n")
        assert [finding.count for finding in scanner.take().findings()] == [1, 100, 1]
