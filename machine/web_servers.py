"""The web servers that run on this host, and whose they are."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from machine.known.reading import status_of

PROGRAMS = {"nginx", "openresty", "apache2", "httpd", "caddy", "lighttpd", "haproxy", "traefik"}
NGINX_CONFIGS = {
    "nginx": ("/etc/nginx/nginx.conf", "/usr/local/nginx/conf/nginx.conf", "/usr/local/etc/nginx/nginx.conf"),
    "openresty": ("/usr/local/openresty/nginx/conf/nginx.conf",),
}


class WebServer(NamedTuple):
    program: str
    pid: int
    parent: int
    uid: int
    is_contained: bool  # it has process ids of its own, as in a container


def web_servers() -> list[WebServer]:
    """With their workers."""
    found = []
    for pid in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError, KeyError):
            if (program := Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()) in PROGRAMS:
                said = _status(int(pid))
                uid, is_contained = int(said["Uid"].split()[0]), len(said.get("NSpid", "").split()) > 1
                found.append(WebServer(program, int(pid), int(said["PPid"]), uid, is_contained))
    return found


def ancestry(pid: int) -> Iterator[int]:
    """The process itself, and then its parents."""
    with suppress(OSError, KeyError):
        while pid > 1:
            yield pid
            pid = int(_status(pid)["PPid"])


def children(pid: int) -> str | None:
    """Changes when nginx has loaded a config, as it then replaces its workers. None once it has ended."""
    try:
        return Path(f"/proc/{pid}/task/{pid}/children").read_text()
    except OSError:
        return "" if Path(f"/proc/{pid}").exists() else None


def nginx_config_of(server: WebServer) -> str:
    """The path of its main file; empty if it is no nginx, or the file cannot be found."""
    if server.program not in NGINX_CONFIGS or server.is_contained:
        return ""
    with suppress(OSError):
        command = os.fsdecode(Path(f"/proc/{server.pid}/cmdline").read_bytes()).replace("\0", " ")
        given = dict(re.findall(r" -([cp]) ?(\S+)", command))
        places = NGINX_CONFIGS["openresty" if "openresty" in command else server.program]
        if "c" in given:
            places = (str(Path(given.get("p", "")) / given["c"]),)
        elif "p" in given:
            places = (f"{given['p']}/conf/nginx.conf", *places)
        return next((place for place in places if place.startswith("/") and status_of(place)), "")
    return ""


def _status(pid: int) -> dict[str, str]:
    return dict(re.findall(r"^(\w+):\s*(.*)", Path(f"/proc/{pid}/status").read_text(errors="replace"), re.M))
