"""`guardian fleet`: every Guardian on the broker, and the orders and the enrolling that go with a fleet."""

import argparse
import pkgutil

from guardian.cli.common import count, json_option
from guardian.cli.control import seconds

# Name: module, summary. Only a host that is enrolled, or is about to be, imports any cryptography.
VERBS = {
    "show": ("list", "one host's incidents, and its approvals with their diffs"),
    "approve": ("orders", "let a host's waiting change run"),
    "deny": ("orders", "refuse a host's waiting change"),
    "undo": ("orders", "take a host's change back"),
    "silence": ("orders", "hear nothing of a host's rule, service or incident for a while"),
    "pause": ("orders", "stop all acting on a host"),
    "resume": ("orders", "end a host's pause"),
    "invite": ("enrol", "make this Guardian the head, and print the command that enrols another"),
    "join": ("enrol", "enrol this host, and let the head give it orders"),
    "revoke": ("enrol", "take a host out of the fleet"),
    "leave": ("enrol", "take this host out of its fleet, and delete its keys"),
}


def fleet_options(parser: argparse.ArgumentParser) -> None:
    json_option(parser)
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", help="without one, the hosts are listed")
    add = {}
    for name, (_, summary) in VERBS.items():
        add[name] = verbs.add_parser(name, help=summary, description=summary).add_argument
        add[name]("--config", "-c", metavar="FILE", default=argparse.SUPPRESS)
        if name not in ("invite", "join", "leave"):
            add[name]("host", metavar="HOST")
    add["show"]("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")
    for name in "approve", "deny", "undo":
        add[name]("id", metavar="ID", help="from `guardian fleet show HOST`, or the start of it")
    for name in "deny", "undo", "silence":
        add[name]("--reason", metavar="TEXT", default="", help="why; it is journaled on that host")
    add["silence"]("id", metavar="NAME", help="a rule, a subject, a device, an incident or `all`")
    add["silence"]("--end", action="store_true", help="end the silences of that name")
    for name, default in ("silence", "until it clears"), ("pause", "until `guardian fleet resume`"):
        add[name](
            "--for", dest="seconds", type=seconds, metavar="TIME", help=f"such as 2h; default: {default}"
        )
    add["pause"]("time", nargs="?", type=seconds, metavar="TIME", help="the same as --for")
    add["invite"]("--hosts", type=count, default=1, metavar="N", help="how many may use the code; default: 1")
    add["join"]("code", metavar="CODE", help="from `guardian fleet invite`; `-` reads it from standard input")


def fleet(args: argparse.Namespace) -> None:
    module, function = (VERBS[args.verb][0], args.verb) if args.verb else ("list", "every_host")
    pkgutil.resolve_name(f"guardian.cli.fleet_{module}:{function}")(args)
