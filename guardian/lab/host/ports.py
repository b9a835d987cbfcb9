"""Carries TCP connections from a host's loopback to this machine's, in threads of the caller."""

import ctypes
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

CLONE_NEWNET = 0x40000000
LOOPBACK = "127.0.0.1"


class LentPort:
    def __init__(self, namespace: Path, inside: int, outside: tuple[str, int]) -> None:
        self.outside = outside
        with ThreadPoolExecutor(1) as thread:  # which alone enters the namespace, and then ends
            self._listener = thread.submit(_listen_in, namespace, inside).result()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with self._listener, suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=(self._listener.accept()[0],), daemon=True).start()

    def _carry(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection(self.outside) as server:
            answers = threading.Thread(target=_copy, args=(server, client), daemon=True)
            answers.start()
            _copy(client, server)
            answers.join()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)


def _listen_in(namespace: Path, port: int) -> socket.socket:
    with namespace.open() as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return socket.create_server((LOOPBACK, port))


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
