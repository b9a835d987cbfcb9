import socket
import threading
import time
from contextlib import ExitStack, suppress
from datetime import timedelta
from http.server import BaseHTTPRequestHandler

import psutil
import pytest

from guardian.lab.broker import free_port
from sensors.probes.command import CommandSensor
from sensors.probes.http import HttpSensor
from sensors.probes.tcp import TcpSensor
from tests.certificates import make_certificate, make_home_ca
from tests.sensors.rig import Rig
from tests.servers import serving
from tests.waiting import until

BRIEF = timedelta(milliseconds=300)


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response({"/broken": 503, "/moved": 302}.get(self.path, 200))
        self.send_header("Location", "/broken")
        self.end_headers()
        with suppress(OSError):
            while self.path == "/trickle":
                self.wfile.write(b" ")
                threading.Event().wait(0.02)
            self.wfile.write(b'{"queue": {"depth": 7}, "lat": 52.5}')

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(*certificate):
            server = stack.enter_context(serving(Site, certificate))
            return f"http{'s' if certificate else ''}://127.0.0.1:{server.server_port}"

        yield start


def test_http_reads_status_body_and_field(serve):
    url = serve()
    rig = Rig(HttpSensor, "web", url=f"{url}/caf\u00e9 1?a=b", field="queue.depth", contains="queue")
    assert [rig.get(ending).value for ending in ("", ".status", ".value")] == [True, 200, 7]
    assert rig.get(".latency").value > 0
    Rig(HttpSensor, "web", url=url, contains="ready").expect(False, detail="without 'ready'")
    Rig(HttpSensor, "web", url=f"{url}/moved").expect(302.0, ".status")
    Rig(HttpSensor, "web", url=f"{url}/broken", status=(503,)).expect(True)
    broken = Rig(HttpSensor, "web", url=f"{url}/broken", field="queue.depth")
    assert [broken.get(ending).value for ending in ("", ".status", ".value")] == [False, 503, None]
    assert Rig(HttpSensor, "web", url=url, field="lat").get(".value").private


def test_the_timeout_is_a_total_deadline(serve):
    url, began = serve(), time.monotonic()
    Rig(HttpSensor, "slow", url=f"{url}/trickle", contains="x", timeout=BRIEF).expect(False, detail="within")
    assert time.monotonic() - began < 5
    until(lambda: "probe-slow" not in {thread.name for thread in threading.enumerate()})


def test_https_checks_the_certificate_and_counts_its_days(serve, tmp_path):
    cert, key = make_certificate(tmp_path, days=30)
    url = serve(cert, key)
    Rig(HttpSensor, "web", url=url, ca_file=cert).expect(30.0, ".cert_days")
    Rig(HttpSensor, "web", url=url).expect(False, detail="certificate verify failed")
    unverified = Rig(HttpSensor, "web", url=url, verify=False)
    unverified.expect(True)
    assert unverified.get(".cert_days").value == pytest.approx(30, abs=0.1)
    Rig(HttpSensor, "web", url=url, ca_file=tmp_path / "none").expect(None, detail="ca_file")


def test_a_refused_connection_is_a_known_false():
    port = free_port()
    Rig(HttpSensor, "web", url=f"http://127.0.0.1:{port}").expect(False, detail="refused")
    rig = Rig(TcpSensor, "db", host="127.0.0.1", port=port)
    rig.expect(False, detail="refused")
    rig.expect(None, ".latency")
    with socket.create_server(("127.0.0.1", port)):
        rig.poll().expect(True)


@pytest.mark.parametrize(
    "wrong", [{"url": "ftp://a"}, {"url": "http://u:p@a"}, {"headers": {"A": "b\r\nC: d"}}]
)
def test_wrong_http_settings_name_their_key(wrong):
    with pytest.raises(ValueError, match=f"^{next(iter(wrong))}: "):
        HttpSensor.Settings(**{"url": "http://a"} | wrong)


def command(script, **settings):
    return Rig(CommandSensor, "job", argv=("sh", "-c", script), **settings)


@pytest.mark.parametrize(
    ("script", "settings", "values"),
    [
        ("echo 42; echo noise >&2", {}, [True, 0, 42]),
        ("exit 1", {}, [False, 1, None]),
        ("echo 'WARNING - busy | load1=4.5;4;8 load5=2'; exit 1", {}, [False, 1, 4.5]),
        ("echo \"OK|a=1 'free space'=80%;90\"", {"field": "free space"}, [True, 0, 80]),
        ("echo 'UNKNOWN | a=1'; exit 3", {}, [None, None, None]),
        ("exit 3", {"unknown_status": ()}, [False, 3, None]),
        ("""echo '{"a": {"b": 2}}'""", {"field": "a.b"}, [True, 0, 2]),
        ("echo ${LAB_SECRET:-unset} $GIVEN", {"env": {"GIVEN": "x"}}, [True, 0, "unset x"]),
        ("yes | head -c 5000000 >&2; echo 1", {}, [True, 0, 1]),
    ],
)
def test_a_command_gives_its_status_and_value(script, settings, values, monkeypatch):
    monkeypatch.setenv("LAB_SECRET", "leaked")
    rig = command(script, **settings)
    assert [rig.get(ending).value for ending in ("", ".status", ".value")] == values
    assert len(rig.get().detail) < 600


def test_a_command_that_hangs_is_ended_with_its_children(tmp_path):
    command("sleep 60 & echo $! > pid; wait", timeout=BRIEF, cwd=tmp_path).expect(None, detail="within")
    pid = int((tmp_path / "pid").read_text())

    def ended():
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        return True

    until(ended)


def test_a_missing_program_is_unknown_and_a_position_is_not_quoted():
    Rig(CommandSensor, "job", argv=("/no/such/program",)).expect(None, detail="No such file")
    rig = command("""echo '{"latitude": 52.5, "speed": 3}'""", field="speed")
    assert rig.get(".value").value == 3
    assert "52.5" not in repr(rig.readings)


def test_a_home_made_ca_is_trusted_on_every_python(serve, tmp_path):
    ca, cert, key = make_home_ca(tmp_path / "ca")
    Rig(HttpSensor, "web", url=serve(cert, key).replace("127.0.0.1", "localhost"), ca_file=ca).expect(True)


def test_a_star_gives_a_value_for_each_key_and_follows_them(tmp_path):
    answer = tmp_path / "answer"

    def after(text):
        answer.write_text(text)
        found = jobs.poll().readings.items()
        return {key: each.value for (name, key), each in found if name == "jobs.value"}

    jobs = Rig(CommandSensor, "jobs", argv=("cat", str(answer)), field="jobs.*.late", key_field=("name",))
    assert after("") == {"": None}
    assert after('{"jobs": [{"name": "a", "late": 1}, {"name": "b", "late": 2}]}') == {"a": 1, "b": 2}
    assert after('{"error": "busy"}') == {"a": None, "b": None}
    assert after('{"jobs": [{"name": "b", "late": 3}]}') == {"b": 3}
    assert after('{"jobs": []}') == {}
