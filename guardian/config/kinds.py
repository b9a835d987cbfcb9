"""Every type of sensor and of action: those that ship, and those that other packages add."""

import inspect
import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from actuators.base import ActionSettings, Actuator
from guardian.config.reader import Wrong, nearest
from sensors.base import Sensor, SensorSettings

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


@dataclass(frozen=True)
class Kinds:
    table: str  # as the config names it
    base: type
    settings_base: type
    built_in: dict[str, str]  # by name, so that a daemon imports only the libraries that its config needs

    def names(self) -> list[str]:
        return list(self.built_in | self._plug_ins())

    def load(self, name: str, where: str) -> Any:
        """The class of that type. Raises Wrong."""
        if name in self.built_in:
            return pkgutil.resolve_name(self.built_in[name])
        if not (offers := self._plug_ins().get(name)):
            raise Wrong(where, f"{name!r} is not valid{nearest(name, self.names())}")
        if clash := self._clash(name, offers):
            raise Wrong(where, clash)
        plug_in = f'the {self.table} type "{name}" of {_package(offers[0])}'
        try:
            kind = offers[0].load()
        except (Exception, SystemExit) as error:  # another package's code may fail in any way
            raise Wrong(where, f"{plug_in} cannot be loaded: {type(error).__name__}: {error}") from None
        if flaw := self._flaw(kind):
            raise Wrong(where, f"{plug_in} is broken: {offers[0].value} {flaw}")
        return kind

    def clashes(self) -> Iterator[str]:
        """The names that are taken twice, each with its remedy."""
        return filter(None, (self._clash(*each) for each in self._plug_ins().items()))

    def _plug_ins(self) -> dict[str, list["EntryPoint"]]:
        """Slow, as it reads the metadata of every installed package."""
        from importlib.metadata import entry_points

        found: dict[str, list[EntryPoint]] = {}
        for offer in sorted(entry_points(group=f"guardian.{self.table}s"), key=lambda each: each.name):
            found.setdefault(offer.name.lower(), []).append(offer)
        return found

    def _clash(self, name: str, offers: list["EntryPoint"]) -> str:
        packages = " and ".join(sorted(map(_package, offers)))
        if name in self.built_in:
            return f'the {self.table} type "{name}" is built in, so that of {packages} is unused; remove it'
        return f'the {self.table} type "{name}" comes from {packages}; keep only one' if offers[1:] else ""

    def _flaw(self, kind: Any) -> str:
        if not _derives(kind, self.base):
            return f"is no subclass of {self.base.__name__}"
        if not _derives(kind.Settings, self.settings_base):
            return f"has Settings that are no subclass of {self.settings_base.__name__}"
        return f"lacks {', '.join(sorted(kind.__abstractmethods__))}" if inspect.isabstract(kind) else ""


def _derives(kind: object, base: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


def _package(offer: "EntryPoint") -> str:
    return f"the package {offer.dist.name if offer.dist else offer.module}"


SENSORS = Kinds(
    "sensor",
    Sensor,
    SensorSettings,
    {
        "checkin": "sensors.probes.checkin:CheckInSensor",
        "command": "sensors.probes.command:CommandSensor",
        "container": "sensors.containers.sensor:ContainerSensor",
        "dns": "sensors.probes.dns:DnsSensor",
        "file": "sensors.probes.file:FileSensor",
        "fleet": "sensors.fleet:FleetSensor",
        "host": "sensors.host.sensor:HostSensor",
        "http": "sensors.probes.http:HttpSensor",
        "journald": "sensors.logs.journald:JournaldSensor",
        "links": "sensors.links.sensor:LinksSensor",
        "log": "sensors.logs.files:LogSensor",
        "mqtt": "sensors.mqtt.devices:MqttSensor",
        "storage": "sensors.storage.sensor:StorageSensor",
        "systemd": "sensors.systemd.sensor:SystemdSensor",
        "ping": "sensors.probes.ping:PingSensor",
        "sites": "sensors.sites.sensor:SitesSensor",
        "tcp": "sensors.probes.tcp:TcpSensor",
        "teslamate": "sensors.mqtt.teslamate:TeslaMateSensor",
    },
)
ACTIONS = Kinds(
    "action",
    Actuator,
    ActionSettings,
    {
        "command": "actuators.command:CommandActuator",
        "edit": "actuators.edit:EditActuator",
        "free_space": "actuators.free_space:FreeSpaceActuator",
        "git": "actuators.files.git:GitActuator",
        "http": "actuators.http:HttpActuator",
        "mqtt": "actuators.mqtt:MqttActuator",
        "patch": "actuators.files.patch:PatchActuator",
        "restart": "actuators.restart:RestartActuator",
        "restore": "actuators.restore:RestoreActuator",
        "throttle": "actuators.throttle:ThrottleActuator",
    },
)
