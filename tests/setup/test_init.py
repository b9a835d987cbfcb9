import json
import os
import pty
import socket
import subprocess
import tomllib
from contextlib import closing
from http.server import BaseHTTPRequestHandler

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guardian.config.loading import load
from guardian.parts import Parts
from guardian.setup import discover
from guardian.setup.first_config import Found, compose
from state.clock import Clock
from tests.home import GUARDIAN
from tests.servers import serving


@pytest.fixture
def silent():
    """A port of our own that answers nothing, and tells whether anyone called."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


@pytest.fixture
def listing():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200 if self.path == "/v1/models" else 404)
            self.end_headers()
            self.wfile.write(json.dumps({"data": server.models}).encode())

    with serving(Handler) as server:
        server.url, server.models = f"http://127.0.0.1:{server.server_port}/v1", []
        yield server


@pytest.fixture
def init(home, silent):
    """Always names the addresses, so that no test reaches a real broker or model."""
    own = f"127.0.0.1:{silent.getsockname()[1]}"

    def run(*options, broker=f"mqtt://{own}", models=f"http://{own}/v1", stdin=subprocess.DEVNULL, status=0):
        places = "--broker", broker, "--model-url", models, "--logs", home.folder / "logs", "--listen", "1"
        argv = [GUARDIAN, "init", *places, *options]
        done = subprocess.run(argv, cwd=home.folder, stdin=stdin, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def built(path):
    with closing(Parts(load(path), Clock())) as parts:
        return parts.config


def test_without_a_terminal_it_reaches_out_to_nothing(init, home, silent):
    said = init()
    with pytest.raises(BlockingIOError):
        silent.accept()
    assert "--yes" in said and "guardian doctor" in said
    assert tomllib.loads(home.config.read_text()) == {"discover": {"for": "30s", "ignore": [], "auto": []}}
    assert {part.settings.gate for part in built(home.config).actions.values()} == {"confirm"}


@pytest.mark.parametrize("url", ["ntfy://nas:8080", "ntfys://ntfy.example.org?to=lab"])
def test_a_url_for_ones_own_ntfy_is_never_taken_for_the_public_one(init, url):
    assert "ntfys://HOST/TOPIC" in init("--notify", url, status=2)


def test_its_example_of_ntfy_has_tls(init, home):
    init()
    assert '# urls = ["ntfys://' in home.config.read_text()


def test_it_finds_logs_devices_and_models(init, home, broker, device, listing):
    home.write("logs/nginx/access.log", "")
    odd = 'zigbee2mqtt/Küche "2"\\]'
    device.publish(odd, '{"temperature": 21.5}', retain=True)
    device.publish("tele/rack/SENSOR", '{"DS18B20": {"Temperature": 30}}', retain=True)
    device.publish("cellar/sensor/temperature/state", "12", retain=True)
    device.publish("teslamate/cars/2/battery_level", "50", retain=True)
    device.publish("teslamate/cars/2/latitude", "48.858373", retain=True)
    name = 'q"3\n[action.x]'
    listing.models = [
        {"id": each, "owned_by": "library"} for each in ("nomic-embed", "big:cloud", name, name)
    ]
    said = init("--yes", "--notify", "json://a.invalid/token", broker=broker.url, models=listing.url)
    config = built(home.config)
    topics = {(t.get("topic"), t.get("field")) for t in config.file.sensor.values() if t["type"] == "mqtt"}
    assert topics == {
        (odd, "temperature"),
        ("tele/rack/SENSOR", "DS18B20.Temperature"),
        ("cellar/sensor/temperature/state", None),
    }
    assert config.sensors["car"].settings.car == 2 and "# [rule.nginx_errors]" in home.config.read_text()
    assert [(model.name, model.price.free) for model in config.file.model] == [(name, True)]
    assert config.file.notify.urls == ("json://a.invalid/token",)
    assert home.config.stat().st_mode & 0o077 == 0
    assert "48.85" not in said + home.config.read_text()


def test_on_a_terminal_it_asks_for_each(init, home, silent, listing):
    listing.models = [{"id": "proxied", "owned_by": "openai"}]
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\ny\nnonsense\njson://a.invalid\n")
    init(models=listing.url, stdin=terminal)
    os.close(keyboard), os.close(terminal)
    with pytest.raises(BlockingIOError):
        silent.accept()
    file = built(home.config).file
    assert (file.mqtt, file.model[0].price, file.notify.urls) == (None, None, ("json://a.invalid",))


def test_servers_that_do_not_answer_are_left_out(init, home):
    assert "left out" in init("--yes", "--config", "sub/lab.toml")
    file = built(home.folder / "sub/lab.toml").file
    assert not file.mqtt and not file.model


def test_it_never_overwrites(init, home):
    home.config.write_text("mine")
    assert "exists" in init(status=1)
    assert home.config.read_text() == "mine"
    (home.folder / "link.toml").symlink_to("elsewhere")
    init("--config", "link.toml", status=1)
    assert not (home.folder / "elsewhere").exists()


@pytest.mark.parametrize("option", ["--notify", "--broker", "--model-url"])
def test_a_wrong_address_writes_nothing(init, home, option):
    assert option in init(option, "nonsense", status=2)
    assert not home.config.exists()


@given(st.text(), st.lists(st.text(min_size=1), max_size=4, unique=True))
def test_found_names_stay_text(name, topics):
    devices = discover.devices(dict.fromkeys(topics, b'{"temperature": 1}'))
    models = [{"name": name}] * 2
    found = Found(gpus=[name], broker="mqtt://a.invalid", topics=topics, devices=devices, models=models)
    table = tomllib.loads(compose(found, []))
    assert table.keys() == {"discover", "model", "rule", "mqtt", *["sensor"] * bool(devices)}
    assert table.get("sensor", {}) == devices
    assert name in [*(model["name"] for model in table["model"])]
