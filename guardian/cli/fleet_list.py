"""`guardian fleet` and `guardian fleet show`. They publish nothing."""

import argparse
import shlex
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from guardian.cli import fleet_broker
from guardian.cli.common import diff_lines, emit, indented, load_config, paint, silence_rows, table
from guardian.fleet.listing import GONE, approval
from guardian.outputs.text import money, one_line
from guardian.outputs.views import View
from plumbing.words import plural, span

COLOURS = dict.fromkeys((*GONE, "needs you"), "red") | {"ok": "green"}
MOST_SHOWN = 30  # approvals, and incidents, under the list


def every_host(args: argparse.Namespace) -> None:
    found = fleet_broker.enrolment(config := load_config(args))
    head = found if found and found[0].is_head else None
    hosts, note = fleet_broker.hosts(config, head), ""
    if found and not head:
        note = (
            f"This list is not signed. For details and orders, run `guardian fleet` on {found[0].head.name}."
        )
    elif head and head[0].members and not any(h.get("tells") for h in hosts if h["name"] != head[0].name):
        note = "If this head goes silent, no member can tell you. Give one of them [notify] with `urls`."
    emit(args, hosts, partial(_render, note))


def show(args: argparse.Namespace) -> None:
    head = fleet_broker.as_head(config := load_config(args))
    emit(args, fleet_broker.hosts(config, head, fleet_broker.host_named(head[0], args.host))[0], _render_one)


def _render(note: str, hosts: list[View]) -> Iterator[str]:
    if not hosts:
        yield "No Guardian has left its status on this broker."
        return
    counts = ", ".join(f"{count} {health}" for health, count in Counter(h["health"] for h in hosts).items())
    spent = money(
        sum(host["spent_today_usd"] for host in hosts if host["health"] not in ("offline", "silent"))
    )
    yield paint(f"{plural(len(hosts), 'Guardian')}: {counts}. Spent today: {spent}\n", "bold")
    yield from _table(hosts)
    asking = [
        (one_line(host["name"], 28), one_line(each["change"], 12), one_line(each["summary"], 80))
        for host in hosts
        for each in host.get("approvals", ())
    ]
    yield from _section("Waiting for approval (for the exact change: guardian fleet show HOST)", asking)
    cases = [(one_line(host["name"], 28), *_case(each)) for host in hosts for each in host.get("open", ())]
    yield from _section("Open incidents", cases)
    if note:
        yield paint(f"\n{note}", "dim")


def _table(hosts: list[View]) -> Iterator[str]:
    head, *rows = table(
        [("NAME", "HEALTH", "OPEN", "APPROVE", "TODAY", "HEARD", ""), *map(_row, hosts)], by=0
    )
    yield paint(head, "dim")
    for host, row in zip(hosts, rows, strict=True):
        yield paint(row, COLOURS.get(host["health"], "yellow"))


def _row(host: View) -> tuple[str, ...]:
    age = max(time.time() - host["updated"], 0)
    return (
        one_line(host["name"], 28),
        host["health"],
        str(host["incidents"] or "-"),
        str(host["pending"] or "-"),
        money(host["spent_today_usd"]) if host["spent_today_usd"] else "-",
        f"{span(age)} ago" if host["updated"] else "-",
        one_line(", ".join(host["remarks"]), 50),
    )


def _case(case: View) -> tuple[str, ...]:
    state = "silenced" if case["is_silenced"] else case["state"]
    return one_line(case["id"], 12), one_line(state, 12), one_line(case["title"], 80)


def _section(title: str, rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield paint(f"\n{title}", "bold")
        yield from table(rows[:MOST_SHOWN])
    if rows[MOST_SHOWN:]:
        yield f"  and {len(rows) - MOST_SHOWN} more; see guardian fleet --json"


def _render_one(host: View) -> Iterator[str]:
    yield from _table([host])
    for card in host["approvals"]:
        yield paint(f"\nWaiting for approval: {one_line(card['summary'], 1000)}", "bold")
        yield from _facts(For=card["title"], Cause=card["cause"])
        yield from (line for each in card["grounds"] for line in indented(f"| {one_line(each, 300)}", "dim"))
        yield from diff_lines(card["diff"])
        yield from _facts(Why=card["reason"], Objection=card["objection"])
        yield from indented(approval(host["name"], card["change"], card["sight"]), "cyan")
    for case in host["open"]:
        yield paint(f"\n{'  '.join(_case(case))}", "bold")
        yield from _facts(Cause=case["cause"], Advice=case["advice"])
    if host["incidents"] > len(host["open"]) or host["pending"] > len(host["approvals"]):
        yield paint(f"\nThere is more; run `guardian status` on {shlex.quote(host['name'])}.", "dim")
    yield from _section("Silenced", silence_rows(each | {"reason": ""} for each in host["silences"]))


def _facts(**texts: str) -> Iterator[str]:
    for label, text in texts.items():
        yield from indented(text and f"{label}: {one_line(text, 600)}")
