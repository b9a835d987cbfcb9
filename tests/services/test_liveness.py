"""The heartbeat URL and systemd's socket."""

import os
import signal
import socket
from contextlib import suppress

import psutil
import pytest

from tests.home import HEAT


def heartbeat(phone, every="100ms"):
    return f'[heartbeat]\nurl = "http://me:p%40ss@{phone.host}/s3cr3t"\nevery = "{every}"'


def test_the_heartbeat_needs_no_child_and_its_failure_is_journaled_once(home, phone):
    home.configure(heartbeat(phone), tick="1h").start()
    home.wait(lambda: len(phone.got) >= 3)
    assert phone.got[0] == {"path": "/s3cr3t", "login": "Basic bWU6cEBzcw=="}
    assert not psutil.Process(home.process.pid).children()
    phone.status = 503
    home.wait(lambda: len(phone.refused) >= 4)
    phone.status = 200
    home.see("heartbeat_up")
    (down,) = home.events("heartbeat_down")
    assert "503" in down["text"] and "s3cr3t" not in home.log.read_text()


@pytest.fixture(params=["path", "abstract"])
def systemd(request, home, monkeypatch):
    """Gives a function that gives all the lines heard so far."""
    address = str(home.folder / "n") if request.param == "path" else f"@guardian-test-{os.urandom(8).hex()}"
    for name, value in {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "300000"}.items():
        monkeypatch.setenv(name, value)
        home.environment[name] = value
    lines = []

    def heard():
        with suppress(BlockingIOError):
            while True:
                lines.extend(listener.recv(4096).decode().splitlines())
        return lines

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as listener:
        listener.bind("\0" + address[1:] if request.param == "abstract" else address)
        yield heard


def test_ready_status_and_watchdog_with_a_long_tick_and_a_reload(home, systemd):
    home.write("heat", 90)
    home.configure(HEAT, tick="1h").start()
    home.wait(lambda: systemd().count("WATCHDOG=1") >= 5 and "READY=1" in systemd())
    home.wait(lambda: "STATUS=trouble: 1 open, 0 to approve; hot" in systemd())
    home.process.send_signal(signal.SIGHUP)
    home.wait(lambda: systemd().count("READY=1") == 2)
    systemd_pings = systemd().count("WATCHDOG=1")
    home.wait(lambda: systemd().count("WATCHDOG=1") > systemd_pings)
    assert [each for each in home.kinds() if each in ("started", "stopped")] == ["started"]
    assert "STOPPING=1" not in systemd()


def test_both_fall_silent_when_the_ticks_stop(home, systemd, phone):
    loop = home.configure(heartbeat(phone, "20s"), tick="1s").simulate().daemon.loop
    home.wait(lambda: phone.got)
    home.daemon.scheduler.pause()
    loop.step(0)
    before = systemd().count("WATCHDOG=1")
    for _ in range(5):
        home.clock.skip(10)
        loop.step(0.02)
    assert (systemd().count("WATCHDOG=1"), len(phone.got)) == (before, 1)
    loop.tick()
    home.wait(lambda: systemd().count("WATCHDOG=1") > before and len(phone.got) == 2)
