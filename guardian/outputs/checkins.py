"""The URLs that jobs call when they are done. Each has a secret of its own, which opens nothing else."""

from urllib.parse import quote

from guardian.config.tables import Config
from guardian.outputs import page
from sensors.probes.checkin import FOLDER


def jobs(config: Config) -> list[str]:
    return [name for name, part in config.sensors.items() if part.type == "checkin"]


def secret(config: Config, name: str) -> str:
    """Made once, and kept in the state folder. Raises StorageError."""
    return page.kept_token(config.state_dir / FOLDER / f"{name}.secret")


def urls(config: Config) -> dict[str, str]:
    return {
        name: page.link(config, f"/checkin/{quote(name)}/{secret(config, name)}") for name in jobs(config)
    }
