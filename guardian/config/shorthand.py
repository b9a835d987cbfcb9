"""Spells out what a rule may leave unsaid, so that the rest of Guardian meets only one form."""

from msgspec.structs import replace

from guardian.config.reader import Wrong
from guardian.config.tables import Rule, call_of

LATE, ON_TIME = "late", "on time"


def spelled_out(name: str, rule: Rule) -> Rule:
    """Raises Wrong."""
    calls = [rule.fix, rule.on_clear] if rule.fix or rule.actions else []
    named = [call_of(call)[0] for call in calls if call and "action" in call]
    rule = replace(rule, actions=tuple(dict.fromkeys([*rule.actions, *named])))
    return rule if rule.absent_for is None else _on_lateness(name, rule)


def _on_lateness(name: str, rule: Rule) -> Rule:
    """A line that has not come is a reading of the log, named after the rule. sense/absences.py takes it."""
    if not rule.absent_for:
        raise Wrong(f"rule.{name}.absent_for", "must be longer than 0s")
    if not (rule.match or rule.fields):
        raise Wrong(f"rule.{name}.match", "is missing; absent_for needs to know which line to expect")
    for key in (*rule.tests, *["rate"] * bool(rule.rate), *["key"] * bool(rule.key)):
        raise Wrong(f"rule.{name}.{key}", "cannot go with absent_for")
    return replace(rule, watch=f"{rule.watch}.{name}", equals=LATE)


def sensor_of(rule: Rule) -> str:
    return rule.watch.partition(".")[0]
