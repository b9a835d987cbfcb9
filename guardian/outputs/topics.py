"""What a Guardian says about itself on the broker, and where."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from guardian.config.tables import Config

ROOT = "guardian"
ONLINE, OFFLINE = "online", "offline"
REFRESH = 300  # seconds after which an unchanged status is published again

Count = Annotated[int, Meta(ge=0, le=10**9)]


class BriefStatus(Struct, frozen=True, kw_only=True):
    """Counts and names only: no reading or log line, so no secret or position either."""

    name: str
    health: Literal["ok", "trouble", "needs you", "stopped"]
    incidents: Count = 0
    pending: Count = 0
    spent_today_usd: Annotated[float, Meta(ge=0, le=10**9)] = 0
    rules: tuple[str, ...] = ()  # that have an open incident
    unknown: tuple[str, ...] = ()  # sensors and devices
    problems: tuple[str, ...] = ()  # "storage", "broker", "notify"
    paused: bool = False
    dry_run: bool = False
    updated: Annotated[int, Meta(ge=0, le=10**11)] = 0  # Unix time

    def remarks(self) -> list[str]:
        return [
            *(f"{part} fails" for part in self.problems),
            *self.rules,
            *(f"{sensor} unknown" for sensor in self.unknown),
            *["paused"] * self.paused,
            *["dry run"] * self.dry_run,
        ]


def slug(name: str) -> str:
    """Fit for a topic level and for Home Assistant's ids. Names in other scripts stay distinct."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda found: "_" if found[0].isascii() else f"{ord(found[0]):x}", name)


def status(name: str) -> str:
    return f"{ROOT}/{slug(name)}/status"


def availability(name: str) -> str:
    return f"{ROOT}/{slug(name)}/availability"


def report(name: str) -> str:
    return f"{ROOT}/{slug(name)}/report"


def inbox(name: str) -> str:
    return f"{ROOT}/{slug(name)}/inbox"


def will(config: Config) -> tuple[str, str] | None:
    """The topic and payload that the broker publishes when Guardian is gone."""
    mqtt = config.file.mqtt
    return (availability(config.name), OFFLINE) if mqtt and mqtt.status else None
