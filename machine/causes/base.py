"""What an investigation is told, and what it gives back."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct

NOISY = "logging errors"  # the one fault of a service that still runs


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
    blames: str = ""  # the subject that is at fault
    suspect: "Suspect | None" = None


class Suspect(Struct, frozen=True):
    """The lines of a config that a model may be able to put right."""

    subject: str
    path: str
    lines: tuple[str, ...]  # masked, each after its number


class Standing(Struct, frozen=True):
    """How the sensors last saw a subject."""

    state: str
    fault: str = ""  # its title, if it has one
    detail: str = ""
    since: float | None = None  # the date when it broke or stopped, if Guardian saw that happen

    @property
    def is_down(self) -> bool:
        return self.state == "stopped" or bool(self.fault and self.state != NOISY)


class Scene(Struct, frozen=True):
    """The host, as the deciding thread knew it when the investigation began."""

    standings: dict[str, Standing]  # by subject
    needs: dict[str, list[str]]  # what each subject depends on
    holders: dict[str, str]  # the subject that listened on each address while it was well
    logs: dict[str, list[str]]  # the log files that each subject had open


class Lenses(Struct, frozen=True):
    """What an investigation needs of the rest of Guardian."""

    state_dir: Path  # where the known good is kept
    mask: Callable[[str], str]
    mask_file: Callable[[str, str], str]  # from a file's name and text
    template: Callable[[bytes], str]  # a log line without what varies in it
