"""The two stories of `guardian demo`, played on real parts in a temporary folder."""

import json
import threading
from pathlib import Path
from typing import Any

from guardian.lab.device import Device
from guardian.lab.running import git
from guardian.lab.world import not_found
from guardian.setup.inline_toml import inline_toml

CONFIG = """\
state_dir = "var"
tick = "250ms"
probation = "0s"  # a real install is a dry run for its first 48 hours
{model}

[mqtt]
url = "{broker}"
protocol = "3.1.1"

[sensor.rack]
type = "mqtt"
topic = "tele/rack/SENSOR"
field = "DS18B20.Temperature"
unit = "C"

[rule.rack_hot]
watch = "rack"
above = 80
clear = 75
goal = "Keep the rack below 80 C."
actions = ["fan"]
on_clear = {{ action = "fan", payload = "OFF" }}
{fix}

[action.fan]
type = "mqtt"
description = "Switch the rack fan"
topic = "cmnd/fan/POWER"
payloads = ["ON", "OFF"]
gate = "auto"

[sensor.links]
type = "links"
log = "access.log"
root = "site"

[rule.broken_links]
watch = "links"
actions = ["site"]

[action.site]
type = "patch"
root = "site"
paths = ["**/*.html"]
commit = true
gate = "auto"
"""
FIX = 'fix = { action = "fan", payload = "ON" }'


def set_up(folder: Path, broker: str, models: list[dict[str, Any]]) -> Path:
    """A site whose owner renamed a page and forgot a link to it, and a config. Gives the config's path."""
    site = folder / "site"
    (site / "docs").mkdir(parents=True)
    (site / "index.html").write_text('<h1>My lab</h1>\n<a href="docs/setup.html#fans">How it is set up</a>\n')
    (site / "docs/setup.html").write_text("<title>Set-up</title>\n<p>Two servers and one fan.</p>\n")
    git(site, "init", "-q")
    git(site, "add", ".")
    git(site, "commit", "-qm", "Start the site")
    git(site, "mv", "docs/setup.html", "docs/install.html")
    git(site, "commit", "-qm", "Rename the set-up page")
    (folder / "access.log").touch()
    config = folder / "guardian.toml"
    config.write_text(
        CONFIG.format(broker=broker, model=f"model = {inline_toml(models)}", fix="" if models else FIX)
    )
    return config


def log_missing_pages(folder: Path) -> None:
    """Two from a scanner, and one from a visitor who followed the broken link."""
    with (folder / "access.log").open("a") as log:
        log.writelines(map(not_found, ("/wp-login.php", "/.env", "/docs/setup.html")))


class Rack:
    """Heats up under load, cools while its fan runs, and reports as Tasmota does."""

    def __init__(self, broker: str) -> None:
        self.temperature, self.fan, self._is_loaded = 74.0, "OFF", True
        self._device = Device(broker)
        self._device.subscribe("cmnd/fan/POWER", self._switch)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _switch(self, _topic: str, payload: str) -> None:
        self.fan, self._is_loaded = payload, False

    def _run(self) -> None:
        while not self._stopped.wait(0.4):
            self._device.publish(
                "tele/rack/SENSOR",
                json.dumps({"DS18B20": {"Temperature": self.temperature}, "TempUnit": "C"}),
            )
            if self.fan == "ON":
                self.temperature -= 2.5
            elif self._is_loaded:
                self.temperature = min(self.temperature + 2.5, 86.5)

    def close(self) -> None:
        self._stopped.set()
        self._thread.join()
        self._device.close()
