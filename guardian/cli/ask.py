"""`guardian ask`."""

import argparse
import json
import sys
from contextlib import closing
from datetime import timedelta
from typing import Any

from guardian.cli.common import emit, json_option, load_config, paint, table
from guardian.config.loading import must_exist
from guardian.config.locate import ConfigError
from guardian.config.reader import Wrong
from guardian.config.tables import Goal
from guardian.outputs import views
from guardian.outputs.text import money, one_line
from guardian.parts import Parts
from guardian.think.questions import MOST_QUESTION_CHARS
from plumbing.words import plural
from state.clock import Clock


def ask_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("question", nargs="*", help="leave it out for a conversation")
    parser.add_argument(
        "--name", "--conversation", default="", help='the conversation to go on with; default: "default"'
    )
    parser.add_argument(
        "--action", "--actions", action="append", default=[], help="one that it may propose; repeatable"
    )
    parser.add_argument("--team", action="store_true", help="let a manager delegate to workers")
    parser.add_argument("--model", default="", help="start with this model")
    parser.add_argument("--list", action="store_true", help="list the stored conversations")
    json_option(parser)


def ask(args: argparse.Namespace) -> int:
    config = load_config(args)
    args.action = [name for given in args.action for name in given.split(",")]
    try:
        for action in args.action:
            must_exist("--action", action, "action", config.actions)
        if args.model:
            must_exist("--model", args.model, "model", [model.name for model in config.file.model])
    except Wrong as error:
        raise ConfigError(str(error)) from None
    with closing(Parts(config, Clock())) as parts:
        if args.list:
            counts = {name: talk.count for name, talk in parts.questions.conversations().items()}
            emit(args, counts, lambda view: table([[name, plural(n, "turn")] for name, n in view.items()], 0))
            return 0
        if not config.file.model:
            raise ConfigError("there is no model to ask; add a [[model]] table, or set GUARDIAN_MODEL")
        parts.store.subscribe(_progress)
        if args.question:
            return _answer(parts, args, " ".join(args.question), args.name)
        return _converse(parts, args, args.name or "default")


def _converse(parts: Parts, args: argparse.Namespace, name: str) -> int:
    if is_terminal := sys.stdin.isatty():
        import readline  # noqa: F401 (gives `input` editing and history)

        print(paint(f'Conversation "{name}". Ctrl-D ends it; it is kept.', "dim"))
    status = 0
    while True:
        try:
            question = input("> " if is_terminal else "").strip()
        except EOFError:
            return status
        if question:
            status = _answer(parts, args, question, name)


def _progress(event: dict[str, Any]) -> None:
    match event["kind"]:
        case "asked":
            said = "thinking"
        case "thought":
            said = ", ".join(call["name"] for call in event["tool_calls"])
        case "delegated" | "model_error":
            said = event["text"]
        case _:
            return
    if said:
        who = f"{event['role']}: " if "role" in event else ""
        print(paint(f"… {who}{one_line(said)}", "dim"), file=sys.stderr)


def _answer(parts: Parts, args: argparse.Namespace, question: str, name: str) -> int:
    if len(question) > MOST_QUESTION_CHARS:
        raise ConfigError(f"a question has at most {MOST_QUESTION_CHARS:,} characters")
    question = question.encode(errors="replace").decode()
    scope = Goal(
        text=question, every=timedelta.max, actions=tuple(args.action), team=args.team, model=args.model
    )
    case, ending = parts.questions.ask(scope, name)
    story = views.story(parts.store, case.id)
    evidence = views.sources(story)
    is_answered = ending.how == "answered"
    if args.json:
        said = {"answer" if is_answered else "halted": ending.text, "evidence": evidence}
        said |= {} if is_answered else {"reason": ending.reason}
        print(json.dumps(said | {key: story[key] for key in ("id", "calls", "cost_usd", "changes")}))
        return int(not is_answered)
    print(paint(ending.text) if is_answered else paint(f"No answer: {ending.text}", "red"))
    for change in story["changes"]:
        print(paint(f"Change {change['id']} ({change['state']}): {change['summary']}", "yellow"))
    if len(story["changes"]) < len(case.changes):
        print(paint("A change is queued until `guardian run` is running.", "yellow"))
    print(paint(f"Evidence: {one_line(', '.join(evidence), 400)}", "dim"))
    cost = f"{money(story['cost_usd'])} in {plural(story['calls'], 'model call')}"
    print(paint(f"Cost: {cost} (guardian explain {case.id})", "dim"), flush=True)
    return int(not is_answered)
