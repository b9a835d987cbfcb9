"""The commands that give the daemon an order."""

import argparse
import os
from collections.abc import Iterator

from guardian.act.ordering import order
from guardian.cli.common import Failed, emit, json_option, open_store, paint, table
from guardian.outputs import views
from guardian.outputs.views import View
from guardian.setup.inline_toml import inline_toml
from plumbing.words import label


def from_terminal() -> str:
    return f"{os.environ.get('SUDO_USER') or os.environ.get('USER') or f'uid {os.getuid()}'} at the terminal"


def seconds(text: str) -> float:
    from guardian.config.reader import Wrong, duration

    try:
        if found := duration(text).total_seconds():
            return found
    except Wrong as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    raise argparse.ArgumentTypeError("expected a time above 0")


def _order(args: argparse.Namespace, verb: str = "") -> None:
    reason = getattr(args, "reason", "") or " ".join(getattr(args, "words", ()))
    more: View = {
        "by": from_terminal(),
        "seconds": getattr(args, "seconds", None) or getattr(args, "time", None),
    }
    answer = order(open_store(args), verb or args.command, getattr(args, "id", ""), reason, **more)
    if not answer.ok:
        raise Failed(answer.text)
    print(paint(answer.text))


approve = deny = undo = dismiss = arm = disarm = pause = resume = _order


def approve_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="from `guardian status`, or the start of it")


def dismiss_options(parser: argparse.ArgumentParser) -> None:
    about = "an incident, or a device that is gone for good, as `guardian status` names it: 'rooms[cellar]'"
    parser.add_argument("id", metavar="ID", help=about)


def deny_options(parser: argparse.ArgumentParser) -> None:
    approve_options(parser)
    parser.add_argument("words", nargs="*", metavar="REASON", help="the same as --reason")
    parser.add_argument("--reason", default="", help="why; it is journaled, and the model is told")


undo_options = deny_options


def arm_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", default="", metavar="ACTION", help="default: all")


def disarm_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ACTION")


def pause_options(parser: argparse.ArgumentParser) -> None:
    about = "such as 2h; default: until `guardian resume`"
    parser.add_argument("time", nargs="?", type=seconds, metavar="TIME", help=about)
    parser.add_argument("--for", dest="seconds", type=seconds, metavar="TIME", help="the same")


def resume_options(parser: argparse.ArgumentParser) -> None:
    about = "an incident, a rule or a goal; default: end a pause, or else resume all that is halted"
    parser.add_argument("id", nargs="?", default="", metavar="ID", help=about)


def runbooks_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "do", nargs="?", choices=["list", "show", "forget"], default="list", help="show: as config"
    )
    parser.add_argument("id", nargs="?", default="", metavar="ID")
    json_option(parser)


def runbooks(args: argparse.Namespace) -> None:
    known = views.runbooks(open_store(args))
    if args.do == "list":
        emit(args, known, _runbooks)
        return
    chosen = [each for each in known if each["id"].startswith(args.id)]
    if len(chosen) != 1 or not args.id:
        raise Failed(f"name one runbook; there are: {', '.join(each['id'] for each in known) or 'none'}")
    if args.do == "show":
        emit(args, chosen[0], _as_config)
    else:
        args.id = chosen[0]["id"]
        _order(args, "forget")


def _runbooks(known: list[View]) -> Iterator[str]:
    rows = [
        [
            each["id"],
            label(each["rule"], each["key"][:50]),
            each["summary"],
            each["verified"],
            each["used"],
        ]
        for each in known
    ]
    if rows:
        yield from table([["id", "problem", "fix", "verified", "without a model"], *rows], 0)
    else:
        yield "No runbooks yet. A model's fix becomes one when it has worked twice for one problem."


def _as_config(runbook: View) -> Iterator[str]:
    if "edits" in runbook["arguments"]:
        raise Failed("this runbook edits exact places in files, which a rule's `fix` cannot say")
    yield paint(f"[rule.{runbook['rule']}]")
    yield paint(f"fix = {inline_toml({'action': runbook['action']} | runbook['arguments'])}")
