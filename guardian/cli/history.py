"""The commands that look back: `journal`, `explain`, `budget` and `report`."""

import argparse
import json
import time
from collections.abc import Iterator
from itertools import islice

from guardian.cli.common import (
    count,
    diff_lines,
    emit,
    indented,
    json_option,
    local_time,
    open_store,
    paint,
    table,
)
from guardian.config.locate import ConfigError
from guardian.outputs import spending, views
from guardian.outputs.text import money, one_line, said
from guardian.outputs.views import View
from plumbing.words import plural, span
from state import queries, recordings
from state.events import kind_of


def journal_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON Lines")
    parser.add_argument(
        "-n", "--last", type=count, metavar="N", help="default: 50, or all with --json or --since"
    )
    parser.add_argument("-f", "--follow", action="store_true", help="go on printing new events")
    parser.add_argument(
        "--kind", action="append", default=[], help="such as opened, thought or acted; repeatable"
    )
    parser.add_argument("--rule", default="")
    parser.add_argument("--incident", default="", metavar="ID")
    parser.add_argument("--grep", default="", metavar="TEXT")
    parser.add_argument("--since", metavar="DURATION", help="such as 2h or 7d")


def journal(args: argparse.Namespace) -> None:
    store, since = open_store(args), None
    if args.since:
        from guardian.config.reader import Wrong, duration

        try:
            since = time.time() - duration(args.since, "--since").total_seconds()
        except Wrong as error:
            raise ConfigError(str(error)) from None
    filters: View = {
        "kinds": [kind.lower() for given in args.kind for kind in given.split(",")],
        "incident": args.incident and queries.find(store, args.incident).id,
        "rule": args.rule,
        "contains": args.grep,
        "since": since,
    }
    last, after = args.last or (None if args.json or args.since else 50), 0
    newest = store.newest_event()
    if last:  # only the place is noted, so that any number of events takes no memory
        backwards = queries.stream(store, **filters, before=newest + 1, backwards=True)
        after = min((event["seq"] - 1 for event in islice(backwards, last)), default=newest)
    while True:
        for event in queries.stream(store, **filters, after=after, before=newest + 1):
            print(json.dumps(event) if args.json else event_line(event), flush=args.follow)
        if not args.follow:
            return
        time.sleep(0.3)
        after, newest = newest, store.newest_event()


def event_line(event: View, most: int = 240, where: bool = True) -> str:
    kind, text = event["kind"], said(event)
    if kind == "thought":
        calls = ", ".join(
            f"{call['name']}({json.dumps(call['arguments'])[1:-1]})" for call in event["tool_calls"]
        )
        words = [one_line(text, most)] * bool(text) + [f"-> {one_line(calls, most)}"] * bool(calls)
        text = " ".join([*words, f"[{event['model']}, {money(event['cost_usd'])}]"])
    else:
        text = one_line(text, most)
    if (by := event.get("by")) and by not in text:
        text += f" (by {one_line(by, 100)})"
    colour = (
        "yellow" if kind_of(event).is_trouble else "green" if kind_of(event).severity == "success" else ""
    )
    about = f"{event['rule']} {event.get('incident', '')}  " if where and "rule" in event else ""
    who = f"{event['role']}: " if "role" in event and kind in ("thought", "observed", "refused") else ""
    columns = paint(local_time(event["ts"]), "dim"), paint(kind.ljust(9), colour), paint(about, "cyan")
    return "  ".join(columns) + paint(who + text)


def explain_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="of an incident or a change, or the start of it")
    parser.add_argument("--runs", action="store_true", help="print all that the models were told, and said")
    json_option(parser)


def explain(args: argparse.Namespace) -> None:
    store = open_store(args)
    story = views.story(store, args.id)
    if args.runs:
        emit(args, recordings.read(store, story["id"]), _recordings)
    else:
        emit(args, story, _story)


def _recordings(runs: list[list[View]]) -> Iterator[str]:
    if not runs:
        yield "No run is recorded for it."
    for brief, *entries in runs:
        yield paint(f"Run {brief['run']} {brief['role']}".rstrip(), "bold")
        yield paint(f"  tools: {', '.join(brief['tools']) or 'none'}", "dim")
        for title, text in (part for entry in entries for part in _recorded(entry)):
            yield from [paint(f"  {title}", "cyan"), *indented(text)]
        if not entries or entries[-1]["kind"] != "ending":
            yield paint("  The rest was not recorded, or the run is not over.", "yellow")


def _recorded(entry: View) -> Iterator[tuple[str, str]]:
    """Titles and texts. What a request repeats of earlier entries is left out."""
    match entry:
        case {"kind": "request", "body": body}:
            yield f"request to {body['model']} {entry['purpose']}".rstrip(), ""
            news = body["messages"][entry["same_messages"] :]
            yield from (
                (each["role"], str(each["content"])) for each in news if each["role"] in ("system", "user")
            )
        case {"kind": "reply", "body": {"choices": [{"message": dict(message)}, *_]}}:
            parts = (part for name, part in message.items() if part and name != "role")
            yield "reply", "\n".join(part if isinstance(part, str) else json.dumps(part) for part in parts)
        case {"kind": "reply"}:
            yield (
                f"no reply: {entry.get('fault') or entry['status']}",
                entry.get("text") or json.dumps(entry["body"]),
            )
        case {"kind": "tool"}:
            yield f"result of {entry['name']}", entry["result"]
        case {"kind": "ending"}:
            yield f"{entry['how']} {entry['reason']}".rstrip(), ""


def _story(story: View) -> Iterator[str]:
    yield paint(f"{story['rule']}: {story['title']}", "bold")
    cost = f"{plural(story['calls'], 'model call')}, {money(story['cost_usd'])}"
    yield paint(f"{story['kind']} {story['id']}, {story['state']}; {cost}")
    if story["waits_for"]:
        yield paint(f"It is waiting for {story['waits_for']}.")
    elif story["kind"] == "incident" and story["note"]:
        yield paint(story["note"])
    if story["joined_to"]:
        yield paint(f"It is a symptom of another incident: guardian explain {story['joined_to']}", "yellow")
    if story["cause"]:
        yield from ["", paint("Cause", "bold"), *indented(story["cause"], by=2)]
        yield from (f"    | {paint(line)}" for each in story["grounds"] for line in each.splitlines())
    if story["advice"] and not story["closed"]:
        yield from ["", paint("What to do", "bold"), *indented(story["advice"], by=2)]
    if story["symptoms"]:
        yield from ["", paint("What failed with it", "bold")]
        yield from (
            f"  {paint(each['id'], 'cyan')}  {paint(one_line(each['title']))}" for each in story["symptoms"]
        )
    if story["evidence"]:
        yield from [
            "",
            paint(f"Evidence ({story['count']:,} lines matched)" if story["count"] else "Evidence", "bold"),
        ]
        yield from indented("\n".join(story["evidence"]), by=2)
    yield from ["", paint("What happened", "bold")]
    yield from (f"  {event_line(event, 1000, where=False)}" for event in story["events"])
    if workers := [run for run in story["runs"] if run["parent"]]:
        yield from ["", paint("Who was asked what", "bold")]
        for parent in dict.fromkeys(run["parent"] for run in workers):
            for run in (each for each in story["runs"] if parent in (each["id"], each["parent"])):
                by = 4 if run["parent"] else 2
                yield from indented(
                    f"{run['role'] or 'manager'}: {plural(run['calls'], 'call')}, {money(run['cost_usd'])}",
                    "cyan",
                    by,
                )
                for word, part in ("asked", "task"), ("found", "report"):
                    yield from indented(run[part] and f"{word}: {one_line(run[part], 400)}", by=by + 2)
    for change in story["changes"]:
        yield from ["", paint(f"Change {change['id']} ({change['outcome']}): {change['summary']}", "bold")]
        yield from indented(f"from the {change['source']}, because {one_line(change['reason'], 600)}", by=2)
        yield from diff_lines(change["diff"], 2)


def budget_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--days", type=count, default=14, metavar="N", help="how far back; default: 14")
    json_option(parser)


def budget(args: argparse.Namespace) -> None:
    emit(args, spending.budget(open_store(args), args.days), _budget)


def _budget(view: View) -> Iterator[str]:
    def row(name: str, amounts: View) -> list[str]:
        return [
            name,
            money(amounts["usd"]),
            *(f"{amounts[key]:,}" for key in ("calls", "tokens_in", "tokens_out")),
        ]

    def section(name: str, amounts: View) -> Iterator[list[str]]:
        yield row(name, amounts)
        for part in ("rule", "model"):
            yield from (row(f"  {part} {which}", own) for which, own in amounts[f"by_{part}"].items())

    usd = f" of {money(view['daily_usd'])}" if "daily_usd" in view else ""
    calls = f" of {view['daily_calls']}" if "daily_calls" in view else ""
    today = f"Today: {money(view['spent_today_usd'])}{usd}, {view['calls_today']}{calls} model calls."
    yield paint(today, "bold") + f" Ever: {money(view['total_usd'])}."
    rows = [["", "spent", "calls", "tokens in", "tokens out"]]
    for day in (each for each in view["days"] if each["calls"]):
        rows += section(day["date"], day)
    if len(rows) == 1:
        yield f"No model was called from {view['period']['from']} to {view['period']['to']}."
        return
    rows += section(f"since {view['period']['from']}", view["period"])
    yield from ["", *table(rows, 0)]


report_options = json_option


def report(args: argparse.Namespace) -> None:
    emit(args, views.report(open_store(args)), _report)


def _report(view: View) -> Iterator[str]:
    for action, left in view["probation_seconds_left"].items():
        yield paint(
            f"{action} is a dry run for {span(left)} more; `guardian arm {action}` ends that now", "yellow"
        )
        if action in view["actions"]:
            yield paint(f"  After that, {view['actions'][action]['allows']}.")
    yield paint(
        "Guardian would have:" if view["would_have"] else "No dry run has wanted to change anything.", "bold"
    )
    for each in view["would_have"]:
        yield paint(f"  {each['action']}: {each['summary']}") + paint(
            f"  {plural(each['times'], 'time')}, last on {local_time(each['last'])}", "dim"
        )
        yield from indented(
            f"{each['rule']}: {one_line(each['why'], 300)} (guardian explain {each['incident']})"
        )
        yield from diff_lines(each["diff"])
