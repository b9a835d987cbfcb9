"""Each recipe of docs/cookbook.md meets its fault. Those with [discover] are in tests/host/test_manual.py."""

import os
import re
import shlex
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import pytest

from guardian.lab.broker import free_port
from tests.home import GUARDIAN, HEAT
from tests.host.manual import blocks

PAGE = "docs/cookbook.md"
BROKER = "mqtt://localhost:1883"
HOUR = 3600


def cook(home, heading, *places):
    """Runs the recipe, with each of its paths and addresses changed to one of the test's own."""
    (recipe,) = blocks(heading, PAGE, "toml")
    for theirs, ours in places:
        assert theirs in recipe
        recipe = recipe.replace(theirs, str(ours))
    assert not re.search(r'localhost|\.lan|192\.168|"/(srv|var|usr|opt)/', recipe)
    home.configure(recipe, top='timezone = "UTC"').simulate().settle()


def cook_with_broker(home, heading, broker):
    cook(home, heading, (BROKER, broker.url))
    home.wait(lambda: home.daemon.parts.broker.wait_ready(0))


def program(home, name, script):
    home.write(name, f"#!/bin/sh\n{script}\n")
    (home.folder / name).chmod(0o755)
    return f"./{name}"


def open_rules(home):
    return sorted(each["rule"] for each in home.status()["incidents"])


def has_read(home, sensor, count):
    readings = home.status()["sensors"].get(sensor, {}).get("readings", ())
    return sum(each["value"] is not None for each in readings) == count


@pytest.fixture
def app(home):
    """The address of a server that answers 503 while the file `broken` is there."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(503 if (home.folder / "broken").exists() else 200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_backup_that_did_not_run(home):
    home.write("backups/db-1.sql.gz", bytes(200_000))
    os.utime(home.folder / "backups/db-1.sql.gz", (time.time() - 27 * HOUR,) * 2)
    cook(home, "A backup that did not run", ("/srv/backups", "backups"))
    assert home.see("opened")["rule"] == "backup_old"
    home.write("backups/db-2.sql.gz", "")
    home.advance(40 * 60)
    assert home.wait(lambda: open_rules(home) == ["backup_small"])


def test_a_cron_job_on_another_machine(home):
    cook(home, "A cron job on another machine", ("192.168.1.5:8787", f"127.0.0.1:{free_port()}"))
    url = home.json("web")["checkins"]["offsite"]
    urlopen(f"{url}/2").close()
    assert "failed with status 2" in home.see("opened")["text"]
    urlopen(f"{url}/0").close()
    home.see("closed")
    home.clock.skip(27 * HOUR)
    assert "is late" in home.see("opened", 2)["text"]


def test_a_log_line_that_did_not_come(home):
    home.write("sync.log", "")
    cook(home, "A log line that did not come", ("/var/log/mail-sync.log", "sync.log"))
    home.advance(HOUR - 100)
    assert not home.events("opened")
    home.advance(200)
    home.see("opened")
    home.append("sync.log", "mail sync finished")
    assert home.see("closed")["rule"] == "no_sync"


def test_a_dead_sensor(home, broker, device):
    cook_with_broker(home, "A dead sensor", broker)
    device.publish("zigbee2mqtt/cellar", '{"battery": 80}')
    home.wait(lambda: has_read(home, "batteries", 1))
    home.advance(HOUR)
    device.publish("zigbee2mqtt/attic", '{"battery": 9}')
    assert home.see("opened")["key"] == "attic"
    home.advance(HOUR + 100)
    assert home.see("sensor_down")["text"] == "batteries[cellar] is unknown: it has stopped reporting"
    assert home.order("dismiss", "batteries[cellar]").ok
    assert home.wait(lambda: not home.status()["unknown"])


def test_a_racks_fan(home, broker, device):
    def report(degrees):
        device.publish("tele/rack/SENSOR", f'{{"DS18B20": {{"Temperature": {degrees}}}}}')

    def switched():
        return [text for _, text, _ in device.received]

    device.subscribe("cmnd/fan/POWER")
    cook_with_broker(home, "A rack's fan", broker)
    report(36.5)
    home.see("acted")
    assert home.wait(switched) == ["ON"]
    report(29.5)
    home.see("verified")
    assert home.wait(lambda: switched()[1:]) == ["OFF"]


def test_a_door_left_open_at_night(home, broker, device):
    home.clock.wall_skew = (21.5 * HOUR - time.time()) % (24 * HOUR)
    cook_with_broker(home, "A door left open at night", broker)
    device.publish("zigbee2mqtt/garage", '{"contact": false}')
    home.wait(lambda: has_read(home, "doors", 1))
    home.advance(20 * 60)
    assert not home.events("opened")
    home.advance(25 * 60)
    assert "The garage door is open" in home.see("opened")["text"]


def test_an_app_that_stops_answering(home, app):
    restart = program(home, "restart", "rm broken")
    cook(home, "An app that stops answering", ("localhost:3000", app), ("/opt/app/restart", restart))
    home.write("broken", "")
    home.advance(170)
    assert home.see("acted")["ok"]
    home.advance(30)
    assert home.see("closed")["how"] == "verified"


def test_a_burst_of_server_errors(home):
    line = '127.0.0.1 - - [02/Jan/2027:03:00:00 +0000] "GET /shop HTTP/1.1" {} 150 "-" "curl/8"'
    home.write("access.log", "")
    cook(home, "A burst of server errors", ("/var/log/nginx/access.log", "access.log"))
    home.append("access.log", *[line.format(502), line.format(200)] * 9)
    home.wait(lambda: home.status()["sensors"]["access"].get("lines") == 18)
    assert not home.events("opened")
    home.append("access.log", line.format(500))
    assert home.see("opened")["rule"] == "server_errors"


def test_one_alarm_when_the_nas_is_down(home, app):
    with socket.socket() as ssh:
        ssh.bind(("127.0.0.1", 0))  # it refuses connections until it listens
        home.write("broken", "")
        places = ("nas.lan:2283", app), ("nas.lan", "127.0.0.1"), ("= 22", f"= {ssh.getsockname()[1]}")
        cook(home, "One alarm when the NAS is down", *places)
        home.advance(70)
        assert home.see("joined")["rule"] == "photos_down"
        assert open_rules(home) == ["nas_down"]
        ssh.listen(4096)
        home.see("closed")
        home.advance(20)
        assert home.see("opened", 2)["rule"] == "photos_down"


def test_a_nagios_plug_in(home):
    check = program(home, "check_apt", "echo 'APT WARNING: 3 packages available|upgrades=3'; exit 1")
    cook(home, "A Nagios plug-in", ("/usr/lib/nagios/plugins/check_apt", check))
    assert "3 packages available" in str(home.see("opened"))


def test_planned_work(home):
    once, weekly = blocks("Planned work", PAGE)
    home.write("heat", 20)
    home.configure(HEAT).start()
    wait = "until grep -qs '\"opened\"' var/journal/*; do sleep 0.1; done"
    work = program(home, "work", f"echo 99 > heat; {wait}")
    for typed in once.replace("apt-get -y upgrade", work), weekly:
        assert "apt-get" not in typed
        argv = [GUARDIAN, *shlex.split(typed)[1:]]
        subprocess.run(argv, cwd=home.folder, env=home.environment, check=True, timeout=60)
        assert home.see("opened")["silenced"]
        assert "still wrong" in home.see("reminder")["text"]
    assert [each["window"] for each in home.json("silence")] == ["sun 02:00-04:00"]
