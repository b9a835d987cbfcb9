"""Runs a program's own test of its config, as the account that controls that config."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress

from msgspec import Struct

from machine.known import checkers, names
from machine.known.accounts import NOBODY, acting_as, group_of, groups_of, home_of
from machine.known.checkers import Check
from machine.known.diffs import variables_in
from machine.known.files import COPIED, Search
from machine.known.mirror import Mirror
from machine.known.patterns import matches
from machine.known.reading import controllers, read, real
from machine.known.service import PATH, Service, service_of
from plumbing import programs, syntax
from plumbing.reading import text_and_codec

SECONDS = 20
MOST_OUTPUT = 64_000
MOST_SCRIPTS = 5
NOT_STARTED = 125, 126, 127  # as `env` says it
_FORBIDDEN = re.compile(r"(?i)permission denied|not permitted|no hostkeys|must be (run as )?root")
_LOOSE = re.compile(r"(?m)\{[{%]|^\s*(//|/\*)")  # a template, or JSON with comments


class Tested(Struct, frozen=True):
    passed: bool
    command: str
    output: str  # not masked
    path: str = ""  # where it complains
    line: int = 0


def config_test(subject: str, candidates: Mapping[str, bytes] | None = None) -> Tested | None:
    """The first test that fails, or else the first that passes. `candidates` stand in for those files."""
    service = service_of(subject)
    return run_tests(service, Search(service), candidates or {}) if service else None


def run_tests(service: Service, search: Search, candidates: Mapping[str, bytes]) -> Tested | None:
    passed = []
    for tested in filter(None, _Tests(service, search, candidates).results()):
        if not tested.passed:
            return tested
        passed.append(tested)
    return passed[0] if passed else None


class _Tests:
    def __init__(self, service: Service, search: Search, candidates: Mapping[str, bytes]) -> None:
        self._service, self._search, self._files = service, search, list(search.files.values())
        self._candidates = {real(path): data for path, data in candidates.items()}
        self._environment = {"PATH": PATH, **service.environment}
        for path in service.environment_files:
            self._environment |= variables_in(text_and_codec(self._read(path))[0])

    def results(self) -> Iterator[Tested | None]:
        service = self._service
        start, preparations = self._expanded(service.start), map(self._expanded, service.preparations)
        for check in checkers.program_checks(start, list(preparations), self._files):
            yield self._run(check)
        for path in self._of("script")[:MOST_SCRIPTS]:
            if found := checkers.script_check(path, self._read(path), start):
                yield self._run(found)
        yield from map(self._parse, self._of("config"))
        if not service.is_passing and not all(map(names.is_vendors, self._of("unit"))):
            yield self._verify_unit()

    def _of(self, role: str) -> list[str]:
        return [each.path for each in self._files if each.role == role]

    def _read(self, path: str) -> bytes:
        with suppress(OSError), acting_as(self._service.manager):
            return self._candidates[real(path)] if real(path) in self._candidates else read(path)
        return b""

    def _expanded(self, argv: Sequence[str]) -> list[str]:
        words = []
        for word in argv:
            if re.fullmatch(r"\$\w+", word):
                with suppress(ValueError):
                    words += shlex.split(self._environment.get(word[1:], ""))
            else:
                words.append(re.sub(r"\$\{(\w+)\}", lambda name: self._environment.get(name[1], ""), word))
        return words

    def _parse(self, path: str) -> Tested | None:
        suffix, text = f".{path.rpartition('.')[2].lower()}", text_and_codec(self._read(path))[0]
        if suffix not in syntax.PARSERS or not text or _LOOSE.search(text):
            return None
        fault = syntax.fault_in(suffix, text)
        lines = re.findall(r"line (\d+)", fault) or [0]
        name = f"the {suffix[1:].upper()} parser"
        return (
            Tested(False, name, f"{path}: {fault}", path, int(lines[-1])) if fault else Tested(True, name, "")
        )

    def _verify_unit(self) -> Tested | None:
        service, name = self._service, f"{self._service.name}.service"
        scope = ["--user"] if service.manager else []
        tested = self._run(Check(("systemd-analyze", *scope, "--man=no", "verify", name), "", is_syntax=True))
        if tested is None:
            return None
        # It also speaks of every unit that this one pulls in.
        own = [
            line for line in tested.output.splitlines() if name in line or line.startswith(service.unit_files)
        ]
        output = "\n".join(own)
        if f"Unit {name} not found" in output:  # it lies where only its own systemd looks
            return None
        return Tested(tested.passed or not own, tested.command, output, *self._place(output, ""))

    def _account(self, check: Check, program: str) -> int:
        """Whoever can write what a test reads can run code in it, so it gets no more than their rights."""
        service = self._service
        if os.geteuid() or service.manager:
            return os.geteuid() or service.manager
        paths = (
            [check.path] if check.is_syntax else [each.path for each in self._files if each.role in COPIED]
        )
        is_of_unit = check.argv[0] == "systemd-analyze"
        paths += self._of("unit") * is_of_unit
        if not check.is_syntax:
            if self._search.is_cut_short:
                return NOBODY
            for pattern in self._search.patterns:
                paths += [names.parent(pattern.glob), *matches(pattern)] if pattern.role else []
            paths += [
                service.working_folder,
                *(word for word in check.argv[1:] if re.match("/(?!dev/)", word)),
            ]
        accounts = frozenset[int]().union(*map(controllers, filter(None, [program, *paths])))
        return NOBODY if len(accounts) > 1 else next(iter(accounts), 0 if is_of_unit else service.account)

    def _run(self, check: Check) -> Tested | None:
        """None if it could not be run, or lacked the rights to judge."""
        if not (program := shutil.which(check.argv[0], path=PATH)):
            return None
        account = self._account(check, program)
        with suppress(OSError), ExitStack() as stack:
            with acting_as(account):
                root = tempfile.mkdtemp(prefix="guardian-test-")
                stack.callback(shutil.rmtree, root, ignore_errors=True)
                mirror = Mirror(root, self._files, self._candidates)
                if self._candidates or (self._service.program == "nginx" and not check.is_syntax):
                    mirror.fill()
            words = [program, *map(mirror.word, check.argv[1:])]
            folder = "/" if check.is_syntax else mirror.word(self._service.working_folder or "/")
            variables = self._variables(check, account, mirror)
            given = [*words, folder, *(value for name, value in variables.items() if name != "HOME")]
            if self._candidates and not any(root in each for each in given):
                return None  # it would read the file as it is
            return self._verdict(check, account, root, _run_as(account, words, folder, variables))
        return None

    def _variables(self, check: Check, account: int, mirror: Mirror) -> dict[str, str]:
        service, variables = self._service, {"PATH": PATH, "HOME": mirror.root}
        if check.argv[0] == "systemd-analyze":
            real_place = names.parent(service.drop_in_folders[0])
            places = [mirror.root + names.parent(each) for each in service.drop_in_folders]
            variables |= {
                "HOME": home_of(service.manager),  # for %h
                "XDG_RUNTIME_DIR": mirror.root,
                "SYSTEMD_UNIT_PATH": ":".join([*places, real_place, ""]),
            }
        elif account == service.account and not check.is_syntax:
            variables |= {name: mirror.word(value) for name, value in self._environment.items()}
        return variables | {"LC_ALL": "C"}

    def _verdict(self, check: Check, account: int, root: str, ended: programs.Finished) -> Tested | None:
        if ended.status == 0:
            return Tested(True, checkers.shown(check), _text(ended.errors).replace(root, ""))
        said = _text(ended.errors + ended.output).replace(root, "")
        lacks_rights = account != self._service.account and _FORBIDDEN.search(said)
        # systemd makes sshd's folder anew at each start.
        if lacks_rights or ended.status in NOT_STARTED or "privilege separation" in said:
            return None
        return Tested(False, checkers.shown(check), said, *self._place(said, check.path))

    def _place(self, output: str, main: str) -> tuple[str, int]:
        paths = sorted((each.path for each in self._files if each.role in COPIED), key=len, reverse=True)
        path = "|".join(map(re.escape, paths)) or "(?!)"
        after = rf"(?P<path>{path})[\"']?(?::|[:,]? line |: )(?P<line>\d+)"
        before = rf"line (?P<line>\d+) of [\"']?(?P<path>{path})"
        if found := re.search(after, output) or re.search(before, output):
            return real(found["path"]), int(found["line"])
        named, line = re.search(path, output), re.search(r"\bline (\d+)", output)
        where = named[0] if named else main if line else ""
        return where and real(where), int(line[1]) if line and where else 0


def _run_as(
    account: int, argv: Sequence[str], folder: str, variables: Mapping[str, str]
) -> programs.Finished:
    ids = (
        f"--reuid={account}",
        f"--regid={group_of(account)}",
        f"--groups={','.join(map(str, groups_of(account)))}",
    )
    becoming = ["setpriv", *ids, "--inh-caps=-all", "--no-new-privs"] if account != os.geteuid() else []
    # They travel under other names: on no command line, and with no effect on what still runs as root.
    carried = {f"CARRIED_{name}": value for name, value in variables.items() if re.fullmatch(r"\w+", name)}
    renaming = " ".join(f"{name.removeprefix('CARRIED_')}=${{{name}}}" for name in carried)
    command = [*becoming, "env", "-i", "-C", folder, "-S", renaming, *argv]
    return programs.capture(command, SECONDS, {"PATH": PATH, **carried}, most=MOST_OUTPUT)


def _text(data: bytes) -> str:
    return data.decode(errors="replace").strip()
