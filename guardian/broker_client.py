"""paho's client, set up from the settings for a single connection."""

import os
import ssl
from collections.abc import Callable

from paho.mqtt.client import PUBLISH, Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion

from guardian.broker_settings import MqttSettings

Receiver = Callable[[str, bytes, bool], None]

CONNECT_TIMEOUT = 5.0
RETAINED = 1


class BrokerClient(Client):
    def __init__(self, settings: MqttSettings, version: MQTTProtocolVersion, deliver: Receiver) -> None:
        name = f"guardian{os.urandom(6).hex()}"
        super().__init__(CallbackAPIVersion.VERSION2, name, protocol=version, reconnect_on_failure=False)
        self._deliver = deliver
        self._no_properties = b"\0" if version is MQTTProtocolVersion.MQTTv5 else b""
        self.on_message = lambda _client, _data, got: deliver(got.topic, bytes(got.payload), got.retain)
        self.connect_timeout = CONNECT_TIMEOUT
        self.max_inflight_messages = 0  # no limit, so no queue
        self.username_pw_set(settings.username, settings.password)
        if settings.tls:
            tls = ssl.create_default_context(cafile=settings.ca_file)
            if settings.cert_file:
                tls.load_cert_chain(settings.cert_file, settings.key_file, password="")  # never prompts
            self.tls_set_context(tls)

    def _handle_publish(self) -> MQTTErrorCode:
        """A short cut for the usual message: QoS 0 and no properties. All others take paho's way.

        paho builds its tables of MQTT 5 properties anew for each message, which halves the intake.
        """
        header, packet = self._in_packet["command"], bytes(self._in_packet["packet"])
        topic_end = 2 + int.from_bytes(packet[:2])
        if header & ~RETAINED != PUBLISH or not packet.startswith(self._no_properties, topic_end):
            return super()._handle_publish()
        payload = packet[topic_end + len(self._no_properties) :]
        self._deliver(packet[2:topic_end].decode(errors="replace"), payload, bool(header & RETAINED))
        return MQTTErrorCode.MQTT_ERR_SUCCESS
