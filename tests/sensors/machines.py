"""A machine made of files, in the documented formats, under the built-in rules."""

import os
import textwrap

from guardian.config.discovery import FILES
from machine.space import kernel, mounts
from sensors.host import clock, heat, oom, system
from sensors.storage import pools, smart


class Machine:
    def __init__(self, home, monkeypatch):
        self.home, self.root = home, home.folder / "machine"
        places = {
            (mounts, "MOUNTINFO"): "proc/mountinfo",
            (mounts, "FSTAB"): "etc/fstab",
            (system, "PROC"): "proc",
            (oom, "VMSTAT"): "proc/vmstat",
            (kernel, "LOG"): "dev/kmsg",
            (heat, "CLASSES"): "sys/class",
            (smart, "BLOCK"): "sys/block",
            (smart, "DEVICES"): "dev",
            (pools, "SYS"): "sys",
            (pools, "ZFS"): "proc/spl/kstat/zfs",
        }
        for (module, name), place in places.items():
            monkeypatch.setattr(module, name, self.root / place)
        monkeypatch.setattr(system, "CONTAINER_MARKS", [self.root / "run/container"])
        monkeypatch.setattr(clock, "KEEPERS", [self.root / "bin/chronyd"])
        monkeypatch.setattr(smart, "search_path", lambda: str(self.root / "bin"))
        monkeypatch.setattr(os, "getloadavg", lambda: (0.0, 0.0, 0.0))
        monkeypatch.setenv("PATH", f"{self.root}/bin:{os.environ['PATH']}")
        self.write("proc", mountinfo="1 0 7:0 / / ro - squashfs /dev/loop0 ro")

    def write(self, folder, **files):
        for name, text in files.items():
            self.home.write(f"machine/{folder}/{name}", f"{textwrap.dedent(str(text))}\n")

    def program(self, name, script):
        self.write("bin", **{name: f"#!/bin/sh\ncd {self.root}\n{script}"})
        (self.root / "bin" / name).chmod(0o755)

    def guard(self, name, *more):
        remedy = '[action.free_space]\ntype = "command"\nargv = ["true"]'
        self.home.configure((FILES / f"{name}.toml").read_text(), remedy, *more).simulate().advance(61)

    def titles(self, after=61):
        self.home.advance(after)
        return sorted(each["title"] for each in self.home.status()["incidents"])
