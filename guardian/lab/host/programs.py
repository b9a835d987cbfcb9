"""The programs that a test host is made with."""

import os
import shutil
import subprocess
from pathlib import Path

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
PACKAGE_OF = {"mmdebstrap": "mmdebstrap", "systemd-nspawn": "systemd-container", "mkfs.ext4": "e2fsprogs"}


class HostError(Exception):
    """The test host could not do as it was asked."""

    def __init__(self, text: str, output: str = "") -> None:
        super().__init__(text + output)
        self.output = output  # of the script that failed


def require_tools() -> None:
    if os.geteuid():
        raise HostError("the test host needs root, to make its namespaces and mounts; use sudo")
    if missing := [package for name, package in PACKAGE_OF.items() if not shutil.which(name, path=PATH)]:
        raise HostError(f"the test host needs more programs: apt-get install {' '.join(missing)}")


def call(*argv: str | Path) -> str:
    environment = os.environ | {"PATH": PATH}
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise HostError(f"{argv[0]} ended with status {done.returncode}:\n{done.stderr[-3000:]}")
    return done.stdout
