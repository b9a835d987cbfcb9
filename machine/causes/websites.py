"""What is particular to a site: its certificate, its error page, and the firewall before its port."""

import html
import re
import socket
from contextlib import suppress

from machine import sites, sockets, unit_log
from machine.causes import syntax
from machine.causes.base import Cause, Option, Standing
from machine.causes.service import Service
from machine.causes.signs import gist
from machine.site import Site
from machine.socket_table import ESTABLISHED, inet_rows
from plumbing.programs import capture

HANDSHAKE_SECONDS = 0.8
_FIREWALLS = ("nft", "list", "ruleset"), ("iptables-save",)


def certificate(subject: str, title: str) -> Cause | None:
    if not title.startswith("The certificate"):
        return None
    path = ""
    with suppress(OSError):
        path = sites.site(subject).certificate
    advice = f"Renew {path or 'it'} and reload the server; if it should be valid, check this host's clock."
    return Cause(title, (), advice, needs_person=True, blames=f"certificate:{path or subject}")


def error_page(subject: str) -> list[str]:
    """The words of a 5xx reply, unmasked. A server's own page for it says nothing."""
    with suppress(OSError):
        body = sites.error_page(subject)[1]
        if not re.search(r"<title>5\d\d [A-Za-z -]+</title>", body):
            return [
                text for text in [" ".join(html.unescape(re.sub(r"<[^<>]*>", " ", body)).split())] if text
            ]
    return []


def firewall(subject: str, standing: Standing) -> Cause | None:
    """Its server listens and has room, yet a connection does not arrive there."""
    with suppress(OSError):
        site = sites.site(subject) if standing.state in ("hung", "unreachable") else None
        is_published = site is not None and site.served_by.startswith("container:")  # by such a rule
        if site and not is_published and (fate := _fate_of_a_connection(site)):
            rules = _rules_for(site.port)
            text = f"{site.server} listens on port {site.port}, but a firewall or NAT rule {fate}"
            advice = "If that is not meant, remove that one rule; `nft list ruleset` shows them."
            text += "".join(f": {rule}" for rule in rules[:1])
            return Cause(
                text, (standing.fault, *rules), advice, needs_person=True, blames=f"firewall:{site.port}"
            )
    return None


def _fate_of_a_connection(site: Site) -> str:
    """Empty if it reaches the site's own port."""
    listening = [each for each in sockets.tcp_listeners() if each.port == site.port]
    if not listening or any(each.queue for each in listening):
        return ""
    try:
        with socket.create_connection((site.host, site.port), HANDSHAKE_SECONDS) as link:
            own = link.getsockname()[1]
            ends = [row.port for row in inet_rows(socket.IPPROTO_TCP, ESTABLISHED) if row.peer_port == own]
    except (TimeoutError, ConnectionRefusedError, PermissionError):
        return "blocks what is sent there"
    return f"redirects what is sent there to port {ends[0]}" if ends and site.port not in ends else ""


def _rules_for(port: int) -> list[str]:
    """Only root can list them."""
    rules = []
    for argv in _FIREWALLS:
        with suppress(OSError):
            listed = capture(argv, 5, unit_log.environment(), most=1 << 20).output.decode(errors="replace")
            rules += re.findall(
                rf"(?im)^\s*(.*dports?\b.*\b{port}\b.*\b(?:drop|reject|redirect|dnat)\b.*)$", listed
            )
    return rules[:3]


def unexplained(standing: Standing, services: list[Service]) -> Cause:
    """The last of the services is the server, and those before it stand behind it."""
    if not services:
        return Cause(standing.fault, (standing.detail,), "Look at its server's log.", needs_person=True)
    guilty = next((each for each in services if each.complaint()), services[0])
    complaint = guilty.complaint()
    text = standing.fault + f"; {guilty.name} says: {gist(complaint)}" * bool(complaint)
    grounds = tuple(line for each in services for line in each.telling(2))
    cause = Cause(
        text, (standing.detail, *grounds), f"Read the log of {guilty.name}.", blames=services[0].subject
    )
    is_behind_mute = (
        standing.state == "failing" and services[1:] and re.search(r"\b50[234]\b", standing.fault)
    )
    if standing.state != "hung" and not is_behind_mute:
        return syntax.with_word_mended(guilty, cause)  # it answers, so its process is not the trouble
    option = Option("restart", {"subject": services[0].subject}, "it runs, but does not answer properly")
    return Cause(
        f"{services[0].name} does not answer: {text}",
        cause.grounds,
        "Restart it.",
        (option,),
        blames=cause.blames,
    )
