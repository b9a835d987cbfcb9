"""A container, as its engine describes it."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from machine.engine_api import Engine
from plumbing.states import is_same_state

COMPOSE = "com.docker.compose."


class Mount(Struct, frozen=True):
    kind: str  # "bind", "volume" or "tmpfs"
    source: str  # on the host
    destination: str
    writable: bool


class Port(Struct, frozen=True, order=True):
    """A published one."""

    host: str
    port: int
    inside: int
    protocol: str


class HealthCheck(Struct, frozen=True):
    ended: float
    status: int
    output: str


class Container(Struct, frozen=True, kw_only=True):
    """Dates are seconds since 1970, and 0 for never. Its texts are not masked."""

    key: str  # its name, after its engine's prefix
    name: str
    id: str
    engine: Engine
    state: str  # created, running, paused, restarting, removing, exited or dead; Podman has some more
    exit_code: int
    oom_killed: bool
    error: str  # why the engine could not start it
    started: float
    finished: float
    restarts: int  # by its restart policy
    restart_policy: str  # "" if it has none
    auto_remove: bool
    health: str  # "starting", "healthy", "unhealthy", or "" without a check
    health_log: tuple[HealthCheck, ...]  # oldest first
    image: str
    image_id: str
    command: tuple[str, ...]
    environment: tuple[str, ...]  # names only, as the values hold secrets
    labels: dict[str, str]
    mounts: tuple[Mount, ...]
    ports: tuple[Port, ...]
    network_of: str  # the id or name of the container whose network it shares
    memory_limit: int  # bytes; 0 for none
    pid: int

    @property
    def subject(self) -> str:
        return f"container:{self.key}"

    @property
    def is_running(self) -> bool:
        return self.state == "running"

    @property
    def project(self) -> str:
        return self.labels.get(COMPOSE + "project", "")

    @property
    def service(self) -> str:
        return self.labels.get(COMPOSE + "service", "")

    @property
    def is_ignored(self) -> bool:
        """Its owner has opted it out with a label."""
        return is_same_state(self.labels.get("guardian.ignore", "false") or "true", True)

    @property
    def unit(self) -> str:
        """The systemd unit that runs it, as Quadlet and `podman generate systemd` note it."""
        unit = self.labels.get("PODMAN_SYSTEMD_UNIT", "")
        return "" if unit.startswith("podman-compose@") else unit  # that one is set even if it is unused


def from_inspection(engine: Engine, found: dict[str, Any]) -> Container:
    """Engines give null for an empty list or table."""
    state, config, host = (found.get(part) or {} for part in ("State", "Config", "HostConfig"))
    health, name = state.get("Health") or {}, found["Name"].lstrip("/")
    policy, network = (host.get("RestartPolicy") or {}).get("Name") or "", host.get("NetworkMode") or ""
    published = (found.get("NetworkSettings") or {}).get("Ports") or host.get("PortBindings") or {}
    return Container(
        key=engine.prefix + name,
        name=name,
        id=found["Id"],
        engine=engine,
        state=state["Status"],
        exit_code=state.get("ExitCode", 0),
        oom_killed=state.get("OOMKilled", False),
        error=state.get("Error", ""),
        started=date(state.get("StartedAt")),
        finished=date(state.get("FinishedAt")),
        restarts=found.get("RestartCount", 0),
        restart_policy="" if policy == "no" else policy,
        auto_remove=host.get("AutoRemove", False),
        health="" if health.get("Status") == "none" else health.get("Status", ""),
        health_log=tuple(
            HealthCheck(date(each.get("End")), each.get("ExitCode", 0), each.get("Output", ""))
            for each in health.get("Log") or ()
            if each
        ),
        image=config.get("Image", ""),
        image_id=found.get("Image", ""),
        command=(found.get("Path", ""), *(found.get("Args") or ())),
        environment=tuple(each.partition("=")[0] for each in config.get("Env") or ()),
        labels=config.get("Labels") or {},
        mounts=tuple(
            Mount(each.get("Type", ""), each.get("Source", ""), each["Destination"], each.get("RW", True))
            for each in found.get("Mounts") or ()
        ),
        ports=tuple(
            Port(each.get("HostIp") or "0.0.0.0", int(each["HostPort"]), int(inside), protocol or "tcp")
            for spelled, bindings in published.items()
            for inside, _, protocol in [spelled.partition("/")]
            for each in bindings or ()
            if each.get("HostPort", "").isdecimal()
        ),
        network_of=network.removeprefix("container:") if network.startswith("container:") else "",
        memory_limit=host.get("Memory") or 0,
        pid=state.get("Pid", 0),
    )


def date(text: str | None) -> float:
    """The engines' "never" is in the year 1."""
    return datetime.fromisoformat(text).timestamp() if text and not text.startswith("0001") else 0.0
