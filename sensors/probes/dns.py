"""Whether a name resolves: as it does for any program here, or at one name server."""

import ipaddress
import os
import re
import socket
import struct
from contextlib import suppress
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from plumbing.words import UP_DOWN
from sensors.probes.base import NetworkProbe, ProbeSettings, Results

RECORDS = {"A": (1, socket.AF_INET), "AAAA": (28, socket.AF_INET6)}
REFUSALS = {2: "the server failed (SERVFAIL)", 3: "there is no such name (NXDOMAIN)", 5: "the server refused"}
TRIES = 3  # a datagram may be lost


class DnsSettings(ProbeSettings, kw_only=True, frozen=True):
    host: str
    server: Annotated[str, Meta(min_length=1)] | None = None
    port: Annotated[int, Meta(ge=1, le=65535)] = 53
    record: Literal["A", "AAAA"] = "A"
    expect: str | None = None  # an address that must be among the answers

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            is_name = re.fullmatch(rb"[\w.-]{1,254}", self.host.encode("idna"))
        except UnicodeError:
            is_name = None
        if not is_name:
            raise ValueError('host: must be a host name, such as "example.org"')
        if self.port != 53 and not self.server:
            raise ValueError("port: needs a server")
        if self.expect is not None:
            try:
                socket.inet_pton(RECORDS[self.record][1], self.expect)
            except (OSError, ValueError):
                raise ValueError(
                    f"expect: must be an address that an {self.record} record can hold"
                ) from None


class DnsSensor(NetworkProbe):
    Settings = DnsSettings
    settings: DnsSettings
    endings: ClassVar = {"": UP_DOWN, ".latency": "ms", ".value": ""}

    def check(self) -> Results:
        settings = self.settings
        asked = settings.host + (f" at {settings.server}" if settings.server else "")
        try:
            addresses, latency = self.timed(self._ask_server if settings.server else self._ask_system)
        except (OSError, UnicodeError) as error:
            return {"": (False, f"{asked}: {error}")}
        if not addresses:
            return {"": (False, f"{asked} has no {settings.record} record"), ".latency": (latency, "")}
        value = ", ".join(sorted(addresses))
        is_right = not settings.expect or ipaddress.ip_address(settings.expect) in map(
            ipaddress.ip_address, addresses
        )
        said = f"{asked} is {value}" + ("" if is_right else f", not {settings.expect}")
        return {"": (is_right, said), ".latency": (latency, ""), ".value": (value, "")}

    def _ask_system(self) -> set[str]:
        family = RECORDS[self.settings.record][1]
        return {str(each[4][0]) for each in socket.getaddrinfo(self.settings.host, None, family)}

    def _ask_server(self) -> set[str]:
        settings, id = self.settings, os.urandom(2)
        labels = settings.host.encode("idna").rstrip(b".").split(b".")
        question = b"".join(bytes([len(each)]) + each for each in labels) + b"\0"
        question += struct.pack("!HH", RECORDS[settings.record][0], 1)
        family, *_, address = socket.getaddrinfo(settings.server, settings.port, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as link:
            link.connect(address)
            link.settimeout(self.timeout / TRIES)
            for _ in range(TRIES):
                link.send(id + struct.pack("!5H", 0x100, 1, 0, 0, 0) + question)  # with recursion
                with suppress(TimeoutError):
                    if (reply := link.recv(4096)).startswith(id):
                        return _addresses(reply, 12 + len(question), settings.record)
        raise TimeoutError


def _addresses(reply: bytes, at: int, record: str) -> set[str]:
    """The answers start at `at`. The layout is that of RFC 1035, section 4.1."""
    (wanted, family), found = RECORDS[record], set()
    try:
        if code := reply[3] & 15:
            raise OSError(REFUSALS.get(code, f"the server gave the error {code}"))
        for _ in range(int.from_bytes(reply[6:8])):
            while 0 < reply[at] < 0xC0:  # the labels of a name, which ends in a zero or a pointer
                at += 1 + reply[at]
            at += 2 if reply[at] else 1
            kind, size = struct.unpack_from("!H6xH", reply, at)
            at += 10 + size
            if kind == wanted:
                found.add(socket.inet_ntop(family, reply[at - size : at]))
    except (IndexError, ValueError, struct.error):
        raise OSError("the server gave a broken answer") from None
    return found
