"""The daemon's own log: each journal event as a line on standard error."""

import logging
import sys
from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any

import structlog

from guardian.redact import Redactor
from guardian.terminal_text import plain
from guardian.views import TROUBLE_KINDS

_QUIET = {"observed"}


def _as_text(_logger: Any, _level: str, entry: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    """Events are masked already; a traceback is not."""
    if "exception" in entry:
        entry["exception"] = Redactor().text(entry["exception"])
    entry["event"] = plain(" ".join(entry["event"].split()))[:500]
    return entry


def configure() -> None:
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="%Y-%m-%d %H:%M:%S", utc=False),
            structlog.processors.format_exc_info,
            _as_text,
            structlog.dev.ConsoleRenderer(
                colors=sys.stderr.isatty(), pad_event_to=0, exception_formatter=structlog.dev.plain_traceback
            ),
        ],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )


_log = structlog.get_logger()


def echo(event: dict[str, Any]) -> None:
    if event["kind"] not in _QUIET:
        say = _log.warning if event["kind"] in TROUBLE_KINDS else _log.info
        calls = "".join(f" -> {call['name']}" for call in event.get("tool_calls", ()))
        with suppress(OSError):  # a closed terminal or a full disk is no reason to stop
            say(
                f"{event['kind']}: {event.get('text', '')}{calls}",
                **{key: event[key] for key in ("rule", "incident") if key in event},
            )
