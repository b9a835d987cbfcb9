"""How much an event matters, and so who is told of it, when and how loudly."""

from datetime import datetime
from typing import cast

from guardian.config.notify import SEVERITIES, Severity
from guardian.config.tables import Config
from guardian.outputs.views import View
from plumbing.windows import window
from state.events import kind_of


def of_rule(config: Config, name: str) -> Severity:
    """What has no rule, such as a goal or a sensor that is down, counts as a warning."""
    return rule.severity if (rule := config.file.rule.get(name)) else "warning"


def of_event(config: Config, event: View) -> Severity:
    """Good news has that of its trouble, so that whoever heard of the one hears of the other."""
    if event["kind"] == "digest":
        return "info"
    if event["kind"] == "relayed":
        return cast(Severity, event["severity"])
    if event["kind"] == "worsened" and "loudness" in event:  # a graver fault has joined it
        return cast(Severity, event["loudness"])
    return "critical" if event["kind"].startswith("storage_") else of_rule(config, event.get("rule", ""))


def loudness(config: Config, events: list[View]) -> Severity:
    """Only trouble makes a sound."""
    troubles = (each.get("loudness") or of_event(config, each) for each in events if kind_of(each).is_trouble)
    return max(troubles, key=SEVERITIES.index, default="info")


def is_sent(config: Config, event: View, least: Severity) -> bool:
    """Whether a recipient that takes `least` and above gets it. Some news has no place in the digest."""
    severity = of_event(config, event)
    if (
        severity == "info"
        and config.file.notify.digest
        and event["kind"] not in ("digest", "pending", "relayed")
    ):
        return False
    return SEVERITIES.index(severity) >= SEVERITIES.index(least)


def is_quiet(config: Config, wall: float) -> bool:
    hours = config.file.notify.quiet
    return bool(hours) and window(hours).holds(datetime.fromtimestamp(wall, config.zone))
