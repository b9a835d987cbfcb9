"""A server that runs, while its clients cannot work: its sessions are all taken, or wait for a lock."""

from collections import Counter
from contextlib import suppress

import psutil

from machine.causes import signs
from machine.causes.base import Cause, Option
from machine.causes.service import Service, name_of
from machine.wiring import Owners


def hoarded_connections(client: Service, servers: list[Service]) -> Cause | None:
    if not (line := next(client.said(signs.CONNECTIONS.pattern), None)):
        return None
    subjects = {each.subject for each in (client, *servers)}
    ports = {address for address, holder in client.scene.holders.items() if holder in subjects}
    owners = Owners()
    ends = (each for each in psutil.net_connections("tcp") if each.pid and each.raddr)
    held = Counter(
        owners.of(each.pid or 0) for each in ends if each.raddr and f"port:{each.raddr.port}" in ports
    )
    for holder, count in held.most_common(1):
        if holder and count > max(held.total() // 2, 3):
            text = f"{client.name} cannot connect, as {name_of(holder)} holds {count} connections"
            option = Option("restart", {"subject": holder}, "that closes its connections")
            return Cause(
                text, (line.text,), "Restart it, and find out why it keeps them.", (option,), blames=holder
            )
    return None


def waiting_sessions(server: Service) -> Cause | None:
    """PostgreSQL logs no wait by default, but shows it in the title of the session's process."""
    with suppress(psutil.Error):
        sessions = (
            psutil.Process(server.unit.main_pid).children() if server.unit and server.unit.main_pid else []
        )
        titles = [" ".join(each.cmdline()).strip() for each in sessions]
        if waiting := [title for title in titles if title.endswith(" waiting")]:
            text = f"sessions of {server.name} wait for a lock that another session holds"
            grounds = (*waiting[:2], *(title for title in titles if "in transaction" in title))
            return Cause(text, grounds, signs.LOCK.advice, needs_person=True, blames=server.subject)
    return signs.shown(server, (signs.LOCK,))
