"""`guardian service`."""

import argparse
import os
import pwd
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from guardian import locate
from guardian.cli.common import Failed
from guardian.setup import files, machine
from guardian.setup.needs import needs_of
from guardian.setup.unit import Unit
from guardian.terminal_text import plain

NAME = "guardian.service"


def service_options(parser: argparse.ArgumentParser) -> None:
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument(
        "--user", action="store_true", help="for `systemctl --user`; the default, but for root"
    )
    scope.add_argument("--system", action="store_true", help="for the machine's systemd")
    add = parser.add_argument
    add("--run-as", metavar="ACCOUNT", help="of a system unit; default: you")
    add("--output", "-o", metavar="FILE", type=Path, help="default: standard output")
    add("--install", action="store_true", help="write it where systemd looks for it")
    add("--force", action="store_true", help="replace the file if it exists")
    add("--no-sandbox", action="store_true", help="leave out all confinement")


def service(args: argparse.Namespace) -> None:
    unit = _unit(args)
    text = unit.text()
    home = Path("/etc") if unit.account else locate.xdg("XDG_CONFIG_HOME", ".config").parent
    folder = home / "systemd" / ("system" if unit.account else "user")
    output = args.output.absolute() if args.output else folder / NAME if args.install else None
    if output:
        _write(output, text, args.force)
    else:
        print(text, end="", flush=True)
    advice = [*_notes(unit), *_steps(unit, output, folder)]
    print("", *map(plain, advice), sep="\n", file=sys.stdout if output else sys.stderr)


def _unit(args: argparse.Namespace) -> Unit:
    if (path := locate.find_config(args.config)) is None:
        raise locate.ConfigError("there is no config; write one with `guardian init`, or give --config FILE")
    if args.run_as and (args.user or not re.fullmatch(r"[A-Za-z_][\w.-]*", args.run_as, re.ASCII)):
        raise locate.ConfigError("--run-as: takes the name of an account, and only for a system unit")
    needs, me = needs_of(path), _me()
    is_system = args.system or args.run_as or (me == "root" and not args.user)
    account = (args.run_as or os.environ.get("SUDO_USER") or me) if is_system else None
    if needs.state_is_default and account not in (None, me):
        raise locate.ConfigError(
            f'{path}: state_dir: is needed for a service that runs as {account}, as in "/var/lib/guardian"; '
            f"or run this command as {account}"
        )
    script = Path(sys.executable).with_name("guardian")
    program = (str(script),) if script.exists() else (sys.executable, "-P", "-m", "guardian")
    secrets = Path("/etc/guardian") if account else locate.xdg("XDG_CONFIG_HOME", ".config")
    return Unit(needs, program, account, secrets, sandbox=not args.no_sandbox)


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


def _notes(unit: Unit) -> Iterator[str]:
    if not machine.runs_systemd():
        how = "put systemd=true under [boot] in /etc/wsl.conf" if machine.is_wsl() else "use guardian-tmux"
        yield f"# systemd is not running here: {how} (docs/service.md)."
    if unit.account == "root":
        yield "# It runs as root. --run-as ACCOUNT is safer."
    if unit.needs.programs and unit.sandbox:
        programs = ", ".join(sorted(unit.needs.programs))
        yield f"# Commands ({programs}) can write only to the unit's ReadWritePaths; add what they need."
    if unit.needs.variables:
        yield f"# Put NAME=value for {', '.join(unit.needs.variables)} in {unit.environment_file}, mode 600."
    for name in unit.needs.credentials:
        yield f"# Put the credential {name} in {unit.credential(name)}, mode 600."


def _steps(unit: Unit, output: Path | None, folder: Path) -> Iterator[str]:
    sudo = "sudo " if unit.account and os.getuid() else ""
    systemctl = f"{sudo}systemctl" if unit.account else "systemctl --user"
    name = output.name if output and output.suffix == ".service" else NAME
    if output:
        yield "# To start it now and at every boot:"
    else:
        yield f"# Save it as {folder / name} (--install does), then start it now and at every boot:"
    if output and output != folder / name:
        yield sudo + shlex.join(["install", "-D", "-m", "644", str(output), str(folder / name)])
    if not unit.state_directory and not unit.needs.state.exists():
        as_owner = f"sudo -u {unit.account} " if unit.account not in (None, _me()) else ""
        yield as_owner + shlex.join(["mkdir", "-p", "-m", "700", str(unit.needs.state)])
    yield f"{systemctl} daemon-reload"
    yield f"{systemctl} enable --now {shlex.quote(name)}"
    if not unit.account:
        yield "loginctl enable-linger    # or it stops when you log out"


def _me() -> str:
    return pwd.getpwuid(os.getuid()).pw_name
