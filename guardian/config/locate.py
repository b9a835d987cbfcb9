"""Finds and reads the config file. It imports little, so that read-only commands start quickly."""

import os
import tomllib
from pathlib import Path
from typing import Any

SHARED = Path("/etc/guardian/guardian.toml")
MOST_BYTES = 1_000_000


class ConfigError(Exception):
    """The config or the command line is wrong: exit status 2."""


def xdg(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default) / "guardian"


def find_config(given: str | None) -> Path | None:
    if named := given or os.environ.get("GUARDIAN_CONFIG"):
        return Path(named).expanduser().absolute()
    usual = Path("guardian.toml").absolute(), xdg("XDG_CONFIG_HOME", ".config") / "guardian.toml"
    shared = [SHARED] if os.access(SHARED, os.R_OK) else []  # that of a root service is closed to others
    return next((path for path in (*usual, *shared) if path.exists()), None)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise ConfigError(f"{path}: larger than the limit of {MOST_BYTES:,} bytes")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        escape = "'\\'" in str(error) or "hex value" in str(error)
        hint = "; put patterns and Windows paths in 'single quotes'" if escape else ""
        raise ConfigError(f"{path}: {error}{hint}") from None
    except RecursionError:
        raise ConfigError(f"{path}: tables or lists are nested too deeply") from None


def resolve(text: str, folder: Path) -> Path:
    return Path(os.path.normpath(folder / os.path.expanduser(text)))  # noqa: PTH111 (Path's may raise)


def state_dir(path: Path | None, table: dict[str, Any]) -> Path:
    named = next((value for key, value in table.items() if key.lower() == "state_dir"), None)
    if path is None or named is None:
        return xdg("XDG_STATE_HOME", ".local/state")
    if not isinstance(named, str):
        raise ConfigError(f"{path}: state_dir: expected a path in quotes")
    return resolve(named, path.parent)
