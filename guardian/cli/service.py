"""`guardian service`."""

import argparse
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from guardian.cli.common import Failed, start_logging
from guardian.config import locate
from guardian.setup import files, install
from guardian.setup.manager import NAME, Manager, ServiceError
from guardian.setup.unit import Unit, me, unit_for, usual_account
from plumbing.needs import Access
from plumbing.terminal_text import plain

NEXT = "`guardian status` says whether all is well; `guardian doctor --service` tries each part in the unit."


def service_options(parser: argparse.ArgumentParser) -> None:
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument(
        "--user", action="store_true", help="for `systemctl --user`; the default, but for root"
    )
    scope.add_argument("--system", action="store_true", help="for the machine's systemd")
    add = parser.add_argument
    add("--run-as", metavar="ACCOUNT", help="of a system unit; default: you")
    add("--start", action="store_true", help="install it, start or restart it, and say whether it came up")
    add("--output", "-o", metavar="FILE", type=Path, help="default: standard output")
    add("--install", action="store_true", help="only write it where systemd looks for it")
    add("--force", action="store_true", help="replace the file if it exists")
    sandbox = parser.add_mutually_exclusive_group()
    for flag, value, text in (
        ("--no-sandbox", "none", "leave out all confinement"),
        ("--confine-commands", "always", "keep the sandbox, though Guardian does not know a command's needs"),
    ):
        sandbox.add_argument(flag, dest="sandbox", action="store_const", const=value, help=text)
    parser.set_defaults(sandbox="usual")


def service(args: argparse.Namespace) -> None:
    if args.start and args.output:
        raise locate.ConfigError("--start: cannot go with --output")
    start_logging()
    unit = _unit(args)
    if args.start:
        _start(unit, args.force)
        return
    text, manager = unit.text(), Manager(is_system=bool(unit.account))
    output = args.output.absolute() if args.output else manager.folder / NAME if args.install else None
    if output:
        _write(output, text, args.force)
    else:
        print(text, end="", flush=True)
    advice = [*(f"# {note}" for note in (*_needed(unit), *_notes(unit))), *_steps(unit, output, manager)]
    print("", *map(plain, advice), sep="\n", file=sys.stdout if output else sys.stderr)


def _unit(args: argparse.Namespace) -> Unit:
    if (path := locate.find_config(args.config)) is None:
        raise locate.ConfigError("there is no config; write one with `guardian init`, or give --config FILE")
    if args.run_as and (args.user or not re.fullmatch(r"[A-Za-z_][\w.-]*", args.run_as, re.ASCII)):
        raise locate.ConfigError("--run-as: takes the name of an account, and only for a system unit")
    is_system = args.system or args.run_as or (me() == "root" and not args.user)
    return unit_for(path, (args.run_as or usual_account()) if is_system else None, args.sandbox)


def _start(unit: Unit, force: bool) -> None:
    try:
        for line in install.start(unit, force):
            print(plain(line), flush=True)
    except ServiceError as error:
        raise Failed(str(error)) from None
    for note in (*_notes(unit), NEXT):
        print(plain(note))


def _write(path: Path, text: str, force: bool) -> None:
    try:
        if force:
            path.unlink(missing_ok=True)
        files.create(path, text, 0o644)
    except FileExistsError:
        raise Failed(f"{path} exists and was left as it is; --force replaces it") from None
    except OSError as error:
        raise Failed(f"cannot write {path}: {error.strerror}; choose a file with --output") from None
    print(plain(f"Wrote {path}"))


def _needed(unit: Unit) -> Iterator[str]:
    if problem := install.without_systemd():
        yield f"{problem}."
    if unit.account and unit.uid is None:
        yield f"There is no account {unit.account} yet. Make it, then write the unit anew."
    yield from (f"Put {what} in {path}, mode 600." for what, path in unit.secret_sources())


def _notes(unit: Unit) -> Iterator[str]:
    if Access.GUARD_HOST in unit.needs.access:
        if unit.account != "root":
            yield "It sees and mends only what its account may. To guard the whole host: --run-as root"
    elif unit.account == "root":
        yield "It runs as root. --run-as ACCOUNT is safer."
    if unknown := ", ".join(unit.needs.unknown_programs):
        if unit.sandbox == "usual":
            yield f"It has no sandbox, as one might keep {unknown} from working; see --confine-commands."
        elif unit.sandbox == "always":
            yield f"The sandbox also holds {unknown}; add what that needs with `systemctl edit`."


def _steps(unit: Unit, output: Path | None, manager: Manager) -> Iterator[str]:
    name = output.name if output and output.suffix == ".service" else NAME
    path = manager.folder / name
    if output:
        yield "# To start it now and at every boot:"
    else:
        yield f"# --start does the rest. Or save it as {path}, then start it now and at every boot:"
    if output and output != path:
        yield shlex.join([*manager.sudo, "install", "-D", "-m", "644", str(output), str(path)])
    if unit.account and unit.needs.user_manager:
        yield shlex.join([*manager.sudo, "loginctl", "enable-linger", unit.account])
    yield shlex.join([*manager.systemctl, "daemon-reload"])
    yield shlex.join([*manager.systemctl, "enable", "--now", name])
    if not unit.account:
        yield "loginctl enable-linger    # or it stops when you log out"
