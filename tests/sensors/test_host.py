import os
import shutil
import subprocess
import threading
from pathlib import Path

import psutil
import pytest

from sensors.host import heat, trend
from sensors.host.sensor import HostSensor
from tests.sensors.rig import Rig
from tests.waiting import until


def test_the_first_poll_has_every_name_and_later_ones_what_is_watched():
    rig = Rig(HostSensor, "host", wanted=["host.memory"])
    assert {name for name, _ in rig.readings} == set(rig.sensor.names())
    assert all(reading.detail for reading in rig.readings.values() if reading.value is None)
    assert 0 <= rig.get(".cpu").value <= 100
    assert rig.get(".disk", "/").value == pytest.approx(psutil.disk_usage("/").percent, abs=1)
    assert (rig.get(".memory").fresh_for, rig.get(".load").fresh_for) == (15, 180)
    assert [reading.name for reading in rig.poll(after=5).report.readings] == ["host.memory"]
    assert rig.poll(after=55).get(".load").at == 1060
    assert rig.get(".cpu").value is not None


def test_what_the_machine_lacks_is_unknown(monkeypatch, tmp_path):
    monkeypatch.setattr(heat, "CLASSES", tmp_path)
    monkeypatch.setattr(psutil, "sensors_battery", lambda: None)
    rig = Rig(HostSensor, "host", mounts=(Path("/no/such/mount"),))
    rig.expect(None, ".temperature", detail="no temperature sensor")
    rig.expect(None, ".battery", detail="no battery")
    rig.expect(None, ".disk", "/no/such/mount", detail="No such file")


def test_a_hung_mount_stalls_nothing_and_is_asked_once(monkeypatch):
    back, asked, usage = threading.Event(), [], os.statvfs

    def hanging(mount):
        if mount == "/usr":
            asked.append(mount)
            back.wait(30)
        return usage("/")

    monkeypatch.setattr(os, "statvfs", hanging)
    rig = Rig(HostSensor, "host", wanted=["host.disk"], mounts=(Path("/usr"), Path("/")))
    assert rig.poll(after=5).get(".disk", "/").at == 1005
    rig.expect(None, ".disk", "/usr", detail="does not answer")
    assert asked == ["/usr"]
    back.set()
    until(lambda: rig.poll(after=5).get(".disk", "/usr").value is not None)


@pytest.mark.parametrize(
    ("written", "hours"),
    [
        ([10] * 10, {18.5}),
        ([0] * 7 + [1000] + [0] * 70, {trend.NEVER}),
        ([0] * 60 + [300] * 20 + [0] * 70, {trend.NEVER}),  # it passes through the middle of the hour
        ([1000] * 4 + [0] * 20, {trend.NEVER}),
    ],
)
def test_steady_growth_gives_a_time_and_one_large_copy_does_not(monkeypatch, written, hours):
    free, seen = [11_200], []
    monkeypatch.setattr(os, "statvfs", lambda _: os.statvfs_result((1, 1, 20_000, *free * 2, *[0] * 5)))
    rig = Rig(HostSensor, "host", mounts=(Path("/"),))
    assert rig.get(".disk_full_in", "/").value is None
    for size in written:
        free[0] -= size
        seen.append(rig.poll(after=60).get(".disk_full_in", "/").value)
    assert (seen[-1] if written[-1] else min(filter(None, seen))) in hours


def test_a_named_process_is_followed_without_listing_all(tmp_path, monkeypatch):
    program = shutil.copy(shutil.which("cat"), tmp_path / "lab-worker")
    searches, pids = [], psutil.pids
    monkeypatch.setattr(psutil, "pids", lambda: searches.append(1) or pids())
    with subprocess.Popen([program], stdin=subprocess.PIPE) as worker:
        rig = Rig(HostSensor, "host", wanted=["host.process"], processes=("lab-worker",))
        rig.poll(after=5).poll(after=5).expect(1.0, ".process", "lab-worker", detail=str(worker.pid))
        assert rig.get(".process_memory", "lab-worker").value > 0
        assert rig.get(".process_cpu", "lab-worker").value < 5
        assert len(searches) == 1
    rig.poll(after=5).expect(0.0, ".process", "lab-worker")
    with subprocess.Popen([program], stdin=subprocess.PIPE):
        rig.sensor.recheck()
        rig.poll().expect(1.0, ".process", "lab-worker")


def test_gpus_are_read_through_nvidia_smi(tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho '0, 97, 6144, 24576, 83, [N/A], GeForce RTX 3090'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    rig = Rig(HostSensor, "host")
    rig.expect(83.0, ".gpu_temperature", "0")
    rig.expect(25.0, ".gpu_memory", "0")
    rig.expect(None, ".gpu_power", "0")
    program.write_text("#!/bin/sh\necho 'driver mismatch'; exit 18\n")
    rig.poll(after=60).expect(None, ".gpu_temperature", "0", detail="driver mismatch")
