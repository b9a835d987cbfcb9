import os
import socketserver
import struct
import threading
import time

import pytest

from sensors.probes.dns import DnsSensor
from sensors.probes.file import FileSensor
from sensors.probes.ping import PingSensor
from tests.sensors.rig import Rig


def test_a_glob_gives_the_newest_file_and_leaves_out_hidden_drafts(tmp_path):
    (folder := tmp_path / "[old] backups").mkdir()
    backup = Rig(FileSensor, "backup", path=folder / "*.gz")
    backup.expect(False, detail="nothing matches")
    assert backup.get(".age").value is None
    for name, hours in ("a.gz", 30), ("b.gz", 54), (".c.gz", 0), ("d.txt", 0):
        (folder / name).write_bytes(bytes(hours))
        os.utime(folder / name, (0, time.time() - hours * 3600))
    backup.poll().expect(True, detail="a.gz was written 30h ago")
    assert [round(backup.get(each).value) for each in (".age", ".size", ".count")] == [30, 30, 2]
    Rig(FileSensor, "one", path=folder / "b.gz").expect(54.0, ".size")


class NameServer(socketserver.BaseRequestHandler):
    def handle(self):
        query, link = self.request
        alias = b"\xc0\x0c" + struct.pack("!HHIH", 5, 1, 60, 3) + b"\x01x\0"
        address = b"\x01x\0" + struct.pack("!HHIH", 1, 1, 60, 4) + bytes([192, 0, 2, 7])
        answers = {b"nas": alias + address, b"cut": alias + address[:-2]}.get(query[13:16], b"")
        head = struct.pack("!5H", 0x8180 if answers else 0x8183, 1, 2 * bool(answers), 0, 0)
        link.sendto(query[:2] + head + query[12:] + answers, self.client_address)


def test_a_name_server_is_asked_directly():
    with socketserver.UDPServer(("127.0.0.1", 0), NameServer) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def ask(name, **more):
            return Rig(DnsSensor, "dns", **more, server="127.0.0.1", port=server.server_address[1], host=name)

        ask("nas.lan.", expect="192.0.2.7").expect("192.0.2.7", ".value")
        ask("nas.lan", expect="192.0.2.8").expect(False, detail="is 192.0.2.7, not 192.0.2.8")
        ask("other.lan").expect(False, detail="NXDOMAIN")
        ask("cut.lan").expect(False, detail="broken answer")
        server.shutdown()


@pytest.mark.parametrize(
    ("kind", "settings", "key"),
    [
        (DnsSensor, {"host": "https://example.org"}, "host"),
        (DnsSensor, {"host": "a..b"}, "host"),
        (DnsSensor, {"host": "a", "expect": "::1"}, "expect"),
        (PingSensor, {"host": "-f"}, "host"),
    ],
)
def test_a_bad_name_is_refused(kind, settings, key):
    with pytest.raises(ValueError, match=f"^{key}: "):
        kind.Settings(**settings)
