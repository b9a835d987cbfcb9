"""The Debian root folder that every test host starts from. It is built once, and never written to again."""

import fcntl
import hashlib
import platform
import re
import shutil
import sys
from pathlib import Path

from guardian.lab.host.programs import HostError, call, require_tools
from guardian.lab.tether import tethered

PACKAGES = (
    *("systemd", "systemd-sysv", "dbus", "dbus-user-session", "libpam-systemd", "polkitd", "sudo"),
    *("nginx-light", "postgresql", "redis-server", "mosquitto", "mosquitto-clients", "openssh-server"),
    *("podman", "crun", "busybox-static", "docker-compose", "cron", "logrotate", "monit"),
    *("python3", "pipx", "git", "curl", "ca-certificates", "openssl"),
    *("acl", "iproute2", "iputils-ping", "libcap2-bin", "nftables", "procps", "socat"),
)
APT = Path("/etc/apt")
CACHE = Path("/var/cache/guardian-test-host")


def root_folder() -> Path:
    """Builds it if there is none for this release and these packages."""
    require_tools()
    release = platform.freedesktop_os_release()
    if release.get("ID") != "debian":
        raise HostError("the test host is built from this machine's apt sources, so it needs Debian")
    suite = release.get("VERSION_CODENAME", "unstable")
    root = CACHE / f"root-{suite}-{hashlib.sha256(' '.join(PACKAGES).encode()).hexdigest()[:8]}"
    CACHE.mkdir(mode=0o700, exist_ok=True)  # it holds set-uid programs that get no updates
    with (CACHE / "root.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            print(f"Building {root}; this takes some minutes and 1 GB, once.", file=sys.stderr)
            _build(suite, CACHE / "unfinished").rename(root)
    return root


def _build(suite: str, folder: Path) -> Path:
    if folder.exists():
        shutil.rmtree(folder)
    call(
        # In namespaces of its own, a build that is cut short leaves no mount or process.
        *tethered("/usr/bin/unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"),
        *("mmdebstrap", "--mode=root", "--variant=minbase", f"--include={','.join(PACKAGES)}"),
        "--dpkgopt=force-unsafe-io",
        *(f"--aptopt={path}" for path in _apt_settings()),
        *(suite, str(folder), *_apt_sources(suite)),
    )
    return folder


def _apt_settings() -> list[Path]:
    """Those that say how to reach the sources, as through a proxy."""
    files = [path for path in (APT / "apt.conf", *sorted(APT.glob("apt.conf.d/*"))) if path.is_file()]
    return [path for path in files if re.search(r"^Acquire::", path.read_text(), re.M)]


def _apt_sources(suite: str) -> list[str]:
    """The machine's sources of Debian itself. Those of other makers need keys that the build has not."""
    form = "$(ORIGIN)\tdeb $(REPO_URI) $(RELEASE) main"
    listed = call("apt-get", "indextargets", "--format", form, "Identifier: Packages", "Component: main")
    rows = (line.split("\t") for line in listed.splitlines())
    if sources := sorted({source for origin, source in rows if origin == "Debian"}):
        return sources
    raise HostError(f"apt knows no source of Debian {suite}; run `apt-get update`")
