"""The table of an `mqtt` sensor."""

from datetime import timedelta

from sensors.base import SensorSettings
from sensors.keyed import is_keyed
from sensors.mqtt.listening import check_filter
from sensors.mqtt.topics import wildcards


class MqttSensorSettings(SensorSettings, kw_only=True, frozen=True):
    topic: str
    field: str | None = None
    key_field: tuple[str, ...] = ()
    only: tuple[str, ...] = ()  # keys, as globs
    stale_after: timedelta = timedelta(minutes=15)
    alive: str | None = None
    unit: str = ""

    def __post_init__(self) -> None:
        check_filter("topic", self.topic)
        is_keyed(self.field, self.key_field)
        if self.stale_after <= timedelta(0):
            raise ValueError("stale_after: must be longer than 0s")
        if self.alive is not None:
            check_filter("alive", self.alive)
            if wildcards(self.alive) not in (0, wildcards(self.topic)):
                raise ValueError("alive: needs as many wildcards as `topic`, or none")
