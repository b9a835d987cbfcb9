"""A systemd unit that allows what a config needs, and little else."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from guardian.locate import ConfigError
from guardian.setup.needs import Needs

Settings = dict[str, str]

# Waits for the daemon, so that a change under way can finish before its processes are signalled.
STOP = """/bin/sh -c '[ -z "$$MAINPID" ] || { kill $$MAINPID; tail --pid=$$MAINPID -s 0.1 -f /dev/null; }'"""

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
ROOT_MAY = {
    "action.patch": ("CAP_DAC_OVERRIDE", "CAP_CHOWN", "CAP_FOWNER"),
    "action.git": ("CAP_DAC_OVERRIDE",),
    "action.throttle": ("CAP_KILL",),
}


@dataclass(frozen=True)
class Unit:
    needs: Needs
    program: tuple[str, ...]
    account: str | None  # of a system unit; None for a user unit
    secrets: Path  # the folder of the environment file and the credentials
    sandbox: bool = True

    @property
    def environment_file(self) -> Path:
        return self.secrets / "environment"

    def credential(self, name: str) -> Path:
        return self.secrets / "credentials" / name

    @property
    def state_directory(self) -> str:
        """Set if systemd can make the state folder itself."""
        found = re.fullmatch(r"/var/lib/([\w.-]+(/[\w.-]+)*)", str(self.needs.state), re.ASCII)
        return found[1] if found and self.account else ""

    def text(self) -> str:
        # A user's own systemd has no such target.
        online = ["Wants=network-online.target", "After=network-online.target"] * bool(self.account)
        lines = [
            "# Written by `guardian service`. Write it anew when the config gains a folder, secret or type.",
            "[Unit]",
            "Description=Guardian, which looks after this lab",
            *online,
            "StartLimitIntervalSec=0",
            "",
            "[Service]",
            *self._life(),
            *self._secrets(),
            *(self._confinement() if self.sandbox else ()),
            "",
            "[Install]",
            f"WantedBy={'multi-user' if self.account else 'default'}.target",
        ]
        return "\n".join(lines) + "\n"

    def _life(self) -> Iterator[str]:
        needs = self.needs
        program, *arguments = *self.program, "run", "--config", str(needs.config)
        yield "Type=notify"
        yield f"ExecStart={_word(program)} {' '.join(_word(each).replace('$', '$$') for each in arguments)}"
        yield "ExecReload=/bin/kill -HUP $MAINPID"
        yield f"ExecStop=-{STOP}"
        yield f"WatchdogSec={max(60, math.ceil(6 * needs.tick.total_seconds()))}"
        yield from ("Restart=on-failure", "RestartSec=10", "# Status 2 is a wrong config.")
        yield from ("RestartPreventExitStatus=2", "TimeoutStopSec=30")
        yield "# A throttle's keeper needs SIGTERM, not SIGKILL or SIGABRT, to resume what it paused."
        yield from ("KillMode=control-group", "WatchdogSignal=SIGTERM", "OOMPolicy=continue")
        if self.account:
            yield f"User={self.account}"
            if groups := list(self._groups()):
                yield f"SupplementaryGroups={' '.join(groups)}"
        if self.state_directory:
            yield from (f"StateDirectory={self.state_directory}", "StateDirectoryMode=0700")
        if needs.state_is_default:
            yield f"Environment={_word(f'XDG_STATE_HOME={needs.state.parent}')}"

    def _groups(self) -> Iterator[str]:
        if "sensor.journald" in self.needs.types:
            yield "systemd-journal"
        if any(path.is_relative_to("/var/log") for path in self.needs.reads):
            yield "adm"

    def _secrets(self) -> Iterator[str]:
        if self.needs.variables:
            yield f"# Holds NAME=value for: {_text(', '.join(self.needs.variables))}."
            yield f"EnvironmentFile={_text(self.environment_file)}"
        for name in self.needs.credentials:
            if not re.fullmatch(r"\w[\w.@-]*", name, re.ASCII):
                raise ConfigError(f"the credential {name!r} needs a name of letters, digits, _, - and .")
            yield f"LoadCredential={name}:{_text(self.credential(name))}"

    def _confinement(self) -> Iterator[str]:
        settings = FILES | NO_NEW_RIGHTS | (KERNEL if self.account else {"PrivateUsers": "yes"})
        loosened = list(self._loosened(settings))
        yield ""
        yield from (f"ReadWritePaths={_word(f'-{path}')}" for path in (self.needs.state, *self.needs.writes))
        yield from (f"{key}={value}" for key, value in settings.items())
        yield from loosened

    def _loosened(self, settings: Settings) -> Iterator[str]:
        """Takes out of `settings` what is in the way, and says why."""
        needs = self.needs

        def without(why: str, *keys: str) -> Iterator[str]:
            if dropped := [key for key in keys if settings.pop(key, None) is not None]:
                yield f"# Left out, {why}: {', '.join(dropped)}"

        if needs.becomes_root:
            # sudo needs the real root, and without a user namespace a user unit can have no mounts.
            mounts = () if self.account else (*FILES, "PrivateUsers")
            yield from without("for sudo", *NO_NEW_RIGHTS, *KERNEL, *mounts)
        if needs.types & {"sensor.host", "action.throttle"} or needs.programs:
            yield from without("to see other processes", "ProtectProc")
        if needs.gpu and "PrivateDevices" in settings:
            yield from without("for nvidia-smi", "PrivateDevices")
            yield from ("DevicePolicy=closed", "DeviceAllow=char-nvidia* rw", "DeviceAllow=/dev/dxg rw")
        used = [needs.config, needs.state, Path(self.program[0]), *needs.writes, *needs.reads]
        if any(path.is_relative_to(shared) for path in used for shared in ("/tmp", "/var/tmp")):
            yield from without("as a path is under /tmp", "PrivateTmp")
            yield from ("RuntimeDirectory=%N-tmp", "Environment=TMPDIR=%t/%N-tmp")
        if self.account == "root" and "CapabilityBoundingSet" in settings:
            rights = {right for kind in needs.types for right in ROOT_MAY.get(kind, ())}
            settings["CapabilityBoundingSet"] = " ".join(sorted({"CAP_DAC_READ_SEARCH", *rights}))


def _text(value: object) -> str:
    """For a setting that takes the rest of its line as it is."""
    if not (text := str(value)).isprintable():
        raise ConfigError(f"{text!r} holds a character that a systemd unit cannot")
    return text.replace("%", "%%")


def _word(value: object) -> str:
    """For a setting that splits its line into words."""
    if re.fullmatch(r"[\w/.=@+-]+", text := _text(value)):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
