"""What is particular to a site: its certificate, its error page, and the firewall before its port."""

import html
import re
from contextlib import suppress

from machine import sites, unit_log
from machine.causes import syntax
from machine.causes.base import Cause, Option, Standing
from machine.causes.service import Service
from machine.causes.signs import gist
from plumbing.programs import capture

_FIREWALLS = ("nft", "list", "ruleset"), ("iptables-save",)
_DIVERTS = r"\b(drop|reject|redirect|dnat)\b"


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


def firewall(subject: str) -> Cause | None:
    port = subject.rpartition(":")[2]
    for argv in _FIREWALLS:
        with suppress(OSError):
            rules = capture(argv, 5, unit_log.environment(), most=1 << 20).output.decode(errors="replace")
            for rule in re.findall(rf"(?im)^\s*(.*dports?\b.*\b{port}\b.*{_DIVERTS}.*)$", rules):
                if "DOCKER" not in rule[0] and "CNI-" not in rule[0]:  # so an engine publishes a port
                    text = f"a firewall rule diverts or blocks port {port}: {rule[0]}"
                    advice = f"If that is not meant, remove that one rule; see `{' '.join(argv)}`."
                    return Cause(text, (rule[0],), advice, needs_person=True, blames=f"firewall:{port}")
    return None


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
    if standing.state not in ("hung", "unreachable") and not re.search(r"\b50[234]\b", standing.fault):
        return syntax.with_word_mended(guilty, cause)  # it answers, so its process is not the trouble
    option = Option("restart", {"subject": services[0].subject}, "it runs, but does not answer properly")
    return Cause(
        f"{services[0].name} does not answer: {text}",
        cause.grounds,
        "Restart it.",
        (option,),
        blames=cause.blames,
    )
