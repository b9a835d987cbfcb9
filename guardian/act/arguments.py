"""Checks the arguments of a call against its schema, whether a model or the config wrote them."""

from actuators.base import Arguments, Refused
from actuators.declared import spell
from guardian.config.reader import nearest
from plumbing.tools import Schema

MOST_ARGUMENT_CHARS = 20_000


def check_arguments(parameters: Schema, given: Arguments) -> Arguments:
    """Raises Refused. Gives the arguments without the nulls that models send for those they do not use."""
    properties = parameters["properties"]
    arguments = {name: value for name, value in given.items() if value is not None}
    for name, value in arguments.items():
        if name not in properties:
            raise Refused(f"unknown argument {name[:60]!r}{nearest(name[:60], properties)}")
        kind = properties[name]["type"].replace("array", "list")
        is_of_kind = isinstance(value, list if kind == "list" else str | int | float)
        if not is_of_kind or len(str(value)) > MOST_ARGUMENT_CHARS:
            raise Refused(f"{name} must be a {kind} of a reasonable length")
        if isinstance(value, list):
            continue
        spelled = spell(value)
        if (allowed := properties[name].get("enum")) and spelled not in map(str, allowed):
            raise Refused(f"{name} must be one of: {', '.join(map(str, allowed))}")
        if properties[name]["type"] == "string":
            arguments[name] = spelled
    for name in parameters["required"]:
        if name not in arguments:
            raise Refused(f"the argument {name} is missing")
    return arguments
