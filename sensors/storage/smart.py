"""What smartctl says of each real disk. A sleeping disk is not woken, nor an idle one kept awake."""

import json
import math
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Struct

from machine.space import kernel_text
from sensors.storage import Health, ask, search_path

BLOCK, DEVICES = Path("/sys/block"), Path("/dev")
DAY = 86400
RISE_LASTS = DAY  # for so long a counter's rise is a fault
FORGOTTEN_AFTER = 365 * DAY
VIRTUAL = "QEMU", "Msft", "VMware", "VBOX", "Virtual", "Google", "Amazon", "LIO-ORG"
ATA_COUNTERS = {
    5: "reallocated sectors",
    187: "uncorrectable errors",
    197: "pending sectors",
    198: "unreadable sectors",
    199: "cable errors",
}
HOTTEST = {"ATA": 55, "SCSI": 65, "NVMe": 70}  # where the disk names no limit of its own


class Record(Struct):
    """Of one disk, kept across restarts by its serial number, as its name may change."""

    seen_at: float
    counts: dict[str, int] = {}
    rises: dict[str, tuple[int, float]] = {}  # from what each counter has risen, and when it last did


@dataclass
class _Disk:
    health: Health
    activity: list[str]
    asked_at: float = -math.inf
    unseen: str = ""


class Smart:
    def __init__(self, records: dict[str, Record], every: float) -> None:
        self._records, self._every = records, every
        self._disks: dict[str, _Disk] = {}

    def look(self, now: float) -> tuple[list[Health], list[str]]:
        """Each disk's health, and what cannot be seen."""
        names = sorted(
            each.name for pattern in ("sd*", "nvme*") for each in BLOCK.glob(pattern) if _is_real(each)
        )
        if names and not shutil.which("smartctl", path=search_path()):
            return [], [f"The health of {', '.join(names)} is not known: install smartmontools."]
        self._disks = {
            name: self._disks.get(name)
            or _Disk(Health(name, "idle", None, "it is asked once it is in use"), _activity(name))
            for name in names
        }
        for name, disk in self._disks.items():
            before, disk.activity = disk.activity, _activity(name)
            spins = kernel_text(BLOCK / name / "queue/rotational") == "1"
            # Only a disk on a SATA port is sure to tell that it sleeps without waking up for it.
            is_overdue = _kind(name) == "sat" and now - disk.asked_at >= DAY
            if now - disk.asked_at >= self._every and (not spins or before != disk.activity or is_overdue):
                disk.asked_at = now
                self._ask(name, disk, now)
        for serial in [
            each for each, record in self._records.items() if record.seen_at < now - FORGOTTEN_AFTER
        ]:
            del self._records[serial]
        disks = self._disks.values()
        return [each.health for each in disks], [each.unseen for each in disks if each.unseen]

    def _ask(self, name: str, disk: _Disk, now: float) -> None:
        try:
            if not os.access(DEVICES / name, os.R_OK):
                raise PermissionError("only root may ask a disk")
            # Its exit status is a mask of findings, so only the JSON tells what happened.
            argv = (
                "--info",
                "--health",
                "--attributes",
                "--json=c",
                "--nocheck=standby",
                f"--device={_kind(name)}",
            )
            said = json.loads(ask("smartctl", *argv, str(DEVICES / name)).output)
            messages = " ".join(each["string"] for each in said.get("smartctl", {}).get("messages", ()))
            if "smart_status" in said or "ata_smart_attributes" in said:
                disk.health = self._judge(name, said, now)
            elif "STANDBY" not in messages and "SLEEP" not in messages:
                raise OSError(messages or "it has no SMART")
            elif disk.health.faults is None:
                disk.health = Health(name, "asleep", None, "it is asleep")
            else:  # its counters are as they were, but it has cooled
                disk.health = disk.health._replace(level=None)
            disk.unseen = ""
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            why = str(error) if isinstance(error, OSError) else "smartctl gave no report; version 7 is needed"
            disk.health, disk.unseen = (
                Health(name, "unknown", None, why),
                f"The health of {name} is not known: {why}.",
            )

    def _judge(self, name: str, said: dict[str, Any], now: float) -> Health:
        model, serial = said.get("model_name", "a disk"), said.get("serial_number", name)
        record, counts = self._records.setdefault(serial, Record(now)), _counts(said)
        rises = {what: rise for what, rise in record.rises.items() if rise[1] > now - RISE_LASTS}
        for what, count in counts.items():
            if count > (before := record.counts.get(what, count)):
                rises[what] = rises.get(what, (before, now))[0], now
        record.counts, record.seen_at = record.counts | counts, now
        record.rises = {what: rise for what, rise in rises.items() if record.counts[what] > rise[0]}
        faults = _verdicts(said)
        state = "failing" if faults else "worsening" if record.rises else "healthy"
        faults += [
            f"has {record.counts[what]} {what}, up from {rise[0]}" for what, rise in record.rises.items()
        ]
        detail = ", ".join([model, f"serial {serial}", *(f"{n} {what}" for what, n in counts.items() if n)])
        heat = said.get("temperature", {})
        if (degrees := heat.get("current")) is None:
            return Health(name, state, tuple(faults), detail)
        limit = heat.get("op_limit_max") or HOTTEST.get(
            said.get("device", {}).get("protocol"), HOTTEST["ATA"]
        )
        warmth = f"is at {degrees} C, and its limit is {limit} C"
        return Health(name, state, tuple(faults), detail, float(limit - degrees), warmth)


def _counts(said: dict[str, Any]) -> dict[str, int]:
    counts = {
        "media errors": said.get("nvme_smart_health_information_log", {}).get("media_errors"),
        "grown defects": said.get("scsi_grown_defect_list"),
    }
    for row in said.get("ata_smart_attributes", {}).get("table", ()):
        if row["id"] in ATA_COUNTERS:
            counts[ATA_COUNTERS[row["id"]]] = row["raw"]["value"] & 0xFFFFFFFF  # some makers use the rest
    return {what: count for what, count in counts.items() if count is not None}


def _verdicts(said: dict[str, Any]) -> list[str]:
    """The disk's own."""
    faults = ["says that it is failing"] if said.get("smart_status", {}).get("passed") is False else []
    log = said.get("nvme_smart_health_information_log", {})
    if log.get("available_spare", 100) < log.get("available_spare_threshold", 0):
        faults.append(f"has only {log['available_spare']}% of its spare blocks left")
    elif log.get("critical_warning"):
        faults.append(f"gives the critical warning {log['critical_warning']:#04x}")
    return faults


def _is_real(folder: Path) -> bool:
    """A container has no device for the disks that it sees, and an empty card reader has no size."""
    maker = kernel_text(folder / "device/vendor") + kernel_text(folder / "device/model")
    is_fixed = kernel_text(folder / "removable") != "1" and kernel_text(folder / "size") != "0"
    return is_fixed and (DEVICES / folder.name).exists() and not any(each in maker for each in VIRTUAL)


def _kind(name: str) -> str:
    """smartctl's own search for it may spin a disk up."""
    if name.startswith("nvme"):
        return "nvme"
    return "sat" if kernel_text(BLOCK / name / "device/vendor") == "ATA" else "auto"


def _activity(name: str) -> list[str]:
    """The sectors read and written, which a question for SMART leaves as they are."""
    return kernel_text(BLOCK / name / "stat").split()[2:7:4]
