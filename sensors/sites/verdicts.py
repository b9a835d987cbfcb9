"""Whether a site is well, by its reply or by the state of its server."""

from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from machine import engine
from machine.known.reading import status_of
from machine.site import Reply, Site
from machine.units import unit

NEW_NORMAL_AFTER = 86400.0  # seconds, after which a 403 or 404 is taken to be meant
END_TAKES = 30.0  # seconds from a server's closing its ports to its unit's end
NOT_IMPLEMENTED = 501  # as small servers answer to HEAD


class Known(Struct, omit_defaults=True):
    """A site that has been seen. It outlives its server, and Guardian's restart."""

    site: Site
    has_answered: bool = False  # with anything but an error of the server's
    worked_with: int = 0  # its last 2xx or 3xx
    denied_since: float = 0  # by the sensor's clock


class Verdict(NamedTuple):
    is_fault: bool | None
    state: str
    said: str  # completes "The site …"


def of_reply(known: Known, reply: Reply, now: float) -> Verdict:
    """It notes in `known` what the reply shows."""
    status, is_expected = reply.status, known.site.should_work or known.has_answered
    if reply.failure or (status >= 500 and status != NOT_IMPLEMENTED):
        state = "failing" if status else "hung" if reply.timed_out else "unreachable"
        said = reply.failure or f"answers {status}"
        return (
            Verdict(True, state, said) if is_expected else Verdict(False, "idle", f"{said}, as it always has")
        )
    if not status:
        return Verdict(False, "idle", "takes connections; it is asked nothing, as that would wake something")
    known.has_answered = True
    if status in (403, 404) and known.worked_with:
        known.denied_since = known.denied_since or now
        if now < known.denied_since + NEW_NORMAL_AFTER:
            return Verdict(True, "failing", f"answers {status}, where it used to answer {known.worked_with}")
    if status == 404 and _lacks_its_root(known.site):
        return Verdict(True, "failing", f"answers 404, and its root {known.site.root} does not exist")
    known.worked_with, known.denied_since = status if status < 400 else 0, 0
    return Verdict(False, "serving", f"answers {status}")


def _lacks_its_root(site: Site) -> bool:
    with suppress(OSError):
        return bool(
            site.should_work and site.root and not site.behind_root and not status_of(site.root, follow=True)
        )
    return False


def of_absence(site: Site, lasted: float) -> Verdict | None:
    """For a site whose server has served nothing for that many seconds. None if it is gone for good."""
    stopped = Verdict(False, "stopped", f"is stopped, as {site.served_by.partition(':')[2]} is")
    refusing = Verdict(True, "unreachable", f"refuses connections, as {site.server} is not running")
    try:
        if site.served_by.startswith("container:"):
            found = engine.container(site.served_by)
            return None if found.is_ignored else refusing if found.is_running else stopped
        if not site.served_by:
            return None  # it was started by hand, so nothing says that it is meant to run
        service = unit(site.served_by)
    except FileNotFoundError:
        return None
    except OSError:
        return Verdict(None, "unknown", f"is out of sight, as {site.served_by} is")
    if service.active_state == "failed" or service.sub_state.startswith("auto-restart"):
        return refusing
    if service.active_state == "inactive" and not service.has_job:
        return stopped
    if service.active_state != "active" or lasted < END_TAKES:
        return Verdict(None, "starting", "waits for its server")
    return None  # its config has no sites now, or the unit only happened to start it, as cron may
