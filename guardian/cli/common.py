"""What the commands share: the state they read, and how they print."""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from guardian.config import locate
from guardian.outputs.text import diff_rows
from plumbing.terminal_text import plain
from state.clock import Clock
from state.queries import wall_of
from state.records import EVERYTHING
from state.store import Store

if TYPE_CHECKING:
    from guardian.config.tables import Config

_COLOURS = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


class Failed(Exception):
    """The command could not do its work: exit status 1."""


def open_store(args: argparse.Namespace) -> Store:
    path = locate.find_config(args.config)
    return Store(locate.state_dir(path, locate.read_toml(path) if path else {}), Clock())


def start_logging(secrets: Iterable[str] = ()) -> None:
    """Masks what libraries and crashes print. The commands that only read the state do without."""
    # structlog loads rich if it can, for tracebacks that Guardian does not use: 5 MiB for as long as it runs.
    sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
    from guardian.io import daemon_log

    daemon_log.configure()
    daemon_log.hide(secrets)


def load_config(args: argparse.Namespace) -> "Config":
    """The whole config. From here on, its secrets are masked in all that is logged."""
    from guardian.config.loading import load

    config = load(locate.find_config(args.config))
    start_logging(config.secrets)
    return config


def json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def count(text: str) -> int:
    if not text.isdigit() or not 0 < int(text) < 10**9:
        raise argparse.ArgumentTypeError("expected a whole number above 0")
    return int(text)


def emit(args: argparse.Namespace, view: Any, render: Callable[[Any], Iterable[str]]) -> None:
    print(json.dumps(view, indent=2) if args.json else "\n".join(render(view)))


def paint(text: Any, colour: str = "") -> str:
    """Every text that reaches the terminal goes through here, which makes control characters harmless."""
    safe = plain(str(text))
    if colour and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        return f"\x1b[{_COLOURS[colour]}m{safe}\x1b[0m"
    return safe


def indented(text: str, colour: str = "", by: int = 4) -> list[str]:
    return [" " * by + paint(line, colour) for line in text.splitlines()]


def diff_lines(diff: str, by: int = 4) -> list[str]:
    colours = {"added": "green", "removed": "red", "hunk": "cyan", "header": "bold"}
    return [" " * by + paint(line, colours.get(kind, "")) for kind, line in diff_rows(diff)]


def table(rows: Sequence[Sequence[Any]], by: int = 2) -> list[str]:
    cells = [[paint(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [(" " * by + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]


def local_time(stamp: str, form: str = "%b %d %H:%M:%S") -> str:
    return time.strftime(form, time.localtime(wall_of({"ts": stamp})))


def silence_rows(silences: Iterable[dict[str, Any]]) -> list[list[str]]:
    def lasting(silence: dict[str, Any]) -> str:
        every = silence["window"] and f"every {silence['window']}"
        until = silence["until"] and f"until {local_time(silence['until'], '%b %d %H:%M')}"
        return " ".join(filter(None, (every, until))) or "until it clears"

    names = {EVERYTHING: "everything"}
    return [[names.get(each["name"], each["name"]), lasting(each), each["reason"]] for each in silences]
