"""The sites that an nginx config declares."""

import ipaddress
import re
import socket
from collections.abc import Iterator
from typing import NamedTuple

from machine.nginx_config import Directive
from machine.site import Site
from machine.sockets import socket_address

PASSES = "proxy_pass", "fastcgi_pass", "uwsgi_pass", "scgi_pass", "grpc_pass"
LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9][\w-]{0,62}(\.[\w-]{1,63})*", re.ASCII)


class Listen(NamedTuple):
    host: str
    port: int
    options: list[str]


def nginx_sites(main: Directive) -> Iterator[Site]:
    """One for each block and port, under its first plain name. Those with a name come first."""
    for http in main.all("http"):
        blocks = [(server, listen) for server in http.all("server") for listen in _listens(server)]
        options: dict[tuple[str, int], set[str]] = {}  # one block sets them for all at that address
        defaults = {}
        for server, listen in blocks:
            options.setdefault(listen[:2], set()).update(listen.options)
            if listen[:2] not in defaults or {"default_server", "default"} & set(listen.options):
                defaults[listen[:2]] = server
        for server, listen in sorted(blocks, key=lambda each: (not _name(each[0]), ":" in each[1].host)):
            is_reachable = _name(server) or defaults[listen[:2]] is server
            if is_reachable and "proxy_protocol" not in options[listen[:2]]:
                tls = "ssl" in options[listen[:2]] or server.words("ssl") == ["on"]
                yield _site((server, http, main), listen, tls)


def name_for(host: str) -> str:
    """Of a site that has none but its address."""
    return "localhost" if host in (*LOOPBACK, *LOOPBACK.values()) else f"[{host}]" if ":" in host else host


def _site(scopes: tuple[Directive, Directive, Directive], listen: Listen, tls: bool) -> Site:
    server, http, _ = scopes
    front = _front_page(server)

    def path(name: str) -> str:
        word = next((words[0] for scope in (*front[:1], *scopes) if (words := scope.words(name))), "")
        return word if word.startswith("/") and "$" not in word and not word.startswith("/dev/") else ""

    passes = [each for each in server.within() if each.name in PASSES and each.arguments]
    targets = {each.place: _targets(each.arguments[0], http, server) for each in passes}
    at_front = [each for place in front for each in place.within() if each in passes]
    # With `index` or `try_files`, a request for `/` may end up at a script or at a named location.
    inner = [each for place in server.all("location") if _is_inner(place) for each in place.within()]
    behind_root = [to for each in at_front or inner if each in passes for to in targets[each.place]]
    plain = [each for each in passes if each.name == "proxy_pass" and each.arguments[0].startswith("http://")]
    refuses = any(re.fullmatch(r"[45]\d\d", "".join(each.words("return")[:1])) for each in (server, *front))
    return Site(
        server="nginx",
        name=_name(server) or name_for(listen.host),
        host=LOOPBACK.get(listen.host, listen.host),
        port=listen.port,
        tls=tls,
        should_work=not refuses
        and server.words("ssl_reject_handshake") != ["on"]
        and (tls or "http2" not in listen.options),
        upstreams=_addresses([*behind_root, *(to for each in targets.values() for to in each)]),
        behind_root=_addresses(behind_root),
        apps=tuple(
            dict.fromkeys(
                to for each in plain for to in targets[each.place] if to not in behind_root and to[0] != "/"
            )
        ),
        root=path("root"),
        access_log=path("access_log"),
        error_log=path("error_log"),
        certificate=path("ssl_certificate") if tls else "",
        config=server.place,
    )


def _name(server: Directive) -> str:
    names = (word.lower().removeprefix(".") for word in server.words("server_name"))
    return next(filter(_NAME.fullmatch, names), "")


def _front_page(server: Directive) -> list[Directive]:
    """The location that takes `/`, if there is one."""
    spellings = ["=", "/"], ["=/"], ["^~", "/"], ["/"]
    return [each for spelled in spellings for each in server.all("location") if each.arguments == spelled][:1]


def _is_inner(location: Directive) -> bool:
    return "".join(location.arguments).startswith(("@", "~"))


def _listens(server: Directive) -> Iterator[Listen]:
    for address, *options in [each.arguments for each in server.all("listen") if each.arguments] or [["80"]]:
        host, port = _host_and_port(f"*:{address}" if address.isdecimal() else address, 80)
        host = {"*": "0.0.0.0", "localhost": "127.0.0.1"}.get(host, host)
        if port and "quic" not in options and _is_ip(host):
            yield Listen(str(ipaddress.ip_address(host)), port, options)


def _targets(target: str, http: Directive, server: Directive) -> list[str]:
    """What a pass leads to on this host: "HOST:PORT", or a socket's path."""
    variables = {each.arguments[0]: each.arguments[1] for each in server.within() if _is_set(each)}
    target = re.sub(r"\$\{?(\w+)\}?", lambda found: variables.get(f"${found[1]}", "/"), target)
    scheme, _, rest = target.rpartition("://")
    rest = rest if rest.startswith("unix:") else rest.partition("/")[0]
    groups = [each for each in http.all("upstream") if each.arguments == [rest]]
    members = [each.arguments for group in groups for each in group.all("server")] if groups else [[rest]]
    found = []
    for address in (words[0] for words in members if words and "down" not in words):
        host, port = _host_and_port(address, 443 if scheme == "https" and not groups else 80)
        if address.startswith("unix:/"):
            found.append(address.split(":")[1])
        elif port and _is_own(host := "127.0.0.1" if host == "localhost" else host):
            found.append(f"{host}:{port}")
    return found


def _is_set(directive: Directive) -> bool:
    return directive.name == "set" and len(directive.arguments) == 2


def _addresses(targets: list[str]) -> tuple[str, ...]:
    spelled = (socket_address(to) if to[0] == "/" else f"port:{to.rpartition(':')[2]}" for to in targets)
    return tuple(dict.fromkeys(spelled))


def _host_and_port(address: str, usual_port: int) -> tuple[str, int]:
    found = re.fullmatch(r"(\[[^]]+\]|[^:]+)(?::(\d{1,5}))?", address)
    return (found[1].strip("[]"), int(found[2] or usual_port)) if found else ("", 0)


def _is_ip(host: str) -> bool:
    try:
        return ipaddress.ip_address(host) is not None
    except ValueError:
        return False


def _is_own(host: str) -> bool:
    """Only this host's addresses can be bound. That sends nothing, and no name is looked up."""
    if not _is_ip(host):
        return False
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as link:
            link.bind((host, 0))
    except OSError:
        return False
    return True
