"""Each host as plain data, for the terminal, the page and `--json`."""

import shlex
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING

import msgspec

from guardian.outputs import topics
from guardian.outputs.topics import BriefStatus
from guardian.outputs.views import View
from state.records import ChangeState
from state.store import timestamp

if TYPE_CHECKING:
    from guardian.fleet.roll import Roll
    from guardian.fleet.roster import Roster

MOST_HOSTS = 5000
HEALTHS = "offline", "stopped", "silent", "needs you", "trouble", "unreadable", "ok"  # the worst first
GONE = HEALTHS[:3]
SIGHT_SHOWN = 12  # characters
SILENT_AFTER = 3 * topics.REFRESH  # of one that is not enrolled; a broker that was itself down sends no will


def worst_first(hosts: Iterable[View]) -> list[View]:
    return sorted(
        hosts, key=lambda host: (HEALTHS.index(host["health"]), host["name"].casefold(), host["id"])
    )


def unsigned(id: str, payload: bytes, is_offline: bool, now: float) -> View:
    """From the status that anyone on the broker could have written."""
    try:
        status = msgspec.json.decode(payload, type=BriefStatus)
        health: str = "silent" if status.updated and now - status.updated > SILENT_AFTER else status.health
    except (ValueError, RecursionError, msgspec.DecodeError):
        status, health = BriefStatus(name=id, health="trouble"), "unreadable"
    return _view(id, status, "offline" if is_offline else health)


def enrolled(roster: "Roster", roll: "Roll", offline: Collection[str], now: float) -> Iterator[View]:
    """From signed reports alone. What a host that is gone said last is not shown as if it were still so."""
    for name, peer in roster.hosts.items():
        id, heard = topics.slug(name), roll.of(peer)
        report = heard.report if heard else None
        health: str = report.status.health if report else "unreadable"
        if heard and heard.presence.has_stopped:
            health = "stopped"
        elif id in offline:
            health = "offline"
        elif heard is None or now > heard.due:
            health = "silent"
        report = None if health in GONE else report
        status = report.status if report else BriefStatus(name=name, health="trouble")
        view = _view(
            id, msgspec.structs.replace(status, name=name, updated=int(heard.at) if heard else 0), health
        )
        view["remarks"] += filter(None, ["head" * (peer == roster.head), roll.doubts.get(name)])
        yield view | {
            "enrolled": True,
            "tells": bool(heard and heard.presence.tells),
            "open": msgspec.to_builtins(report.incidents) if report else (),
            "approvals": [
                msgspec.to_builtins(card) | {"host": name}
                for card in (report.cards if report else ())
                if card.state == ChangeState.PENDING
            ],
            "silences": [
                {"name": each.name, "until": each.until and timestamp(each.until), "window": each.window}
                for each in (report.silences if report else ())
            ],
        }


def _view(id: str, status: BriefStatus, health: str) -> View:
    more = {"health": health, "remarks": status.remarks(), "enrolled": False}
    return {"id": id, **msgspec.structs.asdict(status), **more}


def approval(host: str, change: str, sight: str) -> str:
    """The command that approves this very preview."""
    return shlex.join(["guardian", "fleet", "approve", host, f"{change}@{sight[:SIGHT_SHOWN]}"])
