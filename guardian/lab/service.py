"""The process that plays a service: it answers every request on a loopback port with 200."""

import socket
import sys
from contextlib import suppress


def serve(port: int) -> None:
    with socket.create_server(("127.0.0.1", port)) as server:
        print("listening", flush=True)
        while True:
            with suppress(OSError), server.accept()[0] as client:
                client.recv(65536)
                client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok")


if __name__ == "__main__":
    serve(int(sys.argv[1]))
