import os
import pty
import shutil
import subprocess
import tempfile

import psutil
import pytest

from tests.home import GUARDIAN
from tests.setup.published import DEPLOY
from tests.waiting import until

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")


class Launcher:
    def __init__(self, home, socket):
        self.socket = socket
        self.options = "--config", home.config
        own = {"GUARDIAN_TMUX_SOCKET": socket, "GUARDIAN_COMMAND": GUARDIAN, "TERM": "xterm"}
        self.environment = home.environment | own

    def __call__(self, verb):
        argv = [DEPLOY / "guardian-tmux", verb, *self.options]
        return subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=self.environment, timeout=30
        )

    def tmux(self, *words):
        return subprocess.run(["tmux", "-S", self.socket, *words], capture_output=True, text=True).stdout

    def daemon(self):
        (child,) = psutil.Process(int(self.tmux("list-panes", "-a", "-F", "#{pane_pid}"))).children()
        return child


@pytest.fixture
def launcher(home):
    home.config = home.folder / "my lab's $config.toml"
    home.configure()
    with tempfile.TemporaryDirectory() as short:  # a socket's path has at most 107 bytes
        made = Launcher(home, f"{short}/socket")
        yield made
        made("stop")


def starts(home, times):
    until(lambda: len(home.events("started")) == times)


def test_it_starts_once_reattaches_and_restarts_after_a_crash(home, launcher):
    assert "Started" in launcher("start").stdout
    starts(home, 1)
    first = launcher.daemon()
    assert "already" in launcher("start").stdout

    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen([DEPLOY / "guardian-tmux"], env=launcher.environment, **streams) as viewer:
        until(lambda: launcher.tmux("list-clients"))
        launcher.tmux("detach-client", "-s", "guardian")
    os.close(keyboard), os.close(terminal)
    assert viewer.returncode == 0 and launcher.daemon() == first

    first.kill()
    starts(home, 2)
    second = launcher.daemon()
    assert launcher("stop").returncode == 0
    assert not second.is_running() and launcher("status").returncode == 1


@pytest.mark.parametrize("ending", ["SIGTERM", "Ctrl-C", "kill-session"])
def test_a_clean_stop_is_final(home, launcher, ending):
    launcher("start")
    starts(home, 1)
    daemon = launcher.daemon()
    if ending == "SIGTERM":
        daemon.terminate()
    else:
        launcher.tmux(*(["send-keys", "C-c"] if ending == "Ctrl-C" else [ending]))
    until(lambda: not daemon.is_running() and not launcher.tmux("list-sessions"))


def test_a_wrong_config_is_shown_and_not_tried_again(home, launcher):
    home.config.write_text('tick = "soon"')
    launcher("start")
    until(lambda: launcher("status").returncode == 1)
    assert "not a duration" in launcher("status").stdout
    launcher.environment["NAME"] = "set after the first start"
    home.configure('name = { env = "NAME" }')
    launcher("start")
    starts(home, 1)
