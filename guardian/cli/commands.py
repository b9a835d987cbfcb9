"""The table of commands. A command's module is imported only when it is the one called."""

import argparse
import importlib
import io
import os
import signal
import sys

from guardian.config.locate import ConfigError

# Name: module, summary. The module has `NAME(args) -> int | None`, and may have `NAME_options(parser)`.
COMMANDS = {
    "run": ("serve", "watch, think and act, until stopped"),
    "demo": ("demo", "cool a simulated rack and mend a broken link, in a temporary folder"),
    "init": ("init", "look at this machine and write a first config"),
    "check": ("check", "test the config, and call nothing"),
    "reload": ("reload", "apply the config to the running Guardian, and say what changed"),
    "doctor": ("doctor", "try every sensor, action and model for real"),
    "status": ("status", "is all well?"),
    "journal": ("history", "what Guardian saw, thought and did"),
    "explain": ("history", "tell one incident as a story"),
    "budget": ("history", "today's and past spending, by rule and by model"),
    "report": ("history", "what the dry run would have done"),
    "approve": ("control", "let a waiting change run"),
    "deny": ("control", "refuse a waiting change"),
    "undo": ("control", "take a change back"),
    "dismiss": ("control", "close an incident that you have dealt with"),
    "arm": ("control", "end the 48-hour dry run early"),
    "disarm": ("control", "make an action a dry run again"),
    "silence": ("silence", "hear nothing of a rule, a service or a device for a while"),
    "pause": ("control", "stop all acting"),
    "resume": ("control", "go on after a pause or a halt"),
    "runbooks": ("control", "list, print or forget learned fixes"),
    "ask": ("ask", "ask a question, or hold a conversation"),
    "web": ("web", "print the web page's address and a sign-in link"),
    "fleet": ("fleet", "show every Guardian on the broker, enrol them, and give them orders"),
    "eval": ("eval", "score a model in the fault lab"),
    "service": ("service", "write a systemd unit from the config, and start it"),
    "backup": ("backup", "copy the state while Guardian runs, or bring a copy back"),
    "schema": ("schema", "print the config's JSON Schema, for editors"),
    "completion": ("completion", "print the shell code that completes these commands"),
}


def _parser(called: set[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="guardian", description="Looks after a home lab or a small server.")
    parser.add_argument(
        "--config", "-c", metavar="FILE", help="default: ./guardian.toml, then the XDG folder"
    )
    parser.add_argument("--version", action="store_true", help="show the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (module, summary) in COMMANDS.items():
        if called and name not in called:
            continue
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument("--config", "-c", metavar="FILE", default=argparse.SUPPRESS)
        if name in called:
            code = importlib.import_module(f"guardian.cli.{module}")
            getattr(code, f"{name}_options", lambda _: None)(command)
            command.set_defaults(function=getattr(code, name))
    return parser


def dispatch(argv: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # logs hold characters that the locale may lack
        sys.stdout.reconfigure(errors="backslashreplace")
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        argcomplete.autocomplete(_parser(COMMANDS.keys() & os.environ.get("COMP_LINE", "").split()))
    # argparse loses what follows `--` if an option comes between it and the first word.
    own = argv[: argv.index("--")] if "--" in argv and "silence" in argv[: argv.index("--")] else argv
    parser = _parser(COMMANDS.keys() & own)
    args = parser.parse_args(own, argparse.Namespace(wrapped=argv[len(own) + 1 :]))
    if args.command != "run":  # the daemon lets it in once it has a handler
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
    if args.version:
        from importlib.metadata import version

        print(f"guardian {version('lab-guardian')}")
        return 0
    if args.command is None:
        parser.print_help()
        return 2
    return _call(args)


def _call(args: argparse.Namespace) -> int:
    from guardian.cli.common import Failed
    from plumbing.terminal_text import plain
    from state.queries import NotFound
    from state.store import StorageError

    try:
        status = args.function(args) or 0
        sys.stdout.flush()
    except (ConfigError, Failed, NotFound, StorageError) as error:
        print(f"guardian: {plain(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # `guardian journal | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return status
