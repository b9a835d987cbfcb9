"""Disks and pools, on reports written after the documentation of smartctl, zpool and the kernel."""

import json

import pytest

from tests.sensors.machines import Machine

ASLEEP = {"smartctl": {"messages": [{"string": "Device is in STANDBY mode, exit(2)"}], "exit_status": 2}}
ZPOOL = """\
  pool: tank
 state: {0}
  scan: scrub repaired 0B in 00:10:02 with 0 errors on Sun Dec 13 00:34:03 2026
config:

\tNAME        STATE     READ WRITE CKSUM
\ttank        {0}       0     0     0
\t  mirror-0  {0}       0     0     0
\t    sda     ONLINE       0     0     {1}
\t    sdb     {2}      0     0     0
\tspares
\t  sdc       AVAIL

errors: No known data errors"""


@pytest.fixture
def machine(home, monkeypatch):
    return Machine(home, monkeypatch)


def attach(machine, name, report, vendor="ATA", spins=0):
    machine.write(f"sys/block/{name}/device", vendor=vendor)
    machine.write(f"sys/block/{name}/queue", rotational=spins)
    machine.write("dev", **{name: json.dumps(report)})
    machine.program("smartctl", 'echo "$@" >> asked; for last; do :; done; cat "$last"; exit 4')


def ata(reallocated, degrees=35):
    rows = [{"id": 1, "raw": {"value": 10**8 + reallocated}}, {"id": 5, "raw": {"value": reallocated}}]
    return {
        "device": {"protocol": "ATA"},
        "serial_number": "WD-1",
        "smart_status": {"passed": True},
        "ata_smart_attributes": {"table": rows},
        "temperature": {"current": degrees},
    }


def test_an_old_count_is_no_fault_but_a_rise_is_even_across_a_restart_and_a_new_name(machine, home):
    attach(machine, "sda", ata(8))
    machine.guard("storage")
    assert machine.titles() == []
    home.end_simulation()
    (machine.root / "dev/sda").unlink()
    attach(machine, "sdb", ata(24))
    for _ in range(2):
        home.simulate()
        assert machine.titles() == ["The disk sdb has 24 reallocated sectors, up from 8"]
    home.clock.skip(86400)
    assert machine.titles() == []


def test_a_disks_own_verdict_and_its_heat_are_faults(machine):
    log = {"critical_warning": 1, "available_spare": 4, "available_spare_threshold": 10, "media_errors": 0}
    attach(machine, "nvme0n1", {"smart_status": {"passed": False}, "nvme_smart_health_information_log": log})
    attach(machine, "sda", ata(0, degrees=61))
    machine.guard("storage")
    assert machine.titles() == [
        "The disk nvme0n1 says that it is failing",
        "The disk sda is at 61 C, and its limit is 55 C",
    ]


def test_no_disk_is_woken(machine, home):
    attach(machine, "sda", ASLEEP, spins=1)
    attach(machine, "sdb", ata(0), vendor="USB box", spins=1)
    machine.guard("storage")
    assert machine.titles(after=2000) == home.status()["unseen"] == []
    (call,) = (machine.root / "asked").read_text().splitlines()
    assert f"--nocheck=standby --device=sat {machine.root}/dev/sda" in call
    machine.write("sys/block/sdb", stat="9 0 72 1 0 0 0 0 0 1 1")
    home.advance(61)
    assert (machine.root / "asked").read_text().count("sdb") == 1


def test_only_real_disks_are_missed_without_smartctl(machine, home):
    attach(machine, "sda", {}, vendor="QEMU")
    attach(machine, "sdb", {})
    (machine.root / "bin/smartctl").unlink()
    machine.guard("storage")
    assert "The health of sdb is not known: install smartmontools." in str(home.status()["unseen"])
    assert home.status()["health"] == "ok"


def test_each_kind_of_pool_is_quiet_until_it_is_damaged(machine, home):
    btrfs = "sys/fs/btrfs/1a2b3c4d-0000/devinfo/1"
    machine.write("sys/block/md0/md", level="raid1", array_state="clean", degraded=0, mismatch_cnt=4096)
    machine.write(btrfs, missing=0, error_stats="write_errs 0\nread_errs 0\ncorruption_errs 0")
    machine.write("proc/spl/kstat/zfs/tank", state="ONLINE")
    machine.program("zpool", 'cat "$1"')
    machine.write(".", status=ZPOOL.format("ONLINE", 0, "ONLINE"), list="40%")
    machine.guard("storage")
    assert machine.titles() == []
    machine.write("sys/block/md0/md", degraded=1)
    machine.write(btrfs, error_stats="write_errs 0\nread_errs 0\ncorruption_errs 3")
    machine.write(".", status=ZPOOL.format("ONLINE", "1.2K", "ONLINE"))
    others = ["The pool btrfs-1a2b3c4d has 3 corruption errors on device 1", "The pool md0 lacks 1 disk"]
    assert machine.titles(after=700) == [*others, "The pool tank has 1.2K checksum errors on sda"]
    machine.write(".", status=ZPOOL.format("DEGRADED", 0, "UNAVAIL"))
    machine.write("proc/spl/kstat/zfs/tank", state="DEGRADED")
    home.advance(61)
    (tank,) = [
        each
        for each in home.status()["sensors"]["storage"]["readings"]
        if (each["name"], each["key"]) == ("storage.pool", "tank")
    ]
    assert tank["detail"].startswith("it has sdb unavail; scrub repaired")


def test_a_disk_that_sleeps_or_has_no_smart_is_no_trouble_but_one_that_stops_answering_is(machine, home):
    attach(machine, "sda", ASLEEP, spins=1)
    attach(machine, "sdb", {}, vendor="USB box")
    attach(machine, "sdc", ata(0))
    machine.guard("storage")
    assert machine.titles(after=2000) == [] and home.status()["health"] == "ok"
    assert "The health of sdb is not known" in str(home.status()["unseen"])
    attach(machine, "sdc", {})
    assert machine.titles(after=2000) == []
    assert [each["name"] for each in home.status()["unknown"]] == ["storage.disk[sdc]"]
