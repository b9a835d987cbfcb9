"""Asks the kernel for its sockets, as `ss` does. /proc/net has neither backlogs nor a Unix socket's peer."""

import errno
import os
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

# From linux/netlink.h, sock_diag.h, inet_diag.h and unix_diag.h.
ESTABLISHED, UNCONNECTED, LISTENING = 1, 7, 10
_SOCK_DIAG, _BY_FAMILY, _DUMP, _ERROR, _DONE = 4, 20, 0x301, 2, 3
_SHOW_NAME_PEER_QUEUE, _NAME, _PEER, _QUEUE = 0x15, 0, 2, 4
_HEAD = struct.Struct("=IHHII")


class InetRow(NamedTuple):
    host: str
    port: int
    peer_host: str
    peer_port: int
    queue: int
    backlog: int
    inode: int


class UnixRow(NamedTuple):
    path: str  # an abstract name starts with "@"
    peer: int  # the other end's inode
    queue: int
    backlog: int
    inode: int


def inet_rows(protocol: int, state: int) -> Iterator[InetRow]:
    for family, size in (socket.AF_INET, 4), (socket.AF_INET6, 16):
        for row in _dump(struct.pack("=BBxxI48x", family, protocol, 1 << state)):
            port, peer_port = struct.unpack_from("!HH", row, 4)
            host, peer = (socket.inet_ntop(family, row[at : at + size]) for at in (8, 24))
            queue, backlog, _, inode = struct.unpack_from("=IIII", row, 56)
            yield InetRow(_plain(host), port, _plain(peer), peer_port, queue, backlog, inode)


def unix_rows(state: int) -> Iterator[UnixRow]:
    for row in _dump(struct.pack("=BxxxI4xI8x", socket.AF_UNIX, 1 << state, _SHOW_NAME_PEER_QUEUE)):
        parts, at = {}, 16
        while at < len(row):
            size, kind = struct.unpack_from("=HH", row, at)
            parts[kind] = row[at + 4 : at + size]
            at += _padded(size)
        path = parts.get(_NAME, b"").rstrip(b"\0").replace(b"\0", b"@").decode(errors="replace")
        (peer,) = struct.unpack("=I", parts.get(_PEER, bytes(4)))
        queue, backlog = struct.unpack("=II", parts.get(_QUEUE, bytes(8)))
        yield UnixRow(path, peer, queue, backlog, *struct.unpack_from("=I", row, 4))


def _dump(request: bytes) -> Iterator[bytes]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _SOCK_DIAG) as link:
        link.settimeout(5)
        link.send(_HEAD.pack(_HEAD.size + len(request), _BY_FAMILY, _DUMP, 1, 0) + request)
        while True:
            data, at = link.recv(65536), 0
            while at < len(data):
                size, kind, *_ = _HEAD.unpack_from(data, at)
                body = data[at + _HEAD.size : at + size]
                if kind in (_DONE, _ERROR):
                    code = -struct.unpack_from("=i", body)[0]
                    if code not in (0, errno.ENOENT):  # a kernel may be built without one family
                        raise OSError(code, os.strerror(code))
                    return
                yield body
                at += _padded(size)


def _padded(size: int) -> int:
    return (size + 3) & ~3


def _plain(host: str) -> str:
    """An IPv6 socket spells its IPv4 peers in a way of its own."""
    return host.removeprefix("::ffff:") if "." in host else host
