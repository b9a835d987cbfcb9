"""What a config needs of the machine, found without its secrets and without touching its state."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from guardian.config import Config
from guardian.load import load
from guardian.parts import Parts
from guardian.settings import Reader, Wrong
from state.clock import Clock

BECOMES_ROOT = {"sudo", "doas", "pkexec"}
STAND_INS = {"mqtt.url": "mqtts://secret.invalid", "web.listen": "secret.invalid:1", "timezone": "UTC"}


@dataclass
class Needs:
    config: Path
    state: Path
    state_is_default: bool = False
    tick: timedelta = timedelta(seconds=5)
    writes: list[Path] = field(default_factory=list)
    reads: list[Path] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    credentials: list[str] = field(default_factory=list)
    types: set[str] = field(default_factory=set)  # "sensor.host", "action.patch"
    programs: set[str] = field(default_factory=set)
    gpu: bool = False

    @property
    def becomes_root(self) -> bool:
        return bool(self.programs & BECOMES_ROOT)


class _NotingReader(Reader):
    """The service will have secrets that whoever writes its unit has not."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.named: dict[str, list[str]] = {"env": [], "credential": [], "file": []}

    def _secret(self, source: str, name: Any, where: str) -> str:
        if source not in self.named or not isinstance(name, str):
            return super()._secret(source, name, where)
        self.named[source].append(name)
        try:
            return super()._secret(source, name, where)
        except Wrong:
            is_url = "url" in where.rpartition(".")[2].lower()
            return STAND_INS.get(where.lower(), "https://secret.invalid/" if is_url else "secret" * 8)


def needs_of(path: Path) -> Needs:
    reader = _NotingReader(path.parent)
    config = load(path, reader)
    with TemporaryDirectory() as scratch:
        elsewhere = msgspec.structs.replace(config, state_dir=Path(scratch))
        with closing(Parts(elsewhere, Clock())) as parts:
            writes = [folder for actuator in parts.actuators.values() for folder in actuator.folders()]
    file = config.file
    keys = [model.api_key_env for model in file.model if model.api_key_env]
    watched = [each.watch for rule in file.rule.values() for each in (rule, *rule.when)]
    programs = {Path(argv[0]).name for _, argv in config.commands()}
    return Needs(
        config=path,
        state=config.state_dir,
        state_is_default=file.state_dir is None,
        tick=file.tick,
        writes=list(dict.fromkeys(writes)),
        reads=[*config.secret_files, *_paths(config)],
        variables=sorted({*reader.named["env"], *keys}),
        credentials=sorted(set(reader.named["credential"])),
        types={f"sensor.{part.type}" for part in config.sensors.values()}
        | {f"action.{part.type}" for part in config.actions.values()},
        programs=programs,
        gpu="nvidia-smi" in programs or any(".gpu_" in watch for watch in watched),
    )


def _paths(config: Config) -> Iterator[Path]:
    for table in filter(None, [*config.tables(), config.file.mqtt]):
        for value in msgspec.structs.astuple(table):
            for each in value if isinstance(value, list | tuple) else [value]:
                if isinstance(each, Path):
                    yield each
                elif isinstance(each, str) and each.startswith("/"):  # a command's argument
                    yield Path(each)
