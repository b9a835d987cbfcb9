"""What an investigation gives back."""

from typing import Any

from msgspec import Struct


class Option(Struct, frozen=True):
    """A change that may mend it."""

    action: str  # a remedy: "restart", "restore" or "free_space"
    arguments: dict[str, Any]
    reason: str
    certain: bool = False  # the evidence leaves no doubt, so no model is asked


class Cause(Struct, frozen=True):
    text: str  # why it broke, in one sentence
    grounds: tuple[str, ...] = ()  # the evidence, the most telling first
    advice: str = ""  # what a person can do
    options: tuple[Option, ...] = ()  # the best first
    needs_person: bool = False  # no change of Guardian's would help, so none is offered and no model is asked
