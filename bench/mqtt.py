"""MQTT messages in, through Mosquitto: beside bare paho, and as a flood."""

import json
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from subprocess import PIPE

from bench.contestants import Guardian, mosquitto, started
from bench.meter import cpu, memory, peak_memory, until
from bench.reaction import Alarm
from bench.report import ROUNDS, Row, Trial, expect
from sensors.mqtt.devices import MOST_DEVICES

_CONNECT = b"\x10\x0c\0\x04MQTT\x04\x02\0\0\0\0"
_PING = b"\xc0\0"


def tables(port: int, topic: str) -> str:
    return f"""
        [mqtt]
        url = "mqtt://127.0.0.1:{port}"
        [sensor.rack]
        type = "mqtt"
        topic = "{topic}"
        field = "DS18B20.Temperature"
        [rule.rack_hot]
        watch = "rack"
        above = 80
    """


def packet(n: int, devices: int, root: str = "tele") -> bytes:
    """A Tasmota report at QoS 0, as raw bytes: no client library sends them fast enough."""
    topic = f"{root}/rack{n % devices}/SENSOR".encode()
    report = {"Time": "2027-01-01T10:00:00", "DS18B20": {"Temperature": 40 + n % 100 / 10}, "TempUnit": "C"}
    body = len(topic).to_bytes(2) + topic + json.dumps(report).encode()
    return bytes([0x30, len(body)]) + body  # one length byte holds up to 127


@contextmanager
def connected(port: int) -> Iterator[socket.socket]:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        connection.sendall(_CONNECT)
        connection.recv(4)
        yield connection
        connection.sendall(_PING)
        connection.recv(2)  # the broker has taken all that came before


def publish(port: int, count: int, devices: int = 1, root: str = "tele") -> None:
    packets = [packet(n, devices, root) for n in range(max(devices, min(count, 100)))]
    with connected(port) as connection:
        connection.sendall(b"".join(packets) * (count // len(packets)))


def intake(trial: Trial) -> Iterator[Row]:
    count = trial.size(50_000, 10_000)

    def rate(pid: int, root: str, wait: Callable[[int], object]) -> float:
        spent = []
        for round in range(1, ROUNDS + 1):
            before = cpu(pid)
            publish(port, count, root=root)
            wait(round * count)
            spent.append(cpu(pid) - before)
        return count / median(spent)

    with mosquitto(trial.folder) as port:
        with Guardian(trial.room("guardian"), tables(port, "tele/rack0/SENSOR")) as guardian:
            ours = rate(guardian.pid, "tele", lambda total: wait_for(guardian, total))
            expect("the last value", guardian.status()["sensors"]["rack"]["value"], 49.9)
        script = Path(__file__).with_name("peer_paho.py")
        with started(
            sys.executable, "-P", script, str(port), "bare/rack0/SENSOR", str(count), stdout=PIPE
        ) as paho:
            said = paho.stdout
            assert said
            expect("paho", said.readline(), b"subscribed\n")
            theirs = rate(paho.pid, "bare", lambda _: expect("paho", said.readline(), b"done\n"))
    yield Row("MQTT messages in", "per CPU-s", ours, "bare paho", theirs, least=0.6)


def wait_for(guardian: Guardian, messages: int) -> None:
    until(lambda: guardian.counter("rack", "messages") == messages, f"{messages} messages")


def flood(trial: Trial) -> Iterator[Row]:
    count, devices = trial.size(400_000, 100_000), 2 * MOST_DEVICES
    alarm = Alarm(trial.room("alarm"), 5)
    with (
        mosquitto(trial.folder) as port,
        Guardian(trial.room("guardian"), tables(port, "tele/+/SENSOR"), alarm.tables()) as guardian,
    ):
        publish(port, count // 10, devices)
        wait_for(guardian, count // 10)
        early, before = memory(guardian.pid), cpu(guardian.pid)
        publish(port, count, devices)
        delays = alarm.ring_all(0.05)
        expect("the flood outlasted the alarms", guardian.counter("rack", "messages") < count * 1.1, True)
        wait_for(guardian, count + count // 10)
        work = f"MQTT flood, {count:,} messages of {devices:,} devices"
        yield Row(work, "per CPU-s", count / (cpu(guardian.pid) - before))
        yield Row("Flood: peak memory", "MiB", peak_memory(guardian.pid), "after a tenth as many", early)
        yield Row("Flood: another sensor's line to action, worst of 5", "ms", max(delays))
        dropped = guardian.status()["sensors"]["rack"]["dropped"]
        expect("drops", dropped, (count + count // 10) // 2)
        yield Row(f"Flood: drops that `status` shows, past {MOST_DEVICES:,} devices", "messages", dropped)
