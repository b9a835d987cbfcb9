"""The config's tables. Sensors and actions bring their own settings types."""

import ipaddress
import re
import sys
from datetime import timedelta, tzinfo
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from guardian.config.fleet import Fleet
from guardian.config.mqtt import MqttSettings
from guardian.config.notify import Notify
from guardian.config.reader import Wrong
from guardian.config.shapes import Call
from plumbing.needs import Command, Needs
from state.prices import Price

Count = Annotated[int, Meta(ge=1)]
Table = dict[str, Any]


def check_url(key: str, url: str) -> None:
    if (parts := urlsplit(url)).scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"{key}: expected a URL that starts with http:// or https://")


def _is_on_this_network(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".lan", ".home.arpa", ".internal", ".localhost"))


class Model(Struct, frozen=True, kw_only=True):
    name: str
    base_url: str = "https://api.openai.com/v1"
    price: Price | None = None
    tool_mode: Literal["auto", "native", "json"] = "auto"
    second_look: bool = False
    read_configs: bool | None = None  # those of discovered services; default: if it is on this network
    api_key_env: str = ""
    api_key: str = ""
    context: Annotated[int, Meta(ge=2048)] = 4096
    extra: Table = {}  # more fields for every request

    @property
    def may_read_configs(self) -> bool:
        if self.read_configs is not None:
            return self.read_configs
        # One that costs money, or says "cloud", is elsewhere even behind a proxy on this host.
        is_passed_on = self.name.endswith("cloud") or (self.price is not None and not self.price.free)
        return _is_on_this_network(urlsplit(self.base_url).hostname or "") and not is_passed_on

    def __post_init__(self) -> None:
        check_url("base_url", self.base_url)
        owned = {
            "model",
            "messages",
            "tools",
            "stream",
            "n",
            "best_of",
            "max_tokens",
            "max_completion_tokens",
        }
        for key in sorted(self.extra.keys() & (owned | {"n_predict", "models"})):
            raise ValueError(f"extra.{key}: Guardian sets this itself, to keep within the budget")


class Limits(Struct, frozen=True, kw_only=True):
    daily_usd: Decimal = Decimal(1)
    daily_calls: Annotated[int, Meta(ge=0)] = 200
    rule_share: Annotated[float, Meta(gt=0, le=1)] = 0.5
    run_usd: Decimal = Decimal("0.25")
    reply_tokens: Count = 1024
    run_steps: Count = 8
    team_steps: Annotated[int, Meta(ge=2)] = 24
    run_time: timedelta = timedelta(minutes=5)
    attempts: Count = 3
    flaps: Count = 6
    open_incidents: Count = 25  # for each rule


class Condition(Struct, frozen=True, kw_only=True):
    watch: str
    key: str = ""  # a glob over devices, mounts or process names
    above: float | None = None
    below: float | None = None
    equals: bool | float | str | None = None
    not_equals: bool | float | str | None = None
    contains: bool | float | str | None = None  # a member of a list, or a part of a text
    not_contains: bool | float | str | None = None

    @property
    def tests(self) -> list[str]:
        names = "above", "below", "equals", "not_equals", "contains", "not_contains"
        return [name for name in names if getattr(self, name) is not None]

    def __repr__(self) -> str:
        """Edits are noticed by a stored hash of this, which newer keys that are unset must not change."""
        unset = [name for name in ("contains", "not_contains") if getattr(self, name) is None]
        said = (f"{name}={getattr(self, name)!r}" for name in self.__struct_fields__ if name not in unset)
        return f"{type(self).__name__}({', '.join(said)})"

    def __post_init__(self) -> None:
        if len(self.tests) > 1:
            raise ValueError(f"{self.tests[1]}: cannot go with {self.tests[0]}; write two rules")


class Rate(Struct, frozen=True, kw_only=True):
    count: Count
    within: timedelta


class RunSettings(Struct, frozen=True, kw_only=True):
    """What a goal and a role may set for their own runs, as a rule may."""

    model: str = ""
    run_steps: Count | None = None
    run_usd: Decimal | None = None


class Rule(Condition, frozen=True, kw_only=True):
    title: str = ""
    severity: Literal["info", "warning", "critical"] = "warning"
    depends_on: tuple[str, ...] = ()  # rules or subjects
    unusual: bool | Literal["high", "low"] = False
    learn_for: timedelta = timedelta(days=2)  # before anything is unusual
    clear: float | None = None
    hold: timedelta = field(default=timedelta(), name="for")
    clear_for: timedelta = timedelta()
    when: tuple[Condition, ...] = ()
    during: str = ""
    match: tuple[str, ...] = ()
    fields: dict[str, str | int] = {}
    ignore: tuple[str, ...] = ()
    rate: Rate | None = None
    absent_for: timedelta | None = None  # the fault is that no line has matched for so long
    goal: str = ""
    actions: tuple[str, ...] = ()
    fix: Call | None = None
    on_clear: Call | None = None
    verify: str = ""
    verify_within: timedelta | None = None
    diagnose: bool = False
    team: bool | tuple[str, ...] = False
    model: str = ""
    run_steps: Count | None = None
    run_usd: Decimal | None = None

    @property
    def tests(self) -> list[str]:
        return super().tests + ["unusual"] * bool(self.unusual)

    @property
    def is_for_lines(self) -> bool:
        """Whether lines are its faults. Their absence is judged as a reading is."""
        return bool(self.match or self.fields) and self.absent_for is None

    @property
    def minutes(self) -> tuple[int, int]:
        """`during`, as minutes after midnight."""
        clock = r"\s*([01]?\d|2[0-4]):([0-5]\d)\s*"
        if not (found := re.fullmatch(f"{clock}[-\u2013]{clock}", self.during)):
            raise ValueError('during: expected a span such as "21:00-06:00"')
        return int(found[1]) * 60 + int(found[2]), int(found[3]) * 60 + int(found[4])

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.during and len(set(self.minutes)) == 1:
            raise ValueError("during: starts when it ends; leave it out to mean all day")
        if self.clear is None:
            return
        if self.above is None and self.below is None:
            raise ValueError("clear: needs above or below")
        if self.above is not None and self.clear > self.above:
            raise ValueError(f"clear: must not be higher than above ({self.above:g})")
        if self.below is not None and self.clear < self.below:
            raise ValueError(f"clear: must not be lower than below ({self.below:g})")


class Goal(RunSettings, frozen=True, kw_only=True):
    text: str
    every: timedelta | None = None
    cron: str = ""
    actions: tuple[str, ...] = ()
    check: str | tuple[str, ...] = ""  # a rule's name, or a command
    team: bool | tuple[str, ...] = False

    def __post_init__(self) -> None:
        if bool(self.every) == bool(self.cron):
            raise ValueError('every: give either every = "24h" or cron = "0 3 * * sun"')

    def needs(self) -> Needs:
        return Needs(commands=[Command(self.check)] if self.check and isinstance(self.check, tuple) else [])


class Role(RunSettings, frozen=True, kw_only=True):
    """A worker. What it leaves out comes from the built-in role of the same name, if there is one."""

    description: str = ""
    instructions: str = ""
    tools: tuple[str, ...] | None = None  # "actions" stands for all of the manager's actions
    urls: tuple[str, ...] = ()
    reviews: bool | None = None
    run_time: timedelta | None = None

    def __post_init__(self) -> None:
        for url in self.urls:
            check_url("urls", url)


class Discover(Struct, frozen=True, kw_only=True):
    hold: timedelta = field(default=timedelta(seconds=30), name="for")
    ignore: tuple[str, ...] = ()  # subjects, as globs
    auto: tuple[str, ...] = ()  # remedies that need no approval


class EvidenceSettings(Struct, frozen=True, kw_only=True):
    """What a model may look at, beside what Guardian gathers itself."""

    commands: dict[str, tuple[str, ...]] = {}  # that change nothing
    paths: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        for name in (name for name, argv in self.commands.items() if not argv):
            raise ValueError(f"commands.{name}: expected a program and its arguments")

    def needs(self) -> Needs:
        return Needs(commands=[Command(argv) for argv in self.commands.values()])


class Web(Struct, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:8787"
    public_url: str = ""
    token: str = ""

    @property
    def address(self) -> tuple[str, int]:
        found = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):(\d{1,5})", self.listen, re.A)
        if not found or not 0 < int(found[3]) < 65536:
            raise ValueError('listen: expected an address and a port, such as "127.0.0.1:8787"')
        return (found[1] or found[2]).lower(), int(found[3])

    def __post_init__(self) -> None:
        _ = self.address
        if self.public_url:
            check_url("public_url", self.public_url)
            if re.search(r"[?#@\s]", self.public_url):
                raise ValueError("public_url: must hold no user, query, fragment or space")
        if self.token and not re.fullmatch(r"[!-~]{16,512}", self.token):
            raise ValueError("token: expected 16 to 512 ASCII characters, no spaces; leave it out to get one")


class Heartbeat(Struct, frozen=True, kw_only=True):
    url: str
    every: timedelta = timedelta(minutes=5)

    def __post_init__(self) -> None:
        check_url("url", self.url)
        if self.every < timedelta(milliseconds=100):
            raise ValueError("every: must be at least 100ms")


class File(Struct, frozen=True, kw_only=True):
    state_dir: Path | None = None
    include: tuple[Path, ...] = ()  # more files, or folders of them
    name: str = ""  # of this Guardian, in messages and on the broker; default: the host's
    tick: timedelta = timedelta(seconds=5)
    probation: timedelta = timedelta(hours=48)
    retention: timedelta = timedelta(days=400)
    timezone: str = ""
    model: tuple[Model, ...] = ()
    limits: Limits = Limits()
    mqtt: MqttSettings | None = None
    fleet: Fleet = Fleet()
    discover: Discover | None = None
    evidence: EvidenceSettings = EvidenceSettings()
    sensor: dict[str, Table] = {}
    rule: dict[str, Rule] = {}
    action: dict[str, Table] = {}
    goal: dict[str, Goal] = {}
    role: dict[str, Role] = {}
    notify: Notify = Notify()
    web: Web | None = None
    heartbeat: Heartbeat | None = None

    def __post_init__(self) -> None:
        if self.tick < timedelta(milliseconds=10):
            raise ValueError("tick: must be at least 10ms")
        if self.retention < timedelta(days=1):
            raise ValueError("retention: must be at least 1d")


class Part(Struct, frozen=True):
    """A sensor or an action, as declared."""

    type: str
    kind: Any  # its class
    settings: Any

    @property
    def code(self) -> list[Path]:
        """The package that defines it, or the file if it is in none."""
        top = sys.modules[self.kind.__module__.partition(".")[0]]
        return [Path(place) for place in vars(top).get("__path__") or [top.__file__ or ""]]

    def build(self, where: str, context: Any) -> Any:
        try:
            return self.kind(self.settings, context)
        except ValueError as error:
            raise Wrong(where, str(error)) from None


class Config(Struct, frozen=True, kw_only=True):
    """A file that has passed every check."""

    path: Path | None
    folder: Path
    state_dir: Path
    name: str
    zone: tzinfo | None
    file: File
    sensors: dict[str, Part]
    actions: dict[str, Part]
    secrets: tuple[str, ...]
    secret_files: tuple[Path, ...]
    included: tuple[Path, ...] = ()  # the files and folders that `include` names, and the files in those
    built_in: frozenset[str] = frozenset()  # the tables that `[discover]` added, such as "rule.unit"
    is_enrolled: bool = False  # in a fleet

    def parts(self) -> list[Part]:
        return [*self.sensors.values(), *self.actions.values()]

    def own_files(self) -> tuple[Path, ...]:
        """Guardian's config, secrets, state and code, which no action changes and no known good holds."""
        code = Path(__file__).parents[2]
        packages = [
            code / name for name in ("guardian", "sensors", "actuators", "machine", "state", "plumbing")
        ]
        packages += [place for part in self.parts() for place in part.code]  # a plug-in may lie elsewhere
        environment = [Path(sys.prefix)] if sys.prefix != sys.base_prefix else []
        files = [*filter(None, [self.path]), *self.included, *self.secret_files]
        return tuple(path.resolve() for path in (*files, self.state_dir, *packages, *environment))

    def tables(self) -> list[Any]:
        """The settings of each sensor, action and goal, and of the evidence."""
        return [*(part.settings for part in self.parts()), *self.file.goal.values(), self.file.evidence]

    def needs(self) -> list[Needs]:
        return [table.needs() for table in self.tables()]


def call_of(table: Table) -> tuple[str, dict[str, Any]]:
    """The action and the arguments of a `fix` or an `on_clear`."""
    return str(table["action"]), {key: value for key, value in table.items() if key != "action"}
