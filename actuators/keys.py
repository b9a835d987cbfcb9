"""`{key}` in an action stands for the device, mount or service that the incident is about.

A key comes from a sensor, and so from whoever can name a device. No model and no config chooses it.
"""

import re
from abc import abstractmethod
from collections.abc import Iterable

from msgspec.structs import replace

from actuators.base import Actuator, Arguments, Refused
from state.records import Preview

BLANK = re.compile(r"(?<![${])\{key\}")  # and not a shell's ${key}, nor a template's {{key}}
LONGEST = 200


def is_in(templates: Iterable[str]) -> bool:
    return any(map(BLANK.search, templates))


def checked(key: str, allowed: str, what: str) -> str:
    """`allowed` is a pattern for all of it. Raises Refused."""
    if {".", ".."} & {*key.split("/")} or "//" in key:
        raise Refused(f"the key {key!r:.80} could lead to another folder")
    if len(key) > LONGEST or not key.isprintable() or not re.fullmatch(allowed, key):
        raise Refused(f"the key {key!r:.80} is not safe in {what}")
    return key


class KeyedActuator(Actuator):
    takes_key = False

    @abstractmethod
    def preview_with(self, arguments: Arguments, key: str | None) -> Preview:
        """With no key, the blank stays as it is."""

    def preview(self, arguments: Arguments) -> Preview:
        return self.preview_with(arguments, None)

    def preview_for(self, arguments: Arguments, key: str) -> Preview:
        if not key:
            raise Refused("{key} stands for an incident's device, mount or service, and here there is none")
        preview = self.preview_with(arguments, key)
        return replace(preview, plan=preview.plan | {"key": key})
