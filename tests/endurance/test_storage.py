"""A full disk, a folder that cannot be written, and a damaged state file."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.endurance.mortal import limit_files, whole_journal
from tests.home import GUARDIAN, HEAT, model_table
from tests.models import call

APP = """
[sensor.app]
type = "log"
path = "app.log"

[rule.errors]
watch = "app"
match = "ERROR"
"""
OWN_MOUNTS = "TEST_IN_OWN_MOUNTS"


class FileLimit:
    """Leaves room for the live view and the log, as a full disk does for what is already allocated."""

    def __init__(self, home):
        self.home = home

    def fill(self):
        limit_files(self.home.process.pid, 8192)

    def free(self):
        limit_files(self.home.process.pid, None)


class BlockedJournal(FileLimit):
    def fill(self):
        (self.home.state / "journal").rename(self.home.state / "aside")
        (self.home.state / "journal").touch()

    def free(self):
        (self.home.state / "journal").unlink()
        (self.home.state / "aside").rename(self.home.state / "journal")


class Tmpfs:
    def __init__(self, home):
        home.state.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "small", home.state], check=True)
        self.filler = home.state / "filler"

    def fill(self):
        with suppress(OSError):
            self.filler.write_bytes(bytes(2 << 20))

    def free(self):
        self.filler.unlink()


@pytest.fixture(params=[Tmpfs] if OWN_MOUNTS in os.environ else [FileLimit, BlockedJournal])
def disk(request, home, model):
    model.script = [call("cool")]
    home.write("heat", 20)
    home.append("app.log")
    home.configure(model_table(model), APP, HEAT + 'actions = ["cool"]')
    return request.param(home)


def heat(home, value):
    home.write("heat", value)
    home.wait(lambda: [each["value"] for each in readings(home) if each["name"] == "heat.value"] == [value])


def readings(home):
    return home.status()["sensors"].get("heat", {}).get("readings", [])


def stall(home):
    """Writes until the last bytes of room in the state's own files are gone."""
    words = (f"{'abcdefghij'[n % 10] * (n // 10 + 3)} " * 20 for n in range(999))
    home.wait(lambda: home.append("app.log", f"ERROR {next(words)}") or home.status()["problems"])


@pytest.mark.parametrize("is_still_hot", [False, True])
def test_a_full_disk_stops_acting_and_spending_but_not_sensing(home, model, disk, is_still_hot):
    home.start()
    disk.fill()
    stall(home)
    heat(home, 90)
    heat(home, 91)
    assert "cannot use the state" in home.cli("status")
    assert "storage_down" in home.log.read_text()
    heat(home, 92 if is_still_hot else 20)
    assert (home.ran, model.requests) == ([], [])
    disk.free()
    home.see("acted" if is_still_hot else "closed")
    home.see("storage_up")
    assert home.status()["problems"] == []
    assert home.stop() == 0
    assert (home.ran, len(model.requests)) == (["cool"] * is_still_hot, is_still_hot)
    assert sum(each["kind"] == "opened" and each["rule"] == "hot" for each in whole_journal(home.folder)) == 1
    assert home.status()["sensors"]["app"]["lines"] == (home.folder / "app.log").read_text().count("\n")


@pytest.mark.parametrize("is_still_hot", [False, True])
def test_a_change_decided_just_as_the_disk_filled_waits_and_is_judged_again(home, is_still_hot):
    home.write("heat", 20)
    home.configure(HEAT + 'actions = ["cool"]\nfix = { action = "cool" }').simulate()
    loop, store = home.daemon.loop, home.daemon.parts.store
    when = "BEFORE INSERT ON events WHEN new.kind = 'acting'"
    store.query(f"CREATE TEMP TRIGGER fails {when} BEGIN SELECT json('no space'); END")
    home.write("heat", 90)
    home.wait(lambda: loop.book.stall)
    home.write("heat", 90 if is_still_hot else 20)
    home.settle()
    assert home.ran == []
    store.query("DROP TRIGGER fails")
    home.see("acted", 2) if is_still_hot else home.see("closed")
    home.settle()
    assert home.ran == ["cool"] * is_still_hot


def test_it_starts_on_a_full_disk_and_acts_when_there_is_room(home, model, disk):
    home.start()
    home.stop()
    home.write("heat", 90)
    limit = ["prlimit", "--fsize=8192:"] * (type(disk) is FileLimit)
    if not limit:
        disk.fill()
    if isinstance(disk, Tmpfs):  # with no room in the journal's last block either
        (path,) = home.state.glob("journal/*")
        with path.open("ab") as file:
            file.write(b" " * (-path.stat().st_size % 4096 - 1) + b"\n")
    with home.log.open("wb") as log:
        argv = [*limit, GUARDIAN, "run", "--config", home.config]
        home.process = subprocess.Popen(argv, stderr=log, env=home.environment)
    home.wait(lambda: home.status()["problems"])
    heat(home, 91)
    assert (home.ran, model.requests) == ([], [])
    disk.free()
    home.wait(lambda: home.ran == ["cool"])


@pytest.mark.skipif(OWN_MOUNTS in os.environ, reason="this is that run")
def test_the_same_holds_on_a_small_tmpfs(tmp_path):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "mount", "-t", "tmpfs", "small", tmp_path], capture_output=True).returncode:
        pytest.skip("mounting is not allowed here")
    argv = [
        *unshare,
        sys.executable,
        "-m",
        "pytest",
        "-q",
        __file__,
        "-k",
        "Tmpfs",
        f"--basetemp={tmp_path}/in",
    ]
    done = subprocess.run(argv, env=os.environ | {OWN_MOUNTS: "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: os.truncate(path, 0),
    "truncated": lambda path: os.truncate(path, 8192),
    "overwritten": lambda path: path.write_bytes(b"junk" * 20_000),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_state_file_is_never_replaced(home, model, damage):
    def content():
        return path.read_bytes() if path.exists() else None

    path = home.state / "state.db"
    home.write("heat", 20)
    home.configure(model_table(model), HEAT + 'actions = ["cool"]').start()
    DAMAGE[damage](path)
    damaged = content()
    home.write("heat", 90)
    home.wait(lambda: "state.db is damaged" in home.log.read_text())
    assert home.process.poll() is None
    assert "is damaged" in home.cli("status", status=1)
    home.stop()
    assert "is damaged" in home.cli("run", status=1)
    assert (content(), home.ran, model.requests) == (damaged, [], [])
    assert "Traceback" not in home.log.read_text()
