"""What every sensor is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

from msgspec import Struct

from plumbing.edits import Edit
from plumbing.needs import Needs
from plumbing.tools import Lookup, Offload

Value = bool | float | str


class Remedy(Struct, frozen=True):
    """A concrete fix that the sensor worked out from its evidence."""

    summary: str
    edits: tuple[Edit, ...]
    certain: bool = False  # needs no model


class Reading(Struct, frozen=True):
    name: str  # what a rule watches: "rack", "host.disk"
    value: Value | None  # None is unknown, and `detail` says why
    at: float  # when it was measured, by Context.now
    fresh_for: float  # seconds until it is stale; math.inf if the sensor itself will say so
    key: str = ""  # which one of several: a device, a mount, a path
    unit: str = ""
    detail: str = ""  # evidence in plain words
    remedies: tuple[Remedy, ...] = ()  # best first
    private: bool = False  # rules may test the value; it is never shown or stored
    masked: str = ""  # what is shown in place of a text that holds a secret
    warming: bool = False  # unknown only because it takes a while to measure, which is no fault
    subject: str = ""  # the part of the host that it is about: "unit:nginx.service", "mount:/srv"
    state: str = ""  # of that subject, in a word or two: "running", "stopped", "crash-looping"
    title: str = ""  # of the fault, as a sentence: "nginx.service has failed with status 1"
    depends_on: tuple[str, ...] = ()  # the subjects, or addresses such as "port:5432", that it needs
    needs_key: bool = False  # only a rule with a `key` watches it, since the plain reading stands for all

    @property
    def shown(self) -> Value | None:
        return "[masked]" if self.private and self.value is not None else self.masked or self.value


class Watch(Struct, frozen=True):
    """What one rule looks for in a log: any of `match`, in a line where all of `fields` match."""

    rule: str
    match: tuple[str, ...] = ()
    fields: tuple[tuple[str, str], ...] = ()  # field name, and a pattern for its whole value
    ignore: tuple[str, ...] = ()


class Finding(Struct, frozen=True):
    """Like log events that one rule matched."""

    rule: str
    template: str  # the line without its numbers, ids and addresses
    count: int
    samples: tuple[str, ...]
    pattern: str = ""  # which of the rule's `match` found them; each has its own room under a limit
    sources: tuple[str, ...] = ()  # the files or units that wrote them


class Report(Struct):
    """What changed since the last poll. Readings that it leaves out stay as they were."""

    readings: list[Reading] = []  # oldest first, where one name and key has several
    gone: list[tuple[str, str]] = []  # name and key of readings that no longer exist
    findings: list[Finding] = []
    active: set[str] = set()  # the files or units that wrote any line
    # JSON, stored with the findings and handed back after a restart; None: unchanged.
    # A large one may be a function that gives it, which is called only when it is stored.
    cursor: Any = None
    counters: dict[str, int] = {}  # totals for `status`, such as "lines" and "dropped"
    problem: str = ""  # why the sensor as a whole cannot see; said at every poll while it lasts
    unseen: list[str] = []  # what this host lacks or forbids, in sentences; no fault, and said at every poll
    backlog: bool = False  # the findings were written before this sensor was opened
    again_in: float | None = None  # seconds until there is more to read; 0 for at once
    # While this says True, a tick makes no poll. It must be quick, and safe to call during a poll.
    is_unchanged: Callable[[], bool] | None = None


class Subscriber(Protocol):
    @property
    def problem(self) -> str:
        """Why the broker cannot be reached; empty while connected."""

    def subscribe(
        self, topic: str, receive: Callable[[str, bytes, bool], None], refused: Callable[[str], None]
    ) -> Callable[[], None]:
        """The network thread calls `receive(topic, payload, retained)`, or else `refused(why)`.

        Returns the way to stop.
        """

    def on_change(self, changed: Callable[[], None]) -> Callable[[], None]:
        """Calls `changed` when the connection comes or goes. Returns the way to stop."""


@dataclass(frozen=True)
class Context:
    name: str
    now: Callable[[], float]  # seconds that never jump, go on across restarts and count suspended time
    wake: Callable[[], None]  # asks for a poll soon; cheap, and safe from any thread
    tick: float = 5.0
    folder: Path = Path()  # the config's, where commands run
    cursor: Any = None
    watches: tuple[Watch, ...] = ()
    wanted: frozenset[str] = frozenset()  # the reading names that rules use
    broker: Subscriber | None = None
    children: Offload | None = None
    own_paths: tuple[Path, ...] = ()  # Guardian's own log files and folders, which no sensor reads
    mask: Callable[[str], str] = str  # hides secrets; text goes through it before it is cut or grouped
    is_secret: Callable[[str], bool] = lambda name: False  # whether a topic or field names one
    # Which of the config's conditions a value of a reading meets. Rules cannot tell apart values that agree.
    meets: Callable[[str, Value | None, str], tuple[bool | None, ...]] = lambda name, value, unit: ()


class SensorSettings(Struct, kw_only=True, frozen=True):
    """A `[sensor.NAME]` table. Durations are `timedelta`; a `Path` arrives absolute.

    `__post_init__` raises ValueError("key: what is wrong") for what the types cannot say.
    """

    def needs(self) -> Needs:
        return Needs()


class Sensor(ABC):
    """Polled from a pool of threads, one poll at a time. A poll may block, but not for ever.

    The constructor does no I/O. It raises ValueError for a watch that it cannot run.
    """

    Settings: ClassVar[type[SensorSettings]] = SensorSettings
    reads_lines: ClassVar[bool] = False  # gives findings for `match` rules, not readings
    finds_faults: ClassVar[bool] = False  # a reading of True is a fault, so its rule needs no condition
    needs_broker: ClassVar[bool] = False
    if_silent: ClassVar[str] = ""  # what else to look into when its log shows no line

    interval: float | None  # seconds between polls; None for only at the start and when woken
    first_within = 120.0  # seconds after the start, for which a missing reading is no reason for a message
    timeout = 0.0  # seconds for which a poll may wait for an answer
    encoding = "utf-8"  # of its log

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings = settings
        self.context = context
        self.interval = context.tick

    def names(self) -> list[str]:
        """The reading names that rules may watch."""
        return [self.context.name]

    def tools(self) -> list[Lookup]:
        """What a model may look up through it, beside its readings and its last lines."""
        return []

    def open(self) -> None:  # noqa: B027
        """Starts listening: nothing that happens after this returns is missed. Does not block."""

    @abstractmethod
    def poll(self) -> Report: ...

    def recheck(self) -> None:  # noqa: B027
        """Guardian changed something: the next poll should trust no cache."""

    def forget(self, key: str) -> bool:
        """The owner says that a device is gone for good. Whether the sensor knew of it."""
        return False

    def recent(self, count: int) -> list[str]:
        """The last lines of a log. Works without `open`, and from any thread."""
        return []

    def log_files(self) -> list[Path]:
        """The files or globs that hold its log. Raises ValueError, with advice, if there are none."""
        raise ValueError("watches no file; give one")

    def close(self) -> None:  # noqa: B027
        """Stops listening."""
