"""The settings that confine a unit, less those that a config's parts could not work under."""

from collections.abc import Iterator
from pathlib import Path

from guardian.setup.needs import ServiceNeeds
from guardian.setup.programs import PINGS
from plumbing.needs import Access

FILES = {"ProtectSystem": "strict", "ProtectHome": "read-only", "PrivateTmp": "yes"}
# Each of these keeps a set-uid program from gaining its rights.
NO_NEW_RIGHTS = {
    "NoNewPrivileges": "yes",
    "RestrictSUIDSGID": "yes",
    "RestrictNamespaces": "yes",
    "RestrictRealtime": "yes",
    "LockPersonality": "yes",
    "RestrictAddressFamilies": "AF_UNIX AF_INET AF_INET6 AF_NETLINK",
    "SystemCallArchitectures": "native",
    "SystemCallFilter": "@system-service",
    "SystemCallErrorNumber": "EPERM",
}
# These do too, and a user's own systemd cannot be relied on to set them up.
KERNEL = {
    "CapabilityBoundingSet": "",
    "PrivateDevices": "yes",
    "ProtectClock": "yes",
    "ProtectHostname": "yes",
    "ProtectKernelLogs": "yes",
    "ProtectKernelModules": "yes",
    "ProtectKernelTunables": "yes",
    "ProtectControlGroups": "yes",
    "ProtectProc": "invisible",
}
# A user's own systemd can mount only in a user namespace, where all other accounts and groups are `nobody`.
USER_NAMESPACE = {"PrivateUsers": "yes"}
MOUNT_PROC_ANEW = "ProtectKernelTunables", "ProtectControlGroups", "ProtectProc"
SIGHT = "ProtectProc", "PrivateDevices", "ProtectClock", "ProtectKernelLogs"
OWN_MOUNTS = *FILES, "ProtectKernelModules", "ProtectKernelTunables", "ProtectControlGroups"
FIRST_FREE_PORT = 1024


class Sandbox:
    def __init__(self, needs: ServiceNeeds, account: str | None, program: Path) -> None:
        self.settings = FILES | NO_NEW_RIGHTS | (KERNEL if account else USER_NAMESPACE)
        self._more: list[str] = []
        self._needs, self._account = needs, account
        self._loosen_rights()
        self._loosen_view(program)
        self._grant_capabilities()

    def lines(self) -> Iterator[str]:
        yield from (f"{key}={value}" for key, value in self.settings.items())
        yield from self._more

    def _leave_out(self, why: str, *keys: str) -> bool:
        if dropped := [key for key in keys if self.settings.pop(key, None) is not None]:
            self._more.append(f"# Left out, {why}: {', '.join(dropped)}")
        return bool(dropped)

    def _loosen_rights(self) -> None:
        needs = self._needs
        namespace = () if self._account else (*FILES, *USER_NAMESPACE)
        if needs.becomes_root:
            self._leave_out("for sudo", *NO_NEW_RIGHTS, *KERNEL, *namespace)
        if needs.programs & PINGS and not self._account:
            self._leave_out("for ping's raw socket", *NO_NEW_RIGHTS, *namespace)
        if Access.GUARD_HOST in needs.access:
            self._loosen_for_discovery(namespace)
        if Access.SHARE_FILES in needs.access:
            self._leave_out("so that files keep their group, and ssh trusts root's files", *namespace)
            self._leave_out("for the set-gid folders of a shared repository", "RestrictSUIDSGID")

    def _loosen_for_discovery(self, namespace: tuple[str, ...]) -> None:
        self._leave_out("to see every process, disk and kernel message", *SIGHT)
        # Any of these gives the unit mounts of its own, which may differ from the host's.
        self._leave_out("to see the mounts as they are, and to mend files", *OWN_MOUNTS, *namespace)
        self._leave_out("for config tests as a service's own account, and SMART", "CapabilityBoundingSet")
        if "SystemCallFilter" in self.settings:
            self.settings["SystemCallFilter"] += " adjtimex clock_adjtime"
            self._more.append("# Allowed, to ask whether the clock is synchronised: adjtimex clock_adjtime")
        self._leave_out("to put a set-gid folder's mode back", "RestrictSUIDSGID")

    def _loosen_view(self, program: Path) -> None:
        needs = self._needs
        if Access.SEE_PROCESSES in needs.access or needs.commands:
            self._leave_out("to see other processes", "ProtectProc")
        if needs.own_proc:
            self._leave_out("as they would hide a container's own /proc", *MOUNT_PROC_ANEW)
        if any(path.is_relative_to("/dev") and path.name != "null" for path in needs.reads):
            self._leave_out("as a path is under /dev", "PrivateDevices")
        uses_gpu = Access.GPU in needs.access or "nvidia-smi" in needs.programs
        if uses_gpu and self._leave_out("for nvidia-smi", "PrivateDevices"):
            self._more += ["DevicePolicy=closed", "DeviceAllow=char-nvidia* rw", "DeviceAllow=/dev/dxg rw"]
        used = [needs.config, needs.state, program, *needs.writes, *needs.reads]
        if any(path.is_relative_to(shared) for path in used for shared in ("/tmp", "/var/tmp")):
            self._leave_out("as a path is under /tmp", "PrivateTmp")

    def _grant_capabilities(self) -> None:
        if "CapabilityBoundingSet" not in self.settings:
            return
        wanted = dict(self._capabilities())
        self.settings["CapabilityBoundingSet"] = granted = " ".join(wanted)
        self._more += [f"# Allowed, {why}: {names}" for names, why in wanted.items()]
        if granted and self._account != "root":
            self.settings["AmbientCapabilities"] = granted

    def _capabilities(self) -> Iterator[tuple[str, str]]:
        needs = self._needs
        if needs.programs & PINGS:
            yield "CAP_NET_RAW", "for ping"
        if self._account != "root":
            return
        yield "CAP_DAC_READ_SEARCH CAP_DAC_OVERRIDE", "for root to use other accounts' files and sockets"
        yield "CAP_SETUID CAP_SETGID CAP_KILL", "so that the processes that talk to the network give root up"
        if Access.KEEP_OWNERS in needs.access:
            yield "CAP_CHOWN CAP_FOWNER CAP_FSETID", "so that a patched file keeps its owner and mode"
        if needs.web_port and needs.web_port < FIRST_FREE_PORT:
            yield "CAP_NET_BIND_SERVICE", "for the web page's port"
