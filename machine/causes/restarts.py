"""When a restart is the fix, and what is left to say when nothing explains a fault."""

import time

from msgspec.structs import replace

from machine.causes import changes, signs, syntax
from machine.causes.base import Cause, Option
from machine.causes.service import Service
from machine.known.reading import status_of

SLOW_START = 120  # seconds in which a service may still be opening its sockets


def restart(service: Service, reason: str, certain: bool) -> Option:
    return Option("restart", {"subject": service.subject}, reason, certain)


def outdated_login(service: Service) -> Cause | None:
    """After a password was changed, its client only has to read it."""
    if not (line := next(service.said(signs.LOGIN.pattern), None)):
        return None
    for file in service.files:
        status = (
            status_of(file.path, follow=True) if file.role in ("secret", "environment", "config") else None
        )
        if status and status.st_mtime > service.started:
            text = f"{service.name} still logs in with an old password: {file.path} changed after it started"
            option = restart(service, "it then reads the new one", certain=True)
            return Cause(text, (line.text,), "Restart it.", (option,), blames=service.subject)
    return None


def has_left(holder: Service, address: str) -> Cause:
    text = f"{holder.name} runs, but no longer listens on {address.replace(':', ' ')}"
    option = restart(holder, "it opens its sockets when it starts", time.time() > holder.started + SLOW_START)
    cause = signs.recovering(holder) or changes.loaded_change(holder)
    return cause or Cause(text, tuple(holder.telling(2)), "Restart it.", (option,), blames=holder.subject)


def unexplained(service: Service) -> Cause:
    text, grounds = _account(service), (service.standing.detail, *service.telling())
    cause = Cause(text, grounds, "Read its log, and correct what it complains of.", blames=service.subject)
    if service.standing.state == "out of memory":
        cause = replace(cause, text=f"{service.name} was killed, as it ran out of memory")
    if service.is_job:
        return replace(
            syntax.with_word_mended(service, cause), advice="Correct that, and run it again yourself."
        )
    if service.fails_at_start or not service.standing.is_down:
        return syntax.with_word_mended(service, cause)
    if (refuted := syntax.refused_config(service)) is not None:  # it would not come up again
        return refuted
    is_certain = service.standing.state == "hung" or service.was_struck_down or not service.complaint()
    option = restart(service, "nothing about it has changed since it last worked", is_certain)
    return replace(cause, options=(option,), advice="Restart it, and watch whether this comes back.")


def _account(service: Service) -> str:
    """All that can be said of a fault that nothing explains."""
    ending = f"ended with {service.ending}" if service.ending else f"is {service.standing.state}"
    if not service.standing.is_down:
        ending = "reports errors"
    elif service.ending.startswith("signal"):
        ending = f"was killed by {service.ending}"
    elif service.ending == "status 137":
        ending = "was killed (status 137, signal SIGKILL)"
    complaint = "" if service.was_struck_down else service.complaint() or next(iter(service.telling(1)), "")
    is_of_note = complaint and (service.has_ended or service.complaint())
    return f"{service.name} {ending}" + f": {signs.gist(complaint)}" * bool(is_of_note)
