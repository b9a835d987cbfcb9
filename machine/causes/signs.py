"""Faults that a service's own words name, and that no change of Guardian's would mend."""

import re
from typing import NamedTuple

from machine.causes.base import Cause
from machine.causes.service import Service


class Sign(NamedTuple):
    pattern: re.Pattern[str]
    text: str  # after the service's name
    advice: str


def _sign(pattern: str, text: str, advice: str) -> Sign:
    return Sign(re.compile(pattern, re.I), text, advice)


# With these, a restart or an older config could make things worse.
GRAVE = (
    _sign(
        r"input/output error|\bI/O error|\bEIO\b|structure needs cleaning|stale file handle",
        "gets I/O errors from its disk",
        "Check the disk and its cable, and copy the data off before anything else.",
    ),
    _sign(
        r"corrupt|malformed data|disk image is malformed|(checksum|CRC) (error|mismatch|fail)|bad magic"
        r"|invalid magic"
        r"|valid checkpoint|incorrect checksum|wrong signature|bad file format|short read|not a database"
        r"|unable to restore persistent|invalid page in block",
        "has found its data damaged",
        "Keep a copy of its data as it is, then repair it with the program's own tool or restore a backup.",
    ),
)
RECOVERING = _sign(
    r"system is (starting up|in recovery|not yet accepting)|recovery (is )?in progress|redo (starts"
    r"|in progress)"
    r"|\bloading (the )?dataset|crash recovery|\brecovering\b|replaying|(running|applying) .*migration"
    r"|migrat\w+ .*(in progress|\d+ ?%)|do not (interrupt|restart|stop)",
    "is recovering or migrating its data",
    "Let it finish; a restart would make it begin again.",
)
_READY = re.compile(
    r"ready to accept|(recovery|redo|migration) (is )?(done|complete|finished)|loaded from", re.I
)

LOGIN = _sign(
    r"authentication failed|WRONGPASS|NOAUTH|invalid (username-)?password|access denied for user"
    r"|not authori[sz]ed"
    r"|unauthori[sz]ed|bad user ?name or password|(invalid|wrong|expired|revoked) (api.?key|token"
    r"|credentials)|(token|key|password) (has )?(expired|was revoked|was rejected)",
    "is refused when it logs in, so its password or key is wrong",
    "Give it the current password or key, and restart it.",
)
NAMES = _sign(
    r"name or service not known|failure in name resolution|could not (resolve|translate) host"
    r"|host not found|no such host|bad address '",
    "cannot resolve a host name",
    "Check the name, and DNS: /etc/hosts, /etc/resolv.conf and the hosts line of /etc/nsswitch.conf.",
)
CONNECTIONS = _sign(
    r"too many (clients|connections)|connection slots|max(imum)? number of (clients|connections)"
    r"|pool (is )?exhausted",
    "cannot connect, as all connections are taken",
    "Restart whatever holds them, or raise the limit.",
)
LOCK = _sign(
    r"lock timeout|waiting for \w*lock|deadlock|database is locked|lock wait|could not obtain lock"
    r"|statement timeout",
    "waits for a lock that another session holds in its database",
    "Find that session and end it; restarting the database would lose its work.",
)
# These count only if no change explains the fault.
LASTING = (
    LOGIN,
    _sign(
        r"pg_hba\.conf",
        "is refused by a rule in the database's pg_hba.conf",
        "Allow that user and address there, and reload the database.",
    ),
    CONNECTIONS,
    LOCK,
    _sign(
        r"lock ?file|\.lock\b|already running|another (instance|run|process|copy)",
        "is held up by a lock file",
        "If no process holds it, the lock is stale: remove it, and start it again.",
    ),
    _sign(
        r"certificate (has |is )?(expired|not yet valid)|certificate verify failed|key values mismatch"
        r"|cannot load cert",
        "has a certificate problem",
        "Check the certificate's dates and key, and this host's clock.",
    ),
    NAMES,
    _sign(
        r"network is unreachable|no route to host",
        "cannot reach another host",
        "Check that host, and the network between.",
    ),
    _sign(
        r"OOM command not allowed|\bmaxmemory\b.*(reached|exceed|used)",
        "is refused by a store that has reached its maxmemory limit",
        "Raise the limit, or remove what is no longer needed.",
    ),
    _sign(
        r"ModuleNotFoundError|ImportError|cannot find module|error while loading shared libraries",
        "lacks a module or library",
        "Install it, or go back to the version that did not need it.",
    ),
)


def shown(service: Service, signs: tuple[Sign, ...]) -> Cause | None:
    for sign in signs:
        if line := next(service.said(sign.pattern), None):
            grounds = (line.text, *service.telling(2))
            text = f"{service.name} {sign.text}: {gist(line.text)}"
            return Cause(text, grounds, sign.advice, needs_person=True, blames=service.subject)
    return None


def recovering(service: Service) -> Cause | None:
    """Only while it runs, and has not said since that it is ready."""
    latest = next(
        (line for line in service.lines if RECOVERING.pattern.search(line.text) or _READY.search(line.text)),
        None,
    )
    is_at_it = latest and not _READY.search(latest.text) and not service.has_ended
    return shown(service, (RECOVERING,)) if is_at_it else None


def gist(line: str) -> str:
    """A log line without the time and the process before it, short enough for a sentence."""
    text = re.sub(
        r"^.{0,40}\d\d:\d\d:\d\d\S*( [A-Z]{3,4}\b)?( \[\d+\]| [#*-])?\s*|^\d{10}: |, client: .*", "", line
    )
    return text if len(text) <= 220 else f"{text[:220]} …"
