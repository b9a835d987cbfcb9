"""A stand-in for systemd in a temporary folder, with the properties of org.freedesktop.systemd1(5)."""

import os
import socket
import threading
from contextlib import suppress
from itertools import count

from jeepney import DBusAddress, HeaderFields, Parser, new_method_return, new_signal

from machine.units import name_at, path_of

RUNNING = {"LoadState": "loaded", "ActiveState": "active", "SubState": "running", "Type": "simple"}
_SIGNATURES = {str: "s", bool: "b", int: "t", list: "as"}


class Manager:
    """It listens where both root and an ordinary account look for the system's."""

    def __init__(self, run):
        self.units, self._clients, self._lock, self._serials = {}, [], threading.Lock(), count(1)
        path = run / ("dbus/system_bus_socket" if os.geteuid() else "systemd/private")
        for folder in path.parent, run / "systemd/system":
            folder.mkdir(parents=True, exist_ok=True)
        self._server = socket.create_server(str(path), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def set(self, name, **properties):
        with self._lock:
            unit = self.units[name] = self.units.get(name, RUNNING | {"Id": name}) | properties
            for changed in {"Result": unit.get("Result", "success")}, unit:
                origin = DBusAddress(path_of(name), interface="org.freedesktop.DBus.Properties")
                signal = new_signal(origin, "PropertiesChanged", "sa{sv}as", ("", _variants(changed), []))
                for client in self._clients:
                    client.sendall(signal.serialise(next(self._serials)))

    def close(self):
        with self._lock:
            for each in self._server, *self._clients:
                with suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._server.accept()[0],), daemon=True).start()

    def _serve(self, client):
        parser = Parser()
        with client, suppress(OSError):
            client.recv(256)
            # As systemd may, it sends a signal in one piece with its greeting.
            early = new_signal(
                DBusAddress("/", interface="org.freedesktop.systemd1.Manager"), "StartupFinished"
            )
            client.sendall(b"OK 0123456789abcdef0123456789abcdef\r\n" + early.serialise(1) * 5)
            with self._lock:
                self._clients.append(client)
            while data := client.recv(4096):
                for call in parser.feed(data):
                    with self._lock:
                        client.sendall(self._answer(call).serialise(next(self._serials)))
            with self._lock:
                self._clients.remove(client)

    def _answer(self, call):
        method, name = call.header.fields[HeaderFields.member], name_at(call.header.fields[HeaderFields.path])
        if method == "GetAll":
            absent = {"Id": name, "LoadState": "not-found", "ActiveState": "inactive", "SubState": "dead"}
            return new_method_return(call, "a{sv}", (_variants(self.units.get(name, absent)),))
        if method == "ListUnitsByPatterns":
            rows = [
                (u["Id"], "", u["LoadState"], u["ActiveState"], u["SubState"]) for u in self.units.values()
            ]
            return new_method_return(call, "a(sssss)", (rows,))
        return new_method_return(call)


def _variants(properties):
    return {name: (_SIGNATURES[type(value)], value) for name, value in properties.items()}
