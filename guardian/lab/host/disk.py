"""A host's own disk: a layer in memory over the shared root folder, so that nothing of it can be left."""

import os
import shutil
import uuid
from pathlib import Path

from guardian.lab.host.programs import call

NAME = "testhost"
ACCOUNT = "lab"  # ordinary, in no other group, and with no right to sudo
CONTAINER_IMAGE = "localhost/busybox"
IMAGE_FOLDER = "/usr/share/busybox-image"
MOST_WRITTEN = "4G"
SRV_BYTES = 64 << 20  # /srv is a volume of its own, small enough to fill

# These would want the network, a real disk or a terminal, or would start at a time of their own choosing.
MASKED = (
    *("apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "e2scrub_all.timer"),
    *("e2scrub_reap.service", "fstrim.timer", "console-getty.service"),
    *("podman-auto-update.service", "podman-auto-update.timer"),
)
FILES = {
    "etc/hostname": f"{NAME}\n",
    "etc/hosts": f"127.0.0.1 localhost {NAME}\n",
    "etc/resolv.conf": "",
    # One overlay cannot hold another, and the host has no controllers, key ring or bridge to hand out.
    "etc/containers/storage.conf": """\
[storage]
driver = "vfs"
graphroot = "/var/lib/containers/storage"
runroot = "/run/containers/storage"
""",
    "etc/containers/containers.conf": """\
[containers]
cgroups = "disabled"
default_sysctls = []
default_ulimits = []
keyring = false
netns = "host"
""",
}


def assemble(shared_root: Path) -> Path:
    """Gives the new root. It mounts over /run, so the caller must have a mount namespace of its own."""
    call("mount", "-t", "tmpfs", "-o", f"size={MOST_WRITTEN},mode=755", "tmpfs", "/run")
    upper, work, root, volume = (Path("/run", name) for name in ("upper", "work", "root", "srv.ext4"))
    for folder in upper, work, root:
        folder.mkdir()
    layers = f"lowerdir={shared_root},upperdir={upper},workdir={work}"
    call("mount", "-t", "overlay", "-o", layers, "overlay", root)
    volume.touch()
    os.truncate(volume, SRV_BYTES)
    call("mkfs.ext4", "-q", "-m", "0", volume)
    call("mount", "-o", "loop", volume, root / "srv")
    _furnish(root)
    return root


def _furnish(root: Path) -> None:
    for name, text in (FILES | {"etc/machine-id": f"{uuid.uuid4().hex}\n"}).items():
        (root / name).unlink(missing_ok=True)
        (root / name).write_text(text)
    for unit in MASKED:
        (root / "etc/systemd/system" / unit).symlink_to("/dev/null")
    call("chroot", root, "systemctl", "--quiet", "disable", "monit.service")  # a peer, started when wanted
    call("chroot", root, "useradd", "--create-home", "--shell", "/bin/bash", ACCOUNT)
    image = root / IMAGE_FOLDER.lstrip("/")
    (image / "bin").mkdir(parents=True)
    shutil.copy(root / "bin/busybox", image / "bin")
    call("chroot", image, "/bin/busybox", "--install", "-s", "/bin")
