"""Starts, reloads and restarts units, for the remedies."""

import time
from fnmatch import fnmatchcase
from typing import Literal

from machine.bus import Bus, locate
from machine.units import DOWN, Unit, own_subject, read

How = Literal["start", "reload", "restart"]

# A wrong change to one of these can lock the owner out, or take everything else down.
_VITAL = {
    "ssh": "ssh sshd ssh@* sshd@* dropbear* tinysshd*",
    "the network": "networking network NetworkManager* ifup@* ifupdown* dhcpcd* dhclient* connman netplan* "
    "wpa_supplicant* iwd hostapd wicked* openvswitch* ovs* nftables iptables ip6tables netfilter-persistent "
    "firewalld ufw pve-firewall tailscaled wg-quick@* openvpn* zerotier-one netbird strongswan* resolvconf",
    "D-Bus": "dbus dbus-* polkit",
    "systemd": "systemd-* user@* user-runtime-dir@* getty@* serial-getty@* console-getty udev",
    "the container engine": "docker containerd podman podman-restart crio snap.docker.* k3s* kubelet "
    "lxc lxcfs lxd snap.lxd.* incus",
    "Guardian": "guardian guardian@*",
}


class JobFailed(OSError):
    """systemd tried, and the unit did not get there."""


def vital(subject: str) -> str:
    """What a unit is part of, such as "ssh" or "the network", if no change to it may go unapproved."""
    if not subject.startswith("unit:"):
        return ""
    if subject == own_subject():
        return "Guardian"
    stem = subject.removeprefix("unit:").rpartition("/")[2].rpartition(".")[0]
    parts = (part for part, globs in _VITAL.items() if any(fnmatchcase(stem, each) for each in globs.split()))
    return next(parts, "")


def start(subject: str, timeout: float = 90) -> None:
    run(subject, "start", timeout)


def reload(subject: str, timeout: float = 90) -> None:
    run(subject, "reload", timeout)


def restart(subject: str, timeout: float = 90) -> None:
    run(subject, "restart", timeout)


def daemon_reload(subject: str, timeout: float = 90) -> None:
    """Has the manager of that unit read its unit files again."""
    with Bus(locate(subject)[0]) as bus:
        bus.call("Reload", timeout=timeout)


def way_to_load(unit: Unit) -> How:
    """The gentlest way to have it read its config files anew. A new environment needs a restart."""
    if unit.active_state in DOWN:
        return "start"
    can_reload = unit.can_reload and unit.active_state == "active" and not unit.needs_daemon_reload
    return "reload" if can_reload else "restart"


def run(subject: str, how: How, timeout: float = 90) -> None:
    """Waits for the job's end. It first does a daemon-reload and a reset-failed, where they are needed.

    Raises JobFailed, TimeoutError while the job goes on, and another OSError if it was refused.
    """
    deadline = time.monotonic() + timeout
    manager, name = locate(subject)
    with Bus(manager, signals=True) as bus:
        unit = read(bus, name)
        if unit.needs_daemon_reload or unit.load_state != "loaded":
            bus.call("Reload", timeout=timeout)
        # Or its start limit may refuse. But systemd deletes a transient unit that is no longer failed.
        if how != "reload" and (unit.active_state == "failed" or unit.restarts) and not unit.transient:
            bus.call("ResetFailedUnit", "s", name)
        if how == "start" and unit.sub_state.startswith("auto-restart"):
            how = "restart"  # a start would sit out the unit's RestartSec
        job = bus.call(f"{how.title()}Unit", "ss", name, "replace")
        while signal := bus.signal(max(0, deadline - time.monotonic())):
            if signal.name == "JobRemoved" and signal.body[1:2] == (job,):
                if signal.body[-1] != "done":
                    raise JobFailed(_failure(read(bus, name), how, signal.body[-1]))
                return
    raise TimeoutError(f"the {how} of {name} has not ended within {timeout:.0f} s")


def _failure(unit: Unit, how: How, result: str) -> str:
    why = {
        "dependency": "a unit that it needs failed",
        "canceled": "another job took its place",
        "timeout": "it took too long",
        "invalid": "it is not running",
    }.get(result) or (unit.ending if how != "reload" and unit.exit_status else "")
    return f"{unit.name} did not {how}" + (f": {why}" if why else "")
