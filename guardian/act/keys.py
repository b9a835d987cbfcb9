"""Which keys may fill an action's `{key}`. Each type of action then checks their letters."""

from actuators.base import Actuator, Arguments, Refused
from actuators.keys import KeyedActuator
from guardian.config.reader import Wrong
from guardian.config.shorthand import sensor_of
from guardian.config.tables import Config, Rule
from state.records import Change, Preview

_OF_THIS_HOST = ("host", "storage")  # sensors whose paths are the kernel's word, and no device's


def takes_key(actuator: Actuator) -> bool:
    return isinstance(actuator, KeyedActuator) and actuator.takes_key


def check_users(config: Config, actuators: dict[str, Actuator]) -> None:
    """A line of a log is no key, and a goal has none. Raises Wrong."""
    keyless = {f"goal.{name}": goal.actions for name, goal in config.file.goal.items()}
    keyless |= {
        f"rule.{name}": rule.actions for name, rule in config.file.rule.items() if rule.match or rule.fields
    }
    for where, actions in keyless.items():
        for action in (name for name in actions if takes_key(actuators[name])):
            raise Wrong(where, f'the action "{action}" has {{key}}, which only a rule on a reading can fill')


def lacks_subject(config: Config, rule: Rule, actuator: Actuator, arguments: Arguments) -> bool:
    """Whether the incident will give it, as for `fix = "restart"` in a rule on services or containers."""
    has_subjects = config.sensors[sensor_of(rule)].type in ("systemd", "container")
    return has_subjects and "subject" in actuator.parameters()["required"] and "subject" not in arguments


def preview(config: Config, actuator: Actuator, change: Change) -> Preview:
    """Blocks, and raises Refused."""
    if not (isinstance(actuator, KeyedActuator) and actuator.takes_key):
        return actuator.preview(change.preview.arguments)
    if (rule := config.file.rule.get(change.rule)) is None or rule.is_for_lines:
        return actuator.preview_for(change.preview.arguments, "")
    is_expected = rule.key.startswith("/") or config.sensors[sensor_of(rule)].type in _OF_THIS_HOST
    if change.key.startswith("/") and not is_expected:
        advice = 'if that is meant, give the rule a key such as "/srv/*"'
        raise Refused(f"the key {change.key!r:.80} is a whole path; {advice}")
    return actuator.preview_for(change.preview.arguments, change.key)
