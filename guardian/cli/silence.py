"""`guardian silence`."""

import argparse
import os
import shlex
import subprocess
from contextlib import suppress

from guardian.act.ordering import order
from guardian.cli.common import Failed, emit, json_option, open_store, paint, silence_rows, table
from guardian.cli.control import from_terminal, seconds
from guardian.config.locate import ConfigError
from guardian.outputs.views import View
from state import silences

LEASE = 900  # seconds; it is renewed while the command runs, so it ends even if this process is killed


def silence_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [NAME] [--for TIME] [--every WINDOW] [--end] [--reason TEXT] [-- COMMAND...]"
    add = parser.add_argument
    about = "a rule, a subject, a device, an incident or `all`; without one, the silences are listed"
    add("name", nargs="?", metavar="NAME", help=about)
    add("--for", dest="seconds", metavar="TIME", type=seconds, help="such as 2h; default: until it clears")
    add("--every", metavar="WINDOW", default="", help='such as "sun 02:00-04:00"')
    add("--end", action="store_true", help="end the silences of that name")
    add("--reason", metavar="TEXT", default="", help="for the journal and the status")
    json_option(parser)


def silence(args: argparse.Namespace) -> int | None:
    store, has_time = open_store(args), bool(args.seconds or args.every)
    if sum((has_time, args.end, bool(args.wrapped))) > 1:
        raise ConfigError("give only one of a time, --end and a command")
    if not args.name and (has_time or args.end or args.wrapped):
        raise ConfigError("name a rule, a subject or a device, or say `all`")

    def send(verb: str, reason: str, lasting: float | None = None) -> str:
        answer = order(store, verb, args.name, reason, seconds=lasting, window=args.every, by=from_terminal())
        if not answer.ok:
            raise Failed(answer.text)
        return paint(answer.text)

    if not args.name:
        emit(args, silences.listed(store), _render)
    elif args.wrapped:
        reason = f"{args.reason or f'while {shlex.quote(args.wrapped[0])} runs'} (process {os.getpid()})"
        send("silence", reason, LEASE)
        try:
            with subprocess.Popen(args.wrapped) as command:
                while command.returncode is None:
                    try:
                        command.wait(LEASE / 3)
                    except subprocess.TimeoutExpired:
                        send("silence", reason, LEASE)
        except OSError as error:
            raise Failed(f"{args.wrapped[0]} could not start: {error.strerror}") from None
        finally:
            with suppress(Failed):  # someone has ended it meanwhile
                send("unsilence", reason)
        return command.returncode if command.returncode >= 0 else 128 - command.returncode
    else:
        print(send("unsilence" if args.end else "silence", args.reason, args.seconds))
    return None


def _render(listed: list[View]) -> list[str]:
    return table(silence_rows(listed), 0) or ["Nothing is silenced."]
