"""What an MQTT sensor keeps of its devices."""

import msgspec

from sensors.base import Value


class Heard(msgspec.Struct, array_like=True):
    """The last word of one device."""

    key: str
    private: bool
    value: Value | None = None
    cause: str = ""
    at: float = 0.0
    is_ageless: bool = False  # it is a retained message, from nobody knows when
    replayed: Value | None = None  # the last retained message
    is_live: bool = False  # heard on this connection
    is_remembered: bool = False  # from before a restart, so that `alive` cannot vouch for it
    member: str = ""  # the end of its key, where one topic has several readings

    @property
    def device(self) -> str:
        """The part of its key that the topic gave."""
        return self.key.removesuffix(self.member).removesuffix("/") if self.member else self.key


class KnownDevices(msgspec.Struct):
    """The cursor: a device that falls silent at a restart must still be missed."""

    source: tuple[str, str | None]  # the topic and field, since other ones mean other devices
    until: float
    heard: dict[str, Heard]  # by topic, and member if any
    forgotten: list[str] = []
