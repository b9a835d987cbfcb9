"""The processes that the kernel has lately killed for want of memory."""

import re
from collections.abc import Callable
from pathlib import Path

from machine.space import kernel, kernel_text
from sensors.host import Kept, Sample

VMSTAT = Path("/proc/vmstat")
COUNTED_FOR = 1800  # seconds
MOST_KILLS = 100
_KILL = re.compile(r"oom-kill:constraint=(\w+),.*?task_memcg=(.*?),task=(.*),pid=\d+")
_SERVICE = re.compile(r"\.service$|/(docker|libpod)[-/]")


class OomKills:
    def __init__(self, kept: Kept, now: Callable[[], float]) -> None:
        self._kept, self._now = kept, now

    def __call__(self) -> list[Sample]:
        if not (found := re.search(r"^oom_kill (\d+)", kernel_text(VMSTAT), re.MULTILINE)):
            return []
        kept, now, count = self._kept, self._now(), int(found[1])
        new = 0 if kept.oom_count is None else min(count - kept.oom_count, MOST_KILLS)
        kills = [each for each in kept.oom_kills if each[0] > now - COUNTED_FOR]
        kills += [(now, victim) for victim in (_victims(new) if new > 0 else ())]
        kept.oom_count, kept.oom_kills = count, kills[-MOST_KILLS:]
        names = ", ".join(list(dict.fromkeys(victim for _, victim in reversed(kills)))[:5])
        title = f"The kernel killed {names} for want of memory" if kills else ""
        return [
            Sample(
                "oom_kills", float(len(kills)), "in the last 30 minutes", subject="host:memory", title=title
            )
        ]


def _victims(count: int) -> list[str]:
    """Of the last kills. A service or container that met its own limit is itself at fault."""
    kills = _KILL.findall(kernel.log())[-count:]
    named = [name for why, group, name in kills if not (why == "CONSTRAINT_MEMCG" and _SERVICE.search(group))]
    return ["a process"] * (count - len(kills)) + named
