"""What every actuator is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol

from msgspec import Meta, Struct

from plumbing.needs import Command, Needs
from plumbing.tools import Offload, Schema
from state.records import Preview

Arguments = dict[str, Any]


class Refused(Exception):
    """The change is not allowed or makes no sense. Nothing was changed. The message is for a model."""


class Busy(Refused):
    """Someone else holds its target just now, which passes."""


class Status(StrEnum):
    SUCCESS = "success"
    EMPTY = "empty"  # it worked, and there was nothing to do or to show
    HIDDEN_ERROR = "hidden_error"  # an error inside a success, such as a 200 that says "error"
    PASSING = "passing"  # certainly nothing was changed, and a later try may work
    LASTING = "lasting"
    UNKNOWN = "unknown"  # it may have happened, so it is never tried again blindly


class Exit(Struct, frozen=True):
    """How a program ended, if it did so by itself."""

    status: int
    output: str  # masked, and perhaps without its middle


class Outcome(Struct, frozen=True):
    status: Status
    text: str  # one short, plain observation
    receipt: dict[str, Any] = {}  # JSON that `undo` needs and the preview could not know
    exit: Exit | None = None


class Rewrite(NamedTuple):
    """A file's text before and after a change."""

    name: str
    path: Path  # the real one
    before: str
    after: str


class FileScope(Protocol):
    """The files in an action's reach. Names are relative to `root`."""

    root: Path

    def files(self) -> Iterator[str]: ...

    def allows(self, name: str) -> bool: ...

    def resolve(self, name: str) -> Path:
        """Raises Refused for a file outside."""


class Publisher(Protocol):
    @property
    def problem(self) -> str:
        """Why the broker cannot be reached; empty while connected."""

    def publish(self, topic: str, payload: str, timeout: float) -> None:
        """Sends now or never, not retained.

        Raises ConnectionError if nothing was sent, PermissionError if the broker refused it, and
        TimeoutError if it is not known whether it arrived.
        """

    def subscribe(self, topic: str, receive: Callable[[str, bytes, bool], None]) -> Callable[[], None]:
        """Calls `receive(topic, payload, retained)` on the network thread. Returns the way to stop."""


@dataclass(frozen=True)
class Context:
    name: str
    children: Offload
    folder: Path  # the config's folder, where commands run
    broker: Publisher | None = None
    protected: tuple[Path, ...] = ()  # Guardian's own config, secrets, state and code: files and folders
    mask: Callable[[str], str] = str  # hides secrets; output goes through it before it is cut
    mask_file: Callable[[str, str], str] = lambda name, text: text  # a file's name may say that it is secret
    state_dir: Path = Path()  # Guardian's own, where a remedy keeps what it replaces


class ActionSettings(Struct, kw_only=True, frozen=True):
    """An `[action.NAME]` table. Durations are `timedelta`; a `Path` arrives absolute.

    `__post_init__` raises ValueError("key: what is wrong") for what the types cannot say.
    """

    description: str = ""
    gate: Literal["confirm", "auto", "dry-run"] = "confirm"
    cooldown: timedelta = timedelta(minutes=1)
    max_per_hour: Annotated[int, Meta(ge=1)] | None = 3
    timeout: timedelta = timedelta(seconds=30)

    def needs(self) -> Needs:
        return Needs()


class Actuator(ABC):
    """Called from a pool of threads, never twice at once for one target. The constructor does no I/O."""

    Settings: ClassVar[type[ActionSettings]] = ActionSettings
    does: ClassVar[str] = (
        "Make a declared change."  # in one sentence, for a model, where the config gives no description
    )
    needs_broker: ClassVar[bool] = False
    temporary: ClassVar[bool] = False  # undone when the problem clears, and ends when Guardian does
    occasional: ClassVar[bool] = False  # it has something to do only at times, as when a process runs

    tree: FileScope | None = None  # the files in its reach, which a model may read
    previews_at_once = False  # `preview` never blocks
    can_undo = False
    undo_if_useless = False  # take it back when the sensor says that it did not help

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings = settings
        self.context = context
        self.timeout: float = settings.timeout.total_seconds()

    @abstractmethod
    def parameters(self) -> Schema:
        """A flat JSON Schema object for the tool's arguments, the same at every call."""

    def options(self) -> list[Arguments] | None:
        """Every allowed set of arguments, where there are at most 12."""
        return None

    def can_edit(self, paths: list[str]) -> bool:
        """Whether it takes `edits` of these files, as a sensor's remedy has them."""
        return False

    @abstractmethod
    def reach(self) -> set[str]:
        """All that the settings allow. A new member starts a new probation; a narrower config adds none."""

    def unavailable(self) -> str:
        """Why `apply` cannot work just now. Never blocks."""
        return ""

    def problems(self) -> list[str]:
        """What stands in the way on this machine, each with its remedy. Changes nothing."""
        return []

    def rewrites(self, preview: Preview) -> Iterator[Rewrite]:
        """The files that a change would put its caller's text in, but for those that the owner calls safe.

        The gate asks whether a command may run them. Raises Refused if one has changed since the preview.
        """
        return iter(())

    def objection(self, preview: Preview) -> str:
        """Why this change needs a person's approval, whatever its gate. May block."""
        return ""

    def implied_commands(self) -> list[Command]:
        """What a change would start though no setting names it. May block."""
        return []

    @abstractmethod
    def preview(self, arguments: Arguments) -> Preview:
        """Checks untrusted arguments and raises Refused. Changes nothing."""

    @abstractmethod
    def apply(self, preview: Preview, why: str) -> Outcome:
        """Makes the change once, within the time limit. `why` is untrusted text for a commit message."""

    def inspect(self, preview: Preview, why: str) -> Outcome:
        """After a crash in `apply`: SUCCESS if it is done, PASSING if it certainly left no trace."""
        return Outcome(Status.UNKNOWN, "Guardian stopped while it ran, so it may or may not have happened")

    def undo(self, preview: Preview, receipt: dict[str, Any], why: str) -> Outcome:
        return Outcome(Status.LASTING, "this action has no undo")

    def inspect_undo(self, preview: Preview, receipt: dict[str, Any], why: str) -> Outcome:
        """As `inspect`, after a crash in `undo`."""
        return Outcome(Status.UNKNOWN, "Guardian stopped during the undo, so it may or may not have happened")
