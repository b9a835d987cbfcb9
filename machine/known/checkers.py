"""The commands with which programs test their own config."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from machine.known import names
from machine.known.files import MAIN_CONFIG, ServiceFile
from machine.known.names import base, parent

# By program: the flags that name its config, and the arguments of its test.
TESTS = {
    "nginx": (("-c",), "-t -q -c {config}"),
    "sshd": (("-f",), "-t -f {config}"),
    "apachectl": (("-f",), "-t -d {folder} -f {config}"),
    "apache2": (("-f",), "-t -d {folder} -f {config}"),
    "httpd": (("-f",), "-t -f {config}"),
    "haproxy": (("-f",), "-c -f {config}"),
    "caddy": (("--config",), "adapt --config {config}"),  # `validate` would open logs and make keys
    "dnsmasq": (("-C", "--conf-file"), "--test --conf-file={config}"),
    "lighttpd": (("-f",), "-t -f {config}"),
    "nft": (("-f",), "-c -f {config}"),
}
# These have a program of their own for it, and their usual file.
COMPANIONS = {
    "unbound": ("unbound-checkconf", "unbound.conf"),
    "named": ("named-checkconf", "named.conf"),
    "smbd": ("testparm -s", "smb.conf"),
    "prometheus": ("promtool check config", "prometheus.yml"),
}
_TEST_WORD = re.compile(r"(--?)?((check|test|validate|verify)[-_]?(conf(ig)?)?|config[-_]?(test|check))")
_TEST_PROGRAM = re.compile(r"(?i)(check|test|validate|verify)[-_]?conf|conf(ig)?[-_]?(check|test)")


class Check(NamedTuple):
    argv: tuple[str, ...]
    path: str  # the file that it reads first; empty if only the program knows
    is_syntax: bool = False  # it runs nothing that the file says


def program_checks(
    start: Sequence[str], preparations: Sequence[Sequence[str]], files: Sequence[ServiceFile]
) -> Iterator[Check]:
    configs = [each.path for each in files if each.role == "config"]
    program = base(start[0]) if start else ""
    if program in TESTS:
        flags, arguments = TESTS[program]
        own = (path for path in configs if base(path).lower().startswith(program))
        if config := _after(start, flags) or MAIN_CONFIG.get(program) or next(own, ""):
            words = [word.format(config=config, folder=parent(config)) for word in arguments.split()]
            for flag in ("-p", "-g") * (program == "nginx"):
                words += [flag, _after(start, [flag])] if flag in start else []
            yield Check((start[0], *words), config)
            return
    if program in COMPANIONS:
        command, name = COMPANIONS[program]
        yield from (Check((*command.split(), path), path) for path in configs if base(path) == name)
    if program in ("postgres", "postmaster", "pg_ctl", "pg_ctlcluster"):
        yield from (_postgres(start[0], path) for path in configs if base(path) == "postgresql.conf")
    for argv in preparations:
        is_same = argv[0] == start[0] if start else False
        is_own = is_same or not names.is_vendors(argv[0]) or names.is_interpreter(argv[0])
        has_word = any(_TEST_WORD.fullmatch(word) or (word == "-t" and is_same) for word in argv[1:])
        if (is_own and has_word) or any(_TEST_PROGRAM.search(base(word)) for word in argv[:2]):
            yield Check(tuple(argv), "")


def script_check(path: str, data: bytes, start: Sequence[str]) -> Check | None:
    first = data.partition(b"\n")[0].decode(errors="replace")
    words = [word for word in first[2:].split() if base(word) != "env" and word[0] != "-"]
    if start and names.is_interpreter(start[0]) and any(base(word) == base(path) for word in start[1:]):
        program = start[0]
    elif first.startswith("#!") and words:
        program = words[0]
    else:
        program = start[0] if start and path.endswith(".py") else ""
    if re.fullmatch(r"(ba|da|z|k)?sh", base(program)):
        return Check((program, "-n", path), path, is_syntax=True)
    if base(program).startswith("python"):
        code = (
            "import sys; sys.tracebacklimit = 0; compile(open(sys.argv[1], 'rb').read(), sys.argv[1], 'exec')"
        )
        return Check((program, "-I", "-S", "-c", code, path), path, is_syntax=True)
    if base(program) in ("node", "nodejs"):
        return Check((program, "--check", path), path, is_syntax=True)
    return None


def shown(check: Check) -> str:
    return f"{base(check.argv[0])}'s syntax check" if "-I" in check.argv else shlex.join(check.argv)


def _postgres(program: str, config: str) -> Check:
    """Asked for one setting, it reads and checks them all, also beside a running server."""
    versions = (
        f"/usr/lib/postgresql/{part}/bin/postgres" for part in config.split("/") if part[:1].isdigit()
    )
    server = next((each for each in versions if Path(each).exists()), f"{parent(program)}/postgres")
    return Check((server, "-C", "port", "-D", parent(config)), config)


def _after(argv: Sequence[str], flags: Sequence[str]) -> str:
    for word, following in zip(argv, [*argv[1:], ""], strict=True):
        flag, is_joined, value = word.partition("=")
        if flag in flags:
            return value if is_joined else following
    return ""
