"""Each temperature sensor, and how far it is from its own limit. See the kernel's hwmon sysfs interface."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from machine.space import kernel_text
from sensors.host import Sample

CLASSES = Path("/sys/class")
USUAL_LIMIT = 80.0
LIMITS = {"k10temp": 95.0, "zenpower": 95.0}  # these give none, and are built to run that hot
BELOW_CRITICAL = 5.0  # at its critical temperature a machine may switch itself off, so that is too late


class Probe(NamedTuple):
    name: str
    degrees: float
    limit: float | None  # None if it is not judged


def temperatures(spares_disks: bool) -> list[Sample]:
    found = list(_chips(spares_disks)) or list(_zones())
    probes = [each for each in found if 0 < each.degrees < 127]  # with nothing attached: 0, 127 or -128
    if not probes:
        return []
    hottest = sorted(probes, key=lambda each: -each.degrees)
    detail = ", ".join(f"{each.name} {each.degrees:.0f} C" for each in hottest[:4])
    samples = [Sample("temperature", hottest[0].degrees, detail)]
    for name, degrees, limit in probes:
        samples.append(Sample("temperature", degrees, key=name, needs_key=True))
        if limit:
            said = f"{name} is at {degrees:.0f} C, and its limit is {limit:.0f} C"
            margin, subject = round(limit - degrees, 1), f"temperature:{name}"
            samples.append(Sample("temperature_margin", margin, said, name, subject=subject, title=said))
    return samples


def _chips(spares_disks: bool) -> Iterator[Probe]:
    folders = sorted(CLASSES.glob("hwmon/hwmon*"))
    chips = [kernel_text(folder / "name") for folder in folders]
    for folder, chip in zip(folders, chips, strict=True):
        # A reading may keep a disk from spinning down, or wake a card that is switched off.
        if (spares_disks and chip == "drivetemp") or kernel_text(
            folder / "device/power/runtime_status"
        ) == "suspended":
            continue
        # The numbers in hwmon0 and so on change from boot to boot.
        device = (folder / "device").resolve().name if (folder / "device").exists() else folder.name
        for file in sorted(folder.glob("temp*_input")) or sorted(folder.glob("device/temp*_input")):
            stem = str(file).removesuffix("_input")
            if (degrees := _degrees(file)) is not None:
                label = kernel_text(Path(f"{stem}_label")) or Path(stem).name
                limit = _limit(chip, _degrees(Path(f"{stem}_max")), _degrees(Path(f"{stem}_crit")))
                # A CPU's package stands for its cores, and a board's spare inputs float.
                is_judged = not label.startswith(("Core ", "Tccd", "AUXTIN"))
                name = f"{chip} {device} {label}" if chips.count(chip) > 1 else f"{chip} {label}"
                yield Probe(name, degrees, limit if is_judged else None)


def _zones() -> Iterator[Probe]:
    for zone in sorted(CLASSES.glob("thermal/thermal_zone*")):
        if (degrees := _degrees(zone / "temp")) is not None:
            trips = {
                kernel_text(kind): _degrees(kind.with_name(kind.name.replace("_type", "_temp")))
                for kind in zone.glob("trip_point_*_type")
            }
            name = f"{kernel_text(zone / 'type')} {zone.name.removeprefix('thermal_')}"
            yield Probe(name, degrees, _limit("", trips.get("hot"), trips.get("critical")))


def _limit(chip: str, highest: float | None, critical: float | None) -> float:
    """A limit that nobody set reads 0, 127 or 65261."""
    if highest and 40 <= highest < 127 and chip not in LIMITS:  # k10temp's is always 70
        return highest
    if critical and 45 <= critical < 127:
        return critical - BELOW_CRITICAL
    return LIMITS.get(chip, USUAL_LIMIT)


def _degrees(file: Path) -> float | None:
    text = kernel_text(file)
    return int(text) / 1000 if text.removeprefix("-").isdigit() else None
