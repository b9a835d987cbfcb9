"""A site, and the few things that Guardian ever sends to one."""

import re
import socket
import ssl
import time
from contextlib import ExitStack, suppress
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from plumbing.certificates import Validity, validity

TIMEOUT = 5.0
MOST_BYTES = 32 * 1024  # of a reply
AGENT = "guardian"


class Site(Struct, frozen=True, kw_only=True, omit_defaults=True):
    server: str  # the program: "nginx", "caddy"; "app" for one that a proxy hands requests to
    served_by: str = ""  # the subject of its unit or container
    pid: int = 0
    name: str  # as it is asked for
    host: str  # this host's address at which it is reached
    port: int
    tls: bool = False
    # Whether `/` is meant to work. If that is not known, a bad reply counts only after a good one.
    should_work: bool = False
    upstreams: tuple[str, ...] = ()  # those on this host: "port:8000", "socket:/run/app.sock"
    behind_root: tuple[str, ...] = ()  # those of them that a request for `/` may reach
    apps: tuple[str, ...] = ()  # "HOST:PORT" of those that speak plain HTTP and that `/` does not reach
    root: str = ""
    access_log: str = ""
    error_log: str = ""
    certificate: str = ""  # its file
    config: str = ""  # "FILE:LINE" of its block

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.name}:{self.port}"

    @property
    def subject(self) -> str:
        return f"site:{self.url}"


class Reply(NamedTuple):
    status: int = 0  # 0 if there was none, or nothing was asked
    failure: str = ""  # completes "The site …"
    timed_out: bool = False
    certificate: Validity | None = None
    body: bytes = b""


def ask(site: Site, method: str = "HEAD", timeout: float = TIMEOUT) -> Reply:
    """Asks for `/`; with no method, it only shakes hands. It follows no redirect, and raises nothing."""
    deadline, certificate = time.monotonic() + timeout, None
    try:
        with ExitStack() as links:
            link = links.enter_context(socket.create_connection((site.host, site.port), timeout))
            if site.tls:
                link = links.enter_context(_tls().wrap_socket(link, server_hostname=site.name.strip("[]")))
                with suppress(ValueError):
                    certificate = validity(link.getpeercert(binary_form=True) or b"")
            if not method:
                return Reply(certificate=certificate)
            head, _, body = _exchange(link, site, method, deadline).partition(b"\r\n\r\n")
    except TimeoutError:
        return Reply(0, f"gives no answer within {timeout:g} s", True, certificate)
    except ConnectionRefusedError:
        return Reply(0, "refuses connections")
    except ssl.SSLError as error:
        return Reply(0, f"fails the TLS handshake ({error.reason})", False, certificate)
    except OSError as error:
        return Reply(0, f"gives no answer ({error.strerror})", False, certificate)
    if status := re.match(rb"HTTP/1\.[01] ([1-5]\d\d)", head):
        return Reply(int(status[1]), "", False, certificate, body)
    return Reply(0, "does not answer in HTTP" if head else "hangs up without an answer", False, certificate)


def _exchange(link: socket.socket, site: Site, method: str, deadline: float) -> bytes:
    host = site.name if site.port == (443 if site.tls else 80) else f"{site.name}:{site.port}"
    version = "1.1" if method == "HEAD" else "1.0"  # which has no chunks
    lines = f"{method} / HTTP/{version}", f"Host: {host}", f"User-Agent: {AGENT}", "Connection: close"
    link.sendall("\r\n".join((*lines, "", "")).encode())
    data = b""
    while len(data) < MOST_BYTES and not (method == "HEAD" and b"\r\n\r\n" in data):
        link.settimeout(max(deadline - time.monotonic(), 0.001))
        if not (more := link.recv(MOST_BYTES - len(data))):
            break
        data += more
    return data


@cache
def _tls() -> ssl.SSLContext:
    """It trusts any certificate: nothing secret is sent, and a home lab signs its own."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context
