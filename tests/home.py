"""A config in a temporary folder, and two ways to run a daemon on it."""

import json
import os
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from guardian.act import ordering
from guardian.config.loading import load
from guardian.daemon import Daemon
from guardian.lab.running import Running, git
from guardian.outputs import views
from state.clock import Clock

GUARDIAN = str(Path(sys.executable).with_name("guardian"))

# A level that the test sets, and two commands that note each time they run.
HEAT = """
[sensor.heat]
type = "command"
argv = ["cat", "heat"]
every = "50ms"
timeout = "2m"

[action.cool]
type = "command"
argv = ["sh", "-c", "echo cool >> ran"]
gate = "auto"
cooldown = "0s"
max_per_hour = 100

[action.vent]
type = "command"
argv = ["sh", "-c", "echo vent >> ran"]
gate = "auto"
cooldown = "0s"
max_per_hour = 100

[rule.hot]
watch = "heat.value"
above = 80
"""

LOG = """
[sensor.app]
type = "log"
path = "app.log"

[rule.errors]
watch = "app"
match = "ERROR"
"""


class SkewedClock(Clock):
    """Runs on its own, and can be pushed."""

    def __init__(self):
        self.wall_skew = self.uptime_skew = 0.0

    def wall(self):
        return super().wall() + self.wall_skew

    def uptime(self):
        return super().uptime() + self.uptime_skew

    def skip(self, seconds):
        self.wall_skew += seconds
        self.uptime_skew += seconds


def model_table(server, name="scripted", **more):
    settings = {"tool_mode": '"native"', "price": "{ input = 1, output = 2 }", **more}
    lines = "".join(f"{key} = {value}\n" for key, value in settings.items() if value is not None)
    return f'[[model]]\nname = "{name}"\nbase_url = "{server.url}"\n{lines}'


class Home(Running):
    """`start` runs the installed command; `simulate` runs the same daemon in this thread, on `clock`."""

    def __init__(self, folder):
        super().__init__(folder / "guardian.toml")
        self.folder = folder
        self.clock = SkewedClock()
        self.daemon = None

    def configure(self, *tables, probation="0s", tick="50ms", top=""):
        head = f'state_dir = "var"\ntick = "{tick}"\nprobation = "{probation}"\n{top}\n'
        self.config.write_text(head + "\n".join(map(textwrap.dedent, tables)))
        return self

    def start(self, *options):
        super().start(*options, command=(GUARDIAN,))

    def cli(self, *arguments, status=0, stdin=None):
        argv = [GUARDIAN, *arguments, "--config", self.config]
        done = subprocess.run(argv, capture_output=True, text=True, env=self.environment, input=stdin)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout if status == 0 else done.stdout + done.stderr

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json"))

    def write(self, name, text):
        """Atomically, so that no sensor sees half of it."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        (self.folder / ".draft").write_bytes(text if isinstance(text, bytes) else str(text).encode())
        (self.folder / ".draft").replace(path)

    def append(self, name, *lines):
        with (self.folder / name).open("a") as file:
            file.writelines(f"{line}\n" for line in lines)

    def repository(self, name, files):
        for path, text in files.items():
            self.write(f"{name}/{path}", text)
        for command in ("init", "-q"), ("add", "."), ("commit", "-qm", "Start"):
            git(self.folder / name, *command)
        return self.folder / name

    @property
    def ran(self):
        return (self.folder / "ran").read_text().split() if (self.folder / "ran").exists() else []

    def kinds(self):
        return [event["kind"] for event in self.events()]

    def see(self, kind, times=1, timeout=30):
        """Waits for that many events of a kind, and gives the last of them."""
        return self.wait(lambda: self.events(kind)[times - 1 :], timeout)[0]

    def simulate(self, dry_run=False):
        self.end_simulation()
        self.daemon = Daemon(load(self.config), self.clock, dry_run)
        return self

    def end_simulation(self):
        daemon, self.daemon = self.daemon, None
        if daemon:
            daemon.close()

    def wait(self, condition, timeout=30):
        if not self.daemon:
            return super().wait(condition, timeout)
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline, "\n".join(map(str, self.events()[-25:]))
            self.daemon.loop.step(0.01)
        return value

    def settle(self):
        """Ticks until every polled sensor has been read anew, and all that follows from it is done."""
        loop, began = self.daemon.loop, self.daemon.parts.store.now()
        polled = [feed for feed in loop.senses.feeds.values() if (feed.sensor.interval or 9) < 1]
        loop.tick()
        loop.step(0)
        self.wait(lambda: all(feed.polled_at > began and not feed.busy for feed in polled) or self._stir())
        self.wait(lambda: not loop.jobs.running and not loop.book.is_ready_to_commit)

    def _stir(self):
        self.daemon.loop.tick()

    def advance(self, seconds):
        """Lets time pass as it does for a running daemon: in steps too short to look like sleep."""
        while seconds > 0:
            self.clock.skip(min(seconds, 55))
            seconds -= 55
            self.daemon.loop.tick()
            self.daemon.loop.step(0)
            self.wait(lambda: not any(feed.busy for feed in self.daemon.loop.senses.feeds.values()))
        self.settle()

    def order(self, *words, **more):
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(ordering.order, self.daemon.parts.store, *words, **more)
            self.wait(answer.done)
            return answer.result()

    def status(self):
        return views.status(self.daemon.parts.store) if self.daemon else self.json("status")


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GUARDIAN_", "OPENAI_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    made = Home(tmp_path)
    yield made
    made.end_simulation()
    made.stop()
