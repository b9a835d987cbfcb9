"""Finds a service's files from the service itself, whatever program it runs."""

import os
import re
import stat
from contextlib import suppress
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from machine.known import names, processes, versions
from machine.known.accounts import home_of, writers_of
from machine.known.mentions import mentions
from machine.known.names import base, parent
from machine.known.patterns import Pattern, matches
from machine.known.reading import Place, controllers, names_in, place_of, real, status_of
from machine.known.service import Service, service_of
from plumbing.reading import text_and_codec

MOST_FILES = 600  # of one service
MOST_LOOKS = 5000
MOST_IN_FOLDER = 100  # a data folder or web root with more is known only by its own owner and mode
MOST_DEPTH = 6  # of files that name files
COPIED = ("unit", "script", "environment", "config", "names")  # the roles whose text is kept
FOR_NAMES = "/etc/hosts", "/etc/nsswitch.conf"
# These programs read only what their main file includes, and not all that lies beside it.
MAIN_CONFIG = {
    "nginx": "/etc/nginx/nginx.conf",
    "sshd": "/etc/ssh/sshd_config",
    "apache2": "/etc/apache2/apache2.conf",
    "apachectl": "/etc/apache2/apache2.conf",
    "httpd": "/etc/httpd/conf/httpd.conf",
}
_FOR_OTHERS = re.compile(
    r"/etc/(init\.d|init|logrotate\.d|cron\.\w+|pam\.d|ufw|apparmor\.d|logcheck|ppp|rc\w*\.d)/"
)
_OWN_DATA = re.compile(r"/(var/(lib|log|cache|spool)|run)/")

Accounts = frozenset[int]


class ServiceFile(Struct, frozen=True):
    path: str  # it may be a link, but no folder on its way is
    role: str  # one of COPIED, "secret", "folder", "content" (in a web root) or "data"
    is_foreign: bool = False  # only an account that does not own it says that it is this service's


def files_of(subject: str) -> list[ServiceFile]:
    service = service_of(subject)
    return list(Search(service).files.values()) if service else []


class Search:
    def __init__(self, service: Service) -> None:
        self.files: dict[str, ServiceFile] = {}
        self.patterns: dict[Pattern, None] = {}
        self.programs: list[str] = []  # whose versions count
        self.data_folders: set[str] = set()
        self.is_cut_short = False  # it may have config that was not found
        self._service, self._looks = service, 0
        self._contents: list[tuple[str, str, Accounts]] = []
        self._bases = [service.working_folder] if service.working_folder else []
        trust = frozenset({service.manager} - {0})
        for path in service.mounts:
            self._add_mount(path, trust)
        if service.unit_files:
            self._add_unit(trust)
        while self._contents:  # last, so that they crowd out no config
            self._add_contents(*self._contents.pop(0))
        if service.unit_files and not service.manager and not names.is_vendors(service.unit_files[0]):
            self.files |= {path: ServiceFile(path, "names") for path in FOR_NAMES if real(path) == path}
        for each in list(self.files.values()):
            path = each.path
            while not names.is_shared(path := parent(path)) and path not in self.files:
                self._add(path, "folder", trust if not each.is_foreign else frozenset({-1}))

    def _add_mount(self, path: str, trust: Accounts) -> None:
        if (role := self._add(path, names.role_by_name(path) or "config", trust)) == "folder":
            self._add_matches(Pattern(f"{real(path)}/*", "config" if path.endswith(".d") else ""), trust)
            self._contents.append((real(path), "data", trust))
        elif role == "data":
            self._add(parent(path), "folder", trust)

    def _add_unit(self, trust: Accounts) -> None:
        service = self._service
        for path in service.unit_files:
            self._add(path, "unit", trust)
        # A file of the same name there takes the place of a vendor's.
        self._add_matches(Pattern(service.drop_in_folders[0].removesuffix(".d"), "unit"), trust)
        for folder in service.drop_in_folders:
            self._add_matches(Pattern(f"{folder}/*.conf", "unit"), trust)
        for path in service.environment_files:
            self._add_matches(Pattern(path, "environment"), trust)
        for word in (word for argv in service.commands for word in argv):
            self._add_word(word, trust)
        has_own_config = any(each.role == "config" for each in self.files.values())
        for value in service.environment.values():
            self._add_word(value, trust)
        self._add_by_convention(trust, has_own_config)
        for folder in service.folders:
            if folder.startswith("/etc/"):
                self._sweep(folder, trust)
            elif self._add(folder, "folder", trust):
                self._contents.append((real(folder), "data", trust))
        if service.working_folder and self._add(service.working_folder, "folder", trust):
            self._add_matches(Pattern(f"{real(service.working_folder)}/*", ""), trust)
            self._contents.append((real(service.working_folder), "data", trust))
        if process := processes.process(service.pid):
            # A process chooses its own arguments and what it opens.
            trust |= {process.uid} - {0}
            self._add_program(process.program)
            for word in process.arguments:
                self._add_word(word, trust)
            for path, is_written in process.open_files:
                self._add_named(path, trust, role="data" if is_written else "")

    def _add_program(self, path: str) -> None:
        if path and not names.is_interpreter(path) and real(path) not in (*self.programs, *self.files):
            self.programs.append(real(path))

    def _add_by_convention(self, trust: Accounts, has_own_config: bool) -> None:
        service = self._service
        name, _, instance = service.name.partition("@")
        program = service.start[0] if service.start else ""
        self._add_program(program)
        if base(program) == "true":  # it only groups other units
            return
        if service.manager:
            self._sweep(f"{home_of(service.manager)}/.config/{name}", trust)
            return
        if main := MAIN_CONFIG.get(base(program)):
            if not has_own_config:
                self._add(main, "config", trust)
            return
        own = f"/etc/{name}/{instance.replace('-', '/')}"
        if instance and names_in(own):
            self._sweep(own, trust)
            return
        package = versions.package_of(service.unit_files[0])
        is_packaged = bool(package) and not package.startswith("systemd")
        others = [base(each) for each in self.programs] if is_packaged or not has_own_config else []
        for each in dict.fromkeys([name, *others]):
            self._sweep(f"/etc/{each}", trust)
            for suffix in ".conf", ".ini", ".toml", ".yaml", ".yml", ".json", ".cfg":
                self._add(f"/etc/{each}{suffix}", "config", trust)
        if is_packaged:
            self.programs.append(service.unit_files[0])
        for path in versions.conffiles(package) if is_packaged else ():
            if not _FOR_OTHERS.match(path) and not names.is_leftover(path):
                self._add(path, names.role_by_name(path) or "config", trust)

    def _sweep(self, folder: str, trust: Accounts, depth: int = 0) -> None:
        """All of a folder that holds nothing but config."""
        if depth > 2 or self._add(folder, "folder", trust) != "folder":
            return
        folder = real(folder)
        self._add_matches(Pattern(f"{folder}/*", ""), trust)
        for path in (f"{folder}/{name}" for name in names_in(folder, MOST_IN_FOLDER)):
            if names.is_leftover(path):
                continue
            if self._add(path, names.role_by_name(path) or "config", trust) == "folder":
                self._sweep(path, trust, depth + 1)

    def _add_word(self, word: str, trust: Accounts) -> None:
        """An argument, or a variable's value."""
        value = word.rpartition("=")[2]
        if re.search(r"\s", word):  # a shell's script
            self._add_mentions(word, "script", self._bases, trust, 1)
        if value.startswith("/"):
            self._add_named(value, trust)
        elif self._bases and re.fullmatch(r"[\w.][\w./:-]*", value):
            self._add_named(f"{self._bases[0]}/{value}", trust)
            self._add(f"{self._bases[0]}/{value.partition(':')[0].replace('.', '/')}.py", "script", trust)

    def _add_named(self, path: str, trust: Accounts, depth: int = 0, role: str = "") -> None:
        role = role or names.role_by_name(path) or ("config" if path.startswith("/etc/") else "")
        role = role or ("config" if depth == 0 and path.endswith((".json", ".xml")) else "unsaid")
        found = self._add(path, role, trust, depth)
        if found == "folder" and _OWN_DATA.match(real(path)):
            self._contents.append((real(path), "data", trust))
        elif not found:  # a socket, or a file that it will make
            self._add(parent(path), "folder", trust)

    def _add_matches(self, pattern: Pattern, trust: Accounts, depth: int = 0) -> bool:
        folder = real(parent(pattern.glob))
        if not pattern.role and names.is_shared(folder):
            return False
        pattern = Pattern(f"{folder}/{base(pattern.glob)}", pattern.role, bool(trust - controllers(folder)))
        self.patterns[pattern] = None
        return any([self._add(path, role, trust, depth) for path, role in matches(pattern).items()])  # noqa: C419

    def _add_contents(self, folder: str, role: str, trust: Accounts) -> None:
        if role == "data":
            self.data_folders.add(folder)
        for path in (f"{folder}/{name}" for name in names_in(folder, MOST_IN_FOLDER)):
            is_new = path not in self.files and not names.is_leftover(path)
            if base(path) == "postgresql.auto.conf":  # where ALTER SYSTEM writes
                self._add(path, "config", trust)
            elif is_new and self._add(path, role, trust) == "folder":
                self.files[path] = replace(self.files[path], role=role)  # it may come and go
                if role == "content":
                    self._contents.append((path, role, trust))

    def _add(self, path: str, role: str, trust: Accounts, depth: int = 0) -> str:
        """The role that it turns out to have; empty if it is absent, or none of the service's."""
        self._looks += 1
        if self._looks > MOST_LOOKS or len(self.files) >= MOST_FILES or depth > MOST_DEPTH:
            self.is_cut_short |= role in COPIED
            return ""
        with suppress(OSError, ValueError), place_of(path) as place:
            is_others = names.is_shared(place.path) or (names.is_vendors(place.path) and role != "unit")
            if not is_others and (found := place.status()):
                return self._take(place, found, role, trust, depth)
        return ""

    def _take(self, place: Place, found: os.stat_result, role: str, trust: Accounts, depth: int) -> str:
        path, is_foreign = place.path, bool(trust - {found.st_uid})
        if stat.S_ISLNK(found.st_mode):
            if role in ("data", "content"):
                return ""
            role = "secret" if names.role_by_name(path) == "secret" else role
            self.files.setdefault(
                path, ServiceFile(path, "content" if role == "unsaid" else role, is_foreign)
            )
            return self._add(real(path), role, trust, depth + 1) if real(path) != path else role
        if (known := self.files.get(path)) and (known.role != "data" or role in ("data", "unsaid")):
            return known.role
        data = b""
        if stat.S_ISDIR(found.st_mode):
            role = "folder"
        elif not stat.S_ISREG(found.st_mode) or (role == "unsaid" and names.is_leftover(path)):
            return ""
        elif role != "unit" and names.role_by_name(path) == "secret":
            role = "secret"
        elif role == "folder" or (is_foreign and not found.st_mode & stat.S_IROTH) or found.st_nlink > 1:
            role = "data"
        elif role in COPIED or (role == "unsaid" and (found.st_mode & 0o111 or depth == 0)):
            data, role = _text_and_role(place, role)
        self.files[path] = ServiceFile(path, "data" if role == "unsaid" else role, is_foreign)
        if role in COPIED and role != "unit" and self._service.unit_files:  # a container has paths of its own
            if role == "config" and parent(path) not in self._bases and len(self._bases) < 3:
                self._bases.append(parent(path))
            trust |= place.writers | writers_of(found)
            self._add_mentions(text_and_codec(data)[0], role, [parent(path), *self._bases], trust, depth + 1)
        return self.files[path].role

    def _add_mentions(self, text: str, role: str, bases: list[str], trust: Accounts, depth: int) -> None:
        for path, how in dict.fromkeys(mentions(text, is_script=role == "script")):
            paths = [path] if path[0] == "/" else [f"{each}/{path}" for each in dict.fromkeys(bases)]
            if how == "include":
                any(self._include(each.rstrip("/"), trust, depth) for each in paths)
            elif how == "web root" and self._add(path, "content", trust, depth) == "folder":
                self._contents.append((real(path), "content", trust))
            elif path[0] == "/":
                self._add_named(path.rstrip("/"), trust, depth)
            else:
                any(self._add(each, names.role_by_name(each) or "data", trust, depth) for each in paths)

    def _include(self, path: str, trust: Accounts, depth: int) -> bool:
        if wild := re.fullmatch(r"([^*?]*)/([^/]*[*?][^/]*)(/.+)", path):
            folders = (name for name in names_in(wild[1], MOST_IN_FOLDER) if fnmatchcase(name, wild[2]))
            found_in = [
                self._include(f"{wild[1]}/{name}{wild[3]}", trust, depth)
                for name in folders
                if "*" not in name and "?" not in name
            ]
            return any(found_in)
        with suppress(OSError, ValueError):
            if (found := status_of(path, follow=True)) and stat.S_ISDIR(found.st_mode):
                path += (
                    "/*" if path.endswith(("-enabled", "logrotate.d", "dnsmasq.d")) else "/*.c*f"
                )  # .conf and .cnf
            if status_of(parent(path)):
                return self._add_matches(Pattern(path, "config"), trust, depth)
        return False


def _text_and_role(place: Place, role: str) -> tuple[bytes, str]:
    try:
        data = place.read()
    except OSError:  # too large, or not for this account
        return b"", "data"
    if b"\0" in data:
        return b"", "data"
    if names.holds_key(data) and role != "script":
        return b"", "secret"
    return data, "script" if data.startswith(b"#!") and role in ("unsaid", "config") else role
