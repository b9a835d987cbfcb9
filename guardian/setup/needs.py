"""What a config needs of the machine, found without its secrets and without touching its state."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from actuators import process
from actuators.base import Status
from guardian.config.loading import load
from guardian.config.reader import Reader, Wrong
from guardian.config.tables import Config
from guardian.io.machine import has_own_proc
from guardian.parts import Parts
from guardian.setup.programs import BECOMES_ROOT, SYSTEMD_PATH, as_root, fits_the_sandbox, name_of
from plumbing.needs import Access, Push
from state.clock import Clock

STAND_INS = {"mqtt.url": "mqtts://secret.invalid", "web.listen": "secret.invalid:1", "timezone": "UTC"}


@dataclass
class ServiceNeeds:
    config: Path
    state: Path
    state_is_default: bool = False
    tick: timedelta = timedelta(seconds=5)
    writes: list[Path] = field(default_factory=list)
    reads: list[Path] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    credentials: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    access: Access = Access.NONE
    commands: list[tuple[str, ...]] = field(default_factory=list)
    pushes_to_a_folder: bool = False
    web_port: int | None = None
    own_proc: bool = False

    @property
    def programs(self) -> set[str]:
        return {name_of(each) for argv in self.commands for each in (argv, as_root(argv))}

    @property
    def unknown_programs(self) -> list[str]:
        """Those that may write anywhere, or need any right."""
        names = {name_of(as_root(argv)) for argv in self.commands if not fits_the_sandbox(argv)}
        return sorted(names) + ["a push to a folder"] * self.pushes_to_a_folder  # which runs its hooks

    @property
    def becomes_root(self) -> bool:
        return bool(self.programs & BECOMES_ROOT)

    @property
    def user_manager(self) -> bool:
        """Whether a command talks to the account's own systemd."""
        return any(name_of(argv).startswith("system") and "--user" in argv for argv in self.commands)

    def program_folders(self) -> list[str]:
        """Those on this shell's PATH that hold a program which systemd's PATH lacks."""
        names = [argv[0] for argv in self.commands if "/" not in argv[0]]
        found = [shutil.which(name) for name in names if not shutil.which(name, path=":".join(SYSTEMD_PATH))]
        return sorted({str(Path(path).parent.absolute()) for path in found if path})


class NotingReader(Reader):
    """The service will have secrets that whoever writes its unit has not."""

    def __init__(self, config: Path | None) -> None:
        super().__init__(config.parent if config else Path.cwd())
        self.lacking: list[Wrong] = []
        self.named: dict[str, list[str]] = {"env": [], "credential": [], "file": []}

    def secret_from(self, source: str, name: Any, where: str) -> str:
        if source not in self.named or not isinstance(name, str):
            return super().secret_from(source, name, where)
        self.named[source].append(name)
        try:
            return super().secret_from(source, name, where)
        except Wrong as lack:
            self.lacking.append(lack)
            is_url = "url" in where.rpartition(".")[2].lower()
            return STAND_INS.get(where.lower(), "https://secret.invalid/" if is_url else "secret" * 8)


def checked(path: Path | None, reader: Reader) -> Config:
    """Raises ConfigError. It calls nothing, and leaves the state alone."""
    config = load(path, reader)
    with TemporaryDirectory() as scratch:  # for the checks that only the parts themselves can make
        Parts(msgspec.structs.replace(config, state_dir=Path(scratch)), Clock()).close()
    return config


def needs_of(path: Path) -> ServiceNeeds:
    reader = NotingReader(path)
    config = checked(path, reader)
    file, needs = config.file, config.needs()
    keys = [model.api_key_env for model in file.model if model.api_key_env]
    code = [place for part in config.parts() for place in part.code]
    return ServiceNeeds(
        config=path,
        state=config.state_dir,
        state_is_default=file.state_dir is None,
        tick=file.tick,
        writes=list(dict.fromkeys(folder for each in needs for folder in each.written_folders())),
        reads=[Path(__file__), *code, *config.included, *config.secret_files, *_paths(config)],
        variables=sorted({*reader.named["env"], *keys}),
        credentials=sorted(set(reader.named["credential"])),
        groups=[group for each in needs for group in each.groups],
        access=_access(config),
        commands=[command.argv for each in needs for command in each.commands],
        pushes_to_a_folder=any(_is_to_a_folder(push) for each in needs for push in each.pushes),
        web_port=file.web.address[1] if file.web else None,
        own_proc=has_own_proc(),
    )


def _access(config: Config) -> Access:
    watched = {each.watch for rule in config.file.rule.values() for each in (rule, *rule.when)}
    access = Access.GUARD_HOST if config.file.discover else Access.NONE
    for needs in config.needs():
        access |= needs.access
    for name, part in config.sensors.items():
        for reading, more in part.settings.needs().access_if_watched.items():
            if f"{name}.{reading}" in watched:
                access |= more
    return access


def _is_to_a_folder(push: Push) -> bool:
    """As git reads a remote's address: any other has a colon before its first slash."""
    argv = ["git", "-c", "safe.directory=*", "remote", "get-url", "--push", push.remote]
    outcome = process.run(argv, push.repository, timeout=10)
    address = outcome.text.partition(": ")[2]
    return outcome.status is Status.SUCCESS and not re.match(r"(?!file:)[^/]+:", address)


def _paths(config: Config) -> Iterator[Path]:
    yield from (path for needs in config.needs() for path in needs.reads)
    for table in filter(None, [*config.tables(), config.file.mqtt]):
        for value in msgspec.structs.astuple(table):
            for each in value if isinstance(value, list | tuple) else [value]:
                if isinstance(each, Path):
                    yield each
                elif isinstance(each, str) and each.startswith("/"):  # a command's argument
                    yield Path(each)
