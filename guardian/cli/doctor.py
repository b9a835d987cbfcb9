"""`guardian doctor`."""

import argparse
import itertools
import json
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from guardian import locate
from guardian.cli.common import count, emit, json_option, one_line, paint
from guardian.load import load
from guardian.parts import Parts
from guardian.settings import Wrong
from guardian.setup.doctor import examine, try_notifying
from guardian.setup.try_sensors import MOST_SCANNED, would_match
from guardian.terminal_text import plain
from guardian.views import plural
from state.clock import Clock

COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}
MOST_KINDS = 20


def doctor_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--notify", action="store_true", help="also send a test notification")
    add("--wait", metavar="SECONDS", type=count, default=5, help="for MQTT messages; default: %(default)s")
    add("--rule", metavar="NAME", help="only show what this rule would have matched in its log")
    add("--log", metavar="FILE", type=Path, help="with --rule: in this file instead")
    json_option(parser)


def doctor(args: argparse.Namespace) -> int:
    if args.log and not args.rule:
        raise locate.ConfigError("--log: needs --rule NAME")
    config = load(locate.find_config(args.config))
    with closing(Parts(config, Clock())) as parts, closing(_Progress()) as progress:
        return _show_matches(args, parts, progress) if args.rule else _show_checks(args, parts, progress)


class _Progress:
    """Says on standard error what is taking its time: with a clock on a terminal, and once elsewhere."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._text, self._since = "", 0.0
        self._closed = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def __call__(self, text: str) -> None:
        with self._lock:
            if self._text and sys.stderr.isatty():
                print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._text, self._since = plain(text), time.monotonic()

    def _run(self) -> None:
        while not self._closed.wait(0.25):
            with self._lock:
                seconds = time.monotonic() - self._since
                if self._text and sys.stderr.isatty():
                    line = f"\r\x1b[K… {one_line(self._text, 70)} {seconds:.0f}s"
                    print(line, end="", file=sys.stderr, flush=True)
                elif self._text and seconds > 1:
                    print(f"… {self._text}", file=sys.stderr, flush=True)
                    self._text = ""

    def close(self) -> None:
        self("")
        self._closed.set()


def _show_checks(args: argparse.Namespace, parts: Parts, progress: _Progress) -> int:
    checks = []
    for found in itertools.chain(examine(parts, args.wait, progress), try_notifying(parts, args.notify)):
        progress("")
        checks.append(parts.redactor.value(msgspec.to_builtins(found)))
        if not args.json:
            print(*_lines(checks[-1]), sep="\n", flush=True)
        progress("sending a test notification" if args.notify else "")
    progress("")
    states = Counter(check["state"] for check in checks)
    if args.json:
        print(json.dumps({"ok": not states["fail"], "checks": checks}, indent=2))
    else:
        summary = f"{plural(states['fail'], 'failure')}, {plural(states['warn'], 'warning')}."
        print("\n" + paint(f"{summary} Nothing was changed.", "red" if states["fail"] else "green"))
    return int(bool(states["fail"]))


def _lines(check: dict[str, Any]) -> Iterator[str]:
    colour, margin = COLOURS[check["state"]], " " * 25
    state, part = paint(check["state"].ljust(4), colour), paint(check["part"].ljust(18), "bold")
    yield f"{state}  {part} {paint(one_line(check['text'], 400))}"
    if check["remedy"]:
        yield margin + paint(f"→ {check['remedy']}", colour)
    yield from (margin + paint(one_line(line), "dim") for line in check["details"])


def _show_matches(args: argparse.Namespace, parts: Parts, progress: _Progress) -> int:
    progress(f"reading up to {MOST_SCANNED >> 20} MiB")
    try:
        findings = would_match(parts, args.rule, args.log and args.log.absolute())
    except Wrong as error:
        raise locate.ConfigError(str(error)) from None
    progress("")
    matches = parts.redactor.value(msgspec.to_builtins(findings))
    view = {"rule": args.rule, "count": sum(each.count for each in findings), "matches": matches}

    def render(_: object) -> Iterator[str]:
        events, kinds = plural(view["count"], "event"), plural(len(matches), "kind")
        yield f"{args.rule} would have matched {events} of {kinds}."
        for match in matches[:MOST_KINDS]:
            yield f"{match['count']:>9,}  {paint(one_line((match['samples'] or [match['template']])[0]))}"
        if matches[MOST_KINDS:]:
            yield paint("--json lists every kind.", "dim")
        if parts.config.file.rule[args.rule].rate:
            yield paint("The rule's rate was not applied.", "dim")

    emit(args, view, render)
    return 0
