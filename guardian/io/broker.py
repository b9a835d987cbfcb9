"""The one MQTT connection that sensors, actions and status topics share.

Each connection gets a new paho client, so nothing of an old one can be delivered late. The network
loop is ours because paho's wakes every second. One lock guards the client and the tables.
"""

import logging
import os
import select
import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from paho.mqtt.client import Client, topic_matches_sub
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from guardian.config.mqtt import MqttSettings
from guardian.io.broker_client import CONNECT_TIMEOUT, Receiver, explain, new_client

KEEPALIVE = 30
PATIENCE_WITH_5 = 1.0  # amqtt misreads an MQTT 5 greeting that has a will or a login, and waits for more
FIRST_RETRY, LONGEST_RETRY = 0.25, 5.0
CACHED_TOPICS = 4096
V5, V311 = MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311
VERSIONS = {"auto": (V5, V311), "5": (V5,), "3.1.1": (V311,)}

log = logging.getLogger(__name__)


class Broker:
    def __init__(self, settings: MqttSettings, will: tuple[str, str] | None = None) -> None:
        self._settings = settings
        self._will = will
        self._lock = threading.RLock()
        self._progress = threading.Condition(self._lock)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)
        self._client: Client | None = None  # only while the broker has accepted it
        self._alarm = -1  # an eventfd that wakes the network thread, valid while there is a client
        self._failure = ""
        self._refusal: ReasonCode | None = None
        self._subscriptions: dict[str, list[Receiver]] = {}
        self._receivers_of = lru_cache(CACHED_TOPICS)(self._match)
        self._on_refusal: dict[tuple[str, Receiver], Callable[[str], None]] = {}
        self._listeners: list[Callable[[], None]] = []
        self._unacknowledged: dict[int | None, str] = {}
        self._answers: dict[int, ReasonCode | None] = {}

    @property
    def problem(self) -> str:
        if self._client:
            return ""
        return f"the MQTT broker at {self._settings.url}: {self._failure or 'not connected yet'}"

    def start(self) -> None:
        self._thread.start()

    def wait_ready(self, timeout: float) -> bool:
        """Whether it is connected and subscribed. Does not wait on once an attempt has failed."""

        def ready() -> bool:
            return self._client is not None and not self._unacknowledged

        with self._progress:
            self._progress.wait_for(lambda: ready() or self._failure, timeout)
            return ready()

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
            if self._will:  # a clean disconnect suppresses the will
                with suppress(OSError):
                    self._send(*self._will, timeout=2, retain=True)
            connected = self._client is not None
            if self._client:
                self._client.disconnect()
                self._wake()
        if connected:
            self._thread.join(2)

    def subscribe(
        self, topic: str, receive: Receiver, refused: Callable[[str], None] = log.warning
    ) -> Callable[[], None]:
        def cancel() -> None:
            with self._lock:
                if receive not in (receivers := self._subscriptions.get(topic, [])):
                    return
                receivers.remove(receive)
                self._on_refusal.pop((topic, receive), None)
                self._receivers_of.cache_clear()
                if not receivers:
                    del self._subscriptions[topic]
                    if self._client:
                        self._client.unsubscribe(topic)
                        self._wake()

        with self._lock:
            self._subscriptions.setdefault(topic, []).append(receive)
            self._on_refusal[topic, receive] = refused
            self._receivers_of.cache_clear()
            self._request(topic)  # also for a known topic: the newcomer needs its retained message
        return cancel

    def on_change(self, changed: Callable[[], None]) -> Callable[[], None]:
        def cancel() -> None:
            with suppress(ValueError):
                self._listeners.remove(changed)

        self._listeners.append(changed)
        return cancel

    def publish(self, topic: str, payload: str | bytes, timeout: float) -> None:
        self._send(topic, payload, timeout, retain=False)

    def announce(self, topic: str, payload: str | bytes) -> None:
        """Sets a retained status topic. Dropped while offline, so announce again from `on_change`."""
        with self._lock:
            if self._client and not self._stopping.is_set():
                self._client.publish(topic, payload, retain=True)
                self._wake()

    def _send(self, topic: str, payload: str | bytes, timeout: float, retain: bool) -> None:
        with self._progress:
            client = self._client
            if client is None or client.socket() is None:
                raise ConnectionError(self.problem or "the connection to the MQTT broker was lost")
            answers = self._answers
            number = client.publish(topic, payload, qos=1, retain=retain).mid
            answers[number] = None
            self._wake()
            self._progress.wait_for(
                lambda: answers[number] is not None or self._client is not client, timeout
            )
            answer = answers.pop(number)
            if answer is None:
                self._abort(client)
                raise TimeoutError("the broker did not acknowledge the message")
            if answer.is_failure:
                raise PermissionError(f"the broker refused the message: {answer}")

    def _abort(self, client: Client) -> None:
        """Resets the connection, or the kernel would deliver what it holds when the network returns."""
        if isinstance(link := client.socket(), socket.socket):
            client.drop_out_messages()
            with suppress(OSError):
                link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                link.shutdown(socket.SHUT_RDWR)

    def _wake(self) -> None:
        os.eventfd_write(self._alarm, 1)

    def _request(self, topic: str) -> None:
        if self._client:
            self._unacknowledged[self._client.subscribe(topic)[1]] = topic
            self._wake()

    def _match(self, topic: str) -> tuple[Receiver, ...]:
        return tuple(
            receive
            for pattern, receivers in self._subscriptions.items()
            if pattern == topic or (("+" in pattern or "#" in pattern) and topic_matches_sub(pattern, topic))
            for receive in receivers
        )

    def _run(self) -> None:
        self._alarm = os.eventfd(0)
        delay = FIRST_RETRY
        while not self._stopping.is_set():
            began = time.monotonic()
            try:
                failure = self._connect_and_serve()
            except Exception as error:  # whatever went wrong, this thread must live to try again
                failure = explain(error, self._settings)
            with self._progress:
                news = failure != self._failure
                self._client, self._failure = None, failure
                self._progress.notify_all()
                if news:
                    self._tell_listeners()
            if time.monotonic() - began > KEEPALIVE:
                delay = FIRST_RETRY
            self._stopping.wait(delay)
            delay = min(delay * 2, LONGEST_RETRY)
        os.close(self._alarm)

    def _connect_and_serve(self) -> str:
        """Returns why the connection ended, or never came about."""
        versions = VERSIONS[str(self._settings.protocol)]
        if self._will and len(versions) > 1 and self._refuses_5():
            versions = (V311,)
        for version in versions:
            self._refusal = None
            client = self._new_client(version)
            self._converse(client, CONNECT_TIMEOUT if version is versions[-1] else PATIENCE_WITH_5)
            if self._client:
                return "the connection was lost"
            # Brokers without MQTT 5 say so, hang up or stay silent.
            if self._refusal is not None and self._refusal != "Unsupported protocol version":
                break
        if self._refusal is not None:
            return f"it refused the connection: {self._refusal}; check username and password in [mqtt]"
        return "it did not answer in MQTT; check the port, TLS and the client certificate"

    def _refuses_5(self) -> bool:
        """Asks without the will, so that amqtt says no at once instead of staying silent."""
        answers: list[ReasonCode] = []

        def answered(client: Client, _data: Any, _flags: Any, reason: ReasonCode, _more: Any) -> None:
            answers.append(reason)
            client.disconnect()

        probe = new_client(self._settings, V5, self._deliver)
        probe.on_connect = answered
        self._converse(probe, PATIENCE_WITH_5)
        return not answers or answers[0] == "Unsupported protocol version"

    def _new_client(self, version: MQTTProtocolVersion) -> Client:
        client = new_client(self._settings, version, self._deliver)
        if self._will:
            client.will_set(*self._will, qos=1, retain=True)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_publish = self._on_publish
        return client

    def _converse(self, client: Client, patience: float) -> None:
        client.connect(*self._settings.address, keepalive=KEEPALIVE)
        try:
            self._serve(client, patience)
        finally:
            with self._lock:
                if link := client.socket():
                    link.close()

    def _serve(self, client: Client, patience: float) -> None:
        if (link := client.socket()) is None:
            return
        secure = link if isinstance(link, ssl.SSLSocket) else None
        descriptor = link.fileno()
        poller = select.poll()
        poller.register(self._alarm, select.POLLIN)
        upkeep = time.monotonic() + patience
        while client.socket():
            poller.register(descriptor, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
            events = poller.poll(max(0, upkeep - time.monotonic()) * 1000)
            if (self._alarm, select.POLLIN) in events:
                os.eventfd_read(self._alarm)
            with self._lock:
                client.loop_read()
                while secure and client.socket() and secure.pending():  # decrypted, so poll cannot see it
                    client.loop_read()
                if client.want_write():
                    client.loop_write()
                if time.monotonic() >= upkeep:
                    if not self._client or self._stopping.is_set():
                        return
                    client.loop_misc()
                    upkeep = time.monotonic() + (client.keepalive or KEEPALIVE) / 3

    def _tell_listeners(self) -> None:
        for changed in tuple(self._listeners):
            try:
                changed()
            except Exception:
                log.exception("an MQTT connection listener failed")

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: ReasonCode, _more: Any) -> None:
        if reason.is_failure:
            self._refusal = reason
        elif self._stopping.is_set():
            client.disconnect()
        else:
            self._client, self._failure = client, ""
            self._unacknowledged, self._answers = {}, {}
            for topic in self._subscriptions:
                self._request(topic)
            self._tell_listeners()
            self._progress.notify_all()

    def _on_subscribe(
        self, _: Client, _data: Any, number: int, reasons: list[ReasonCode], _more: Any
    ) -> None:
        topic = self._unacknowledged.pop(number, "")
        if reasons[0].is_failure:
            why = f"the MQTT broker refused the subscription to {topic}: {reasons[0]}"
            for refused in [tell for (asked, _), tell in self._on_refusal.items() if asked == topic]:
                refused(why)
        self._progress.notify_all()

    def _on_publish(self, _: Client, _data: Any, number: int, reason: ReasonCode, _more: Any) -> None:
        if number in self._answers:
            self._answers[number] = reason
            self._progress.notify_all()

    def _deliver(self, topic: str, payload: bytes, retained: bool) -> None:
        for receive in self._receivers_of(topic):
            try:
                receive(topic, payload, retained)
            except Exception:
                log.exception("a receiver of %s failed", topic)
