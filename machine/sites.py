"""The sites that this host's web servers serve. Only ports on which a known server listens are named."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from msgspec.structs import replace

from machine import engine, sockets
from machine.container import Container
from machine.known.accounts import acting_as
from machine.known.processes import workers_started_at
from machine.known.reading import mount_at
from machine.nginx_config import read_config
from machine.nginx_sites import LOOPBACK, name_for, nginx_sites
from machine.site import MOST_BYTES, Site, ask
from machine.sockets import Listener
from machine.units import subject_of
from machine.web_servers import NGINX_CONFIGS, WebServer, ancestry, children, nginx_config_of, web_servers
from plumbing.reading import LONGEST_SECRET

# The others also relay databases, mail and ssh, so only their ports with these numbers are taken for sites.
ONLY_WEB = "apache2", "httpd", "lighttpd", "caddy"
PLAIN_PORTS, TLS_PORTS = {80, 81, 8000, 8008, 8080, 8081, 8088, 8888}, {443, 4443, 8443, 9443}
CADDY_ADMIN = 2019


class Loaded(NamedTuple):
    at: float  # the date at which nginx loaded its config
    sites: list[Site]


class Survey:
    """One look at the host, which reads every process. Raises OSError."""

    def __init__(self, earlier: "Survey | None" = None) -> None:
        """With an earlier one, an edit that nginx has not loaded since then is left out."""
        self._earlier = earlier._loaded if earlier else {}
        self._loaded: dict[int, Loaded] = {}
        self._processes = web_servers()
        programs = {each.pid: each.program for each in self._processes}
        self.servers = [each for each in self._processes if programs.get(each.parent) != each.program]
        self.workers = {
            each.pid: children(each.pid) for each in self.servers if each.program in NGINX_CONFIGS
        }
        self.listeners = sockets.listeners() if self.servers else []
        self.sites: dict[str, Site] = {}  # by subject
        self.unseen: list[str] = []
        for server in self.servers:
            found = list(self._of(server))
            if (
                not found
                and not server.is_contained
                and not any(each.pid for each in self.listeners if each.port)
            ):
                self.unseen.append(
                    f"The sites of {server.program} are not guarded, as only root sees its ports."
                )
            for each in found:
                self.sites.setdefault(each.subject, each)
        for front in list(self.sites.values()):
            for app in self._apps_of(front):
                self.sites.setdefault(app.subject, app)

    def holders(self, site: Site) -> list[int]:
        """The processes that a request for `/` may reach behind its server."""
        return [each.pid for each in self.listeners if each.address in site.behind_root]

    def would_wake(self, site: Site) -> bool:
        """Whether a request for `/` could start a socket-activated service, or mount something."""
        mounts = (mount_at(str(each)) for each in (PurePath(site.root), *PurePath(site.root).parents))
        return 1 in self.holders(site) or any(each and each.kind == "autofs" for each in mounts)

    def _of(self, server: WebServer) -> Iterator[Site]:
        family = {each.pid for each in self._processes if server.pid in (each.pid, each.parent)}
        tcp = [each for each in self.listeners if each.protocol == "tcp"]
        held = [each for each in tcp if each.pid in family]
        ports = [
            (each.host, each.port, each.port) for each in sorted(held, key=lambda each: ":" in each.host)
        ]
        served_by = "" if server.is_contained else subject_of(server.pid)
        if server.is_contained:
            line = set(ancestry(server.pid))
            box = next((each for each in self._containers if each.pid in line), None)
            if box is None or box.is_ignored:
                return
            served_by = box.subject
            ports += [(each.host, each.port, each.inside) for each in box.ports if each.protocol == "tcp"]
        unowned = [each for each in tcp if not each.pid]  # as all are, to an account that is not root
        found = self._declared(server, held or unowned) or self._by_ports(server, ports)
        yield from (replace(each, served_by=served_by, pid=server.pid) for each in found)

    def _declared(self, server: WebServer, held: list[Listener]) -> list[Site]:
        at, loaded = workers_started_at(server.pid), self._earlier.get(server.pid)
        if not (loaded and loaded.sites and at and abs(loaded.at - at) < 0.005):
            loaded = Loaded(at, _read_sites(server))
        self._loaded[server.pid] = loaded
        return [each for each in loaded.sites if _listener(each.host, each.port, held)]

    def _by_ports(self, server: WebServer, ports: list[tuple[str, int, int]]) -> Iterator[Site]:
        """Each has its address, its number, and its number as the server knows it."""
        for host, port, inside in ports:
            address = LOOPBACK.get(host, host)
            found = Site(server=server.program, name=name_for(host), host=address, port=port, tls=True)
            if inside in PLAIN_PORTS | TLS_PORTS:
                yield replace(found, tls=inside in TLS_PORTS)
            elif server.program in ONLY_WEB and inside != CADDY_ADMIN:
                reply = ask(found, "", timeout=1)
                yield replace(found, tls=bool(reply.certificate) or "ALERT" in reply.failure)

    def _apps_of(self, front: Site) -> Iterator[Site]:
        for host, _, port in (each.rpartition(":") for each in front.apps):
            held = _listener(host, int(port), self.listeners)
            if held and held.pid > 1 and (unit := subject_of(held.pid)):
                yield Site(
                    server="app", served_by=unit, pid=held.pid, name=name_for(host), host=host, port=held.port
                )

    @cached_property
    def _containers(self) -> list[Container]:
        with suppress(OSError):
            return engine.containers()
        return []


def _read_sites(server: WebServer) -> list[Site]:
    # Whoever reads these files may be root, and another account must not choose them.
    hidden = dict.fromkeys(("root", "access_log", "error_log", "certificate") if server.uid else (), "")
    with suppress(OSError), acting_as(server.uid):
        if path := nginx_config_of(server):
            return [replace(each, **hidden) for each in nginx_sites(read_config(path))]
    return []


def _listener(host: str, port: int, listeners: list[Listener]) -> Listener | None:
    hosts = host, "::" if ":" in host else "0.0.0.0"
    return next(
        (each for each in listeners if (each.protocol, each.port) == ("tcp", port) and each.host in hosts),
        None,
    )


def site(subject: str) -> Site:
    """Raises FileNotFoundError if no server that runs has it."""
    return _found(subject, Survey())


def error_page(subject: str) -> tuple[int, str]:
    """The status of `GET /`, and the start of its body if that is a 5xx, unmasked. 0 if none came."""
    found = _found(subject, survey := Survey())
    if survey.would_wake(found):
        return 0, ""
    reply = ask(found, "GET")
    body = reply.body[
        : -LONGEST_SECRET if len(reply.body) > MOST_BYTES // 2 else None
    ]  # it may have been cut
    return reply.status, body.decode(errors="replace") if reply.status >= 500 else ""


def _found(subject: str, survey: Survey) -> Site:
    if subject not in survey.sites:
        raise FileNotFoundError(f"no running server has the {subject.replace(':', ' ', 1)}")
    return survey.sites[subject]
