"""The built-in rules for the host. tests/host/test_space.py has the mounts' faults on real mounts."""

import os
import threading
from types import SimpleNamespace

import psutil
import pytest

from sensors.host import GIB, clock, guarded, system
from tests.sensors.machines import Machine

KILL = (
    "6,1,2,-;oom-kill:constraint={},nodemask=(null),cpuset=/,mems_allowed=0,task_memcg={},task={},pid=7,uid=0"
)


@pytest.fixture
def machine(home, monkeypatch):
    memory = SimpleNamespace(total=16 * GIB, available=8 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(guarded, "BOOTING", 0)
    monkeypatch.setattr(system, "is_wsl", lambda: False)
    made = Machine(home, monkeypatch)
    made.memory = memory
    return made


def test_what_a_sound_host_lacks_is_no_trouble(machine, home):
    machine.write("proc", mountinfo="1 0 7:0 / / ro - squashfs /dev/loop0 ro")
    machine.guard("host")
    assert machine.titles(after=300) == []
    assert (home.status()["health"], home.events("sensor_down")) == ("ok", [])


def test_each_temperature_has_its_own_limit_and_the_plain_one_is_the_hottest(machine, home):
    cpu = {"temp1_label": "Package id 0", "temp1_input": 88000, "temp1_max": 100000}
    machine.write("sys/class/hwmon/hwmon0", name="coretemp", **cpu, temp2_label="Core 0", temp2_input=87000)
    machine.write(
        "sys/class/hwmon/hwmon1", name="nvme", temp1_input=76850, temp1_max=69850, temp1_label="Composite"
    )
    machine.write("sys/class/hwmon/hwmon2", name="drivetemp", temp1_input=99000)
    rules = (
        '[rule.any]\nwatch = "host.temperature"\nabove = 70',
        '[rule.ssd]\nwatch = "host.temperature"\nkey = "nvme*"\nabove = 70',
    )
    machine.guard("host", *rules)
    assert machine.titles(after=360) == [
        "host.temperature is 88 C, above 70",
        "host.temperature[nvme Composite] is 76.85 C, above 70",
        "nvme Composite is at 77 C, and its limit is 70 C",
    ]


def test_a_kill_is_told_across_a_restart_unless_a_service_met_its_own_limit(machine, home):
    machine.write("proc", vmstat="pgfault 9\noom_kill 4")
    machine.guard("host")
    machine.write("dev", kmsg=KILL.format("CONSTRAINT_MEMCG", "/system.slice/app.service", "app"))
    machine.write("proc", vmstat="oom_kill 5")
    assert machine.titles() == []
    home.end_simulation()
    machine.write("dev", kmsg=KILL.format("CONSTRAINT_NONE", "/user.slice", "ffmpeg"))
    machine.write("proc", vmstat="oom_kill 6")
    home.simulate()
    assert machine.titles() == ["The kernel killed ffmpeg for want of memory"]
    assert machine.titles(after=1900) == []


@pytest.mark.parametrize("is_container", [False, True])
def test_the_clock_and_pressure_are_no_business_of_a_container(machine, monkeypatch, is_container):
    monkeypatch.setattr(clock, "possible_error", lambda: 16_000_000)
    machine.program("chronyd", "")
    machine.write("proc/pressure", memory="some avg10=50.00 avg60=40.00\nfull avg10=30.00 avg60=25.00")
    if is_container:
        machine.write("run", container="lxc")
    machine.guard("host")
    faults = ["Programs wait for memory 25% of the time", "The clock is not synchronised"]
    assert machine.titles(after=1300) == ([] if is_container else faults)


def test_the_cache_of_zfs_is_not_a_lack_of_memory(machine):
    machine.memory.available = GIB
    machine.write("proc/spl/kstat/zfs", arcstats=f"name type data\nc_min 4 {GIB}\nsize 4 {8 * GIB}")
    machine.guard("host")
    assert machine.titles(after=400) == []
    machine.write("proc/spl/kstat/zfs", arcstats=f"c_min 4 {GIB}\nsize 4 {GIB}")
    assert machine.titles(after=400) == ["The host is running out of memory"]


def test_a_dead_share_blocks_nothing_and_an_automount_is_let_go(machine, home, monkeypatch):
    back, asked = threading.Event(), []

    def statvfs(path):
        asked.append(path)
        if path == "/nas":
            back.wait(60)
        return os.statvfs_result((1, 1, 100, *[0 if path == "/" else 50] * 2, *[0] * 5))

    real = os.statvfs
    monkeypatch.setattr(os, "statvfs", lambda path: statvfs(path) if isinstance(path, str) else real(path))
    table = """\
        1 0 8:1 / / ro - ext4 /dev/sda1 rw
        2 1 0:40 / /nas ro - nfs4 nas:/all rw
        3 1 0:41 / /idle rw - autofs systemd-1 rw,timeout=600
        4 1 0:42 / /films rw - autofs systemd-1 rw,timeout=600
        5 4 0:43 / /films rw - cifs //nas/films rw"""
    machine.write("proc", mountinfo=table)
    machine.write("etc", fstab="/dev/sda1 / ext4 errors=remount-ro\r\nnas:/idle /idle/deep nfs defaults")
    try:
        machine.guard("host")
        assert machine.titles() == ["/ is 100% full", "/nas does not answer"]
        assert (asked.count("/nas"), asked.count("/films"), asked.count("/idle")) == (1, 1, 0)
        assert home.events("sensor_down") == []
    finally:
        back.set()
