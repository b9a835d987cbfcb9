"""Who listens on this host, and who is connected to whom. Nothing here connects to anything."""

import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from machine.socket_table import ESTABLISHED, LISTENING, UNCONNECTED, inet_rows, unix_rows

EVERYWHERE = ("0.0.0.0", "::")


class Listener(Struct, frozen=True):
    protocol: str  # "tcp", "udp" or "unix"
    host: str  # an IP address, or a Unix socket's path
    port: int
    queue: int  # connections that wait to be accepted
    backlog: int  # how many may wait
    inode: int
    pid: int = 0  # its first holder, which is 1 only if systemd alone holds it; 0 if that cannot be seen

    @property
    def address(self) -> str:
        """As `depends_on` has it."""
        if self.protocol == "unix":
            return socket_address(self.host)
        return f"{'port' if self.protocol == 'tcp' else 'udp'}:{self.port}"


class Connection(Struct, frozen=True):
    pid: int  # of the client
    address: str  # of the listener: "port:5432" or "socket:/run/x.sock"


def socket_address(path: str) -> str:
    """/var/run is a link to /run, and programs use both names."""
    return f"socket:{path.removeprefix('/var') if path.startswith('/var/run/') else path}"


def tcp_listeners() -> list[Listener]:
    """Without their processes, which makes it cheap enough for every tick."""
    return _inet_listeners("tcp", socket.IPPROTO_TCP, LISTENING)


def listeners() -> list[Listener]:
    """Those of this network namespace. It reads every process's open files."""
    found = tcp_listeners() + _inet_listeners("udp", socket.IPPROTO_UDP, UNCONNECTED)
    found += [
        Listener("unix", row.path, 0, row.queue, row.backlog, row.inode) for row in unix_rows(LISTENING)
    ]
    holders = _holders(each.inode for each in found)
    return [replace(each, pid=_first(holders[each.inode])) for each in found]


def connections() -> list[Connection]:
    """Those with both ends on this host, each client and address once."""
    listening = {(each.host, each.port) for each in tcp_listeners()}
    rows = list(inet_rows(socket.IPPROTO_TCP, ESTABLISHED))
    ends = {(row.host, row.port) for row in rows}
    addresses = {
        row.inode: f"port:{row.peer_port}"
        for row in rows
        if (row.peer_host, row.peer_port) in ends
        and any((host, row.peer_port) in listening for host in (row.peer_host, *EVERYWHERE))
    }
    # The end that was accepted bears the listener's name.
    addresses |= {row.peer: socket_address(row.path) for row in unix_rows(ESTABLISHED) if row.path}
    holders = _holders(addresses)
    return list(dict.fromkeys(Connection(pid, to) for end, to in addresses.items() for pid in holders[end]))


def _inet_listeners(name: str, protocol: int, state: int) -> list[Listener]:
    rows = inet_rows(protocol, state)
    return [Listener(name, row.host, row.port, row.queue, row.backlog, row.inode) for row in rows]


def _holders(inodes: Iterable[int]) -> dict[int, set[int]]:
    holders: dict[int, set[int]] = {inode: set() for inode in inodes}
    by_link = {f"socket:[{inode}]": pids for inode, pids in holders.items()}
    for pid in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as files:
            for file in files:
                with suppress(OSError, KeyError):
                    by_link[os.readlink(file.path)].add(int(pid))  # noqa: PTH115
    return holders


def _first(pids: set[int]) -> int:
    """The parent, where workers share its socket."""
    pids = pids - {1} or pids
    return min((pid for pid in pids if _parent(pid) not in pids), default=0)


def _parent(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    except OSError:
        return 0
