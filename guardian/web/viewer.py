"""The visitor's calendar, so that a day in a chart is a day of theirs."""

from datetime import datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from flask import request

ZONE_COOKIE = "guardian-zone"  # the page's script sets it


def zone(otherwise: tzinfo | None) -> tzinfo | None:
    try:
        return ZoneInfo(request.cookies.get(ZONE_COOKIE, ""))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return otherwise


def midnights(now: float, days: int, zone: tzinfo | None) -> list[float]:
    """The start of each of the last days, today's last."""
    today = datetime.fromtimestamp(now, zone).date()
    return [datetime.combine(today - timedelta(ago), time(), zone).timestamp() for ago in range(days)][::-1]
