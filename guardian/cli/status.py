"""`guardian status`."""

import argparse
import os
import shlex
import sys
import time
from collections.abc import Iterator
from functools import partial

from guardian.cli.common import (
    diff_lines,
    emit,
    indented,
    json_option,
    local_time,
    open_store,
    paint,
    silence_rows,
    table,
)
from guardian.outputs import views
from guardian.outputs.guarded import RANK, State, counted
from guardian.outputs.text import dry_runs, money, natural, one_line
from guardian.outputs.views import View
from plumbing.words import label, plural, show
from state.records import NEEDS_PERSON, CaseState

_COLOURS = {"ok": "green", "fault": "red", "needs you": "red", "stopped": "dim"}  # the rest is yellow
MOST_READINGS = 8  # for one sensor
MOST_SYMPTOMS = 5
MOST_NAMED = 20  # in one list, without --all


def status_options(parser: argparse.ArgumentParser) -> None:
    json_option(parser)
    parser.add_argument("-a", "--all", action="store_true", help="list all that is guarded, and cut no list")
    parser.add_argument("--watch", action="store_true", help="keep the view current, until Ctrl-C")


def status(args: argparse.Namespace) -> None:
    store, render = open_store(args), partial(_status, whole=args.all)
    if not args.watch:
        emit(args, views.status(store), render)
        return
    while args.json or not sys.stdout.isatty():
        emit(args, views.status(store), render)
        sys.stdout.flush()
        time.sleep(2)
    print("\x1b[?1049h\x1b[?25l\x1b[?7l", end="")  # another screen, no cursor, no wrapping
    try:
        while True:
            lines = [
                *render(views.status(store)),
                "",
                paint(f"{time.strftime('%H:%M:%S')}  Ctrl-C leaves", "dim"),
            ]
            rows = os.get_terminal_size().lines or len(lines)
            print("\x1b[H" + "\x1b[K\n".join(lines[:rows]) + "\x1b[J", end="", flush=True)
            time.sleep(1)
    except KeyboardInterrupt:
        pass
    finally:
        print("\x1b[?7h\x1b[?25h\x1b[?1049l", end="")


def _status(view: View, whole: bool) -> Iterator[str]:
    spent = f"  {money(view['spent_today_usd'])} and {plural(view['calls_today'], 'model call')} today"
    if view["running"]:
        yield paint(view["headline"], _COLOURS.get(view["health"], "yellow")) + paint(spent, "dim")
    else:
        yield paint(f"{view['headline']}; start it with `guardian run`", "red") + paint(spent, "dim")
    notes = [*view["problems"], *(f"queued for the daemon: {each}" for each in view["requests"])]
    until = f"{local_time(view['paused_until'], '%b %d %H:%M')}, or " if view["paused_until"] else ""
    notes += [f"paused: nothing is changed until {until}`guardian resume`"] * view["paused"]
    notes += ["started with --dry-run: nothing is changed"] * view["dry_run"]
    if left := view["probation_seconds_left"]:
        notes.append(f"{dry_runs(left)}; see `guardian report` and `guardian arm`")
    yield from (paint(note, "yellow") for note in notes)
    sections = {
        "Waiting for approval": [line for change in view["pending"] for line in _approval(change)],
        "Incidents": [line for case in view["incidents"] for line in _case(case)],
        "Cannot be seen": list(_unknown(view, whole)),
        "Dismissed until it clears": [
            paint(f"  {each['id']}  {each['rule']}: {one_line(each['title'])}", "dim")
            for each in view["dismissed"]
        ],
        "Silenced": table(silence_rows(view["silences"])),
        "Goals": [line for case in view["goals"] for line in _case(case)],
        "Waiting to run": [
            paint(f"  {each['id']}  {each['summary']}: {each['note']}") for each in view["queued"]
        ],
        "Guarded": list(_subjects(view, whole)),
        "Sensors": list(_sensors(view, whole)),
    }
    for title, lines in sections.items():
        yield from ["", paint(title, "bold"), *lines] if lines else []


def _approval(change: View) -> Iterator[str]:
    yield f"  {paint(change['id'], 'cyan')}  {paint(change['summary'], 'bold')}"
    yield from diff_lines(change["diff"])
    for line in change["evidence"]:
        yield from indented(f"evidence: {one_line(line)}")
    yield from indented(f"reason: {one_line(change['reason'], 400)}")
    yield from indented(change["objection"] and f"objection: {one_line(change['objection'], 400)}", "red")
    yield from indented(
        f"guardian approve {change['id']}   or   guardian deny {change['id']} --reason ...", "dim"
    )


def _case(case: View) -> Iterator[str]:
    said = f"{case['rule']}: {one_line(case['title'])}"
    said += f" ({case['count']:,} times)" * (case["count"] > 1)
    said += f" (occurrence {case['occurrence']} this week)" * (case["occurrence"] > 2)
    said += " (silenced)" * case["silenced"]
    state = paint(f"{case['state']:<9}", "red" if case["state"] in NEEDS_PERSON else "yellow")
    since = paint(f"since {local_time(case['opened'], '%b %d %H:%M')}", "dim")
    yield f"  {paint(case['id'], 'cyan')}  {state}  {paint(said)}  {since}"
    yield from indented(case["cause"] and f"cause: {one_line(case['cause'], 400)}")
    yield from indented(case["advice"] and f"to do: {one_line(case['advice'], 400)}")
    if case["note"] not in (case["cause"], case["advice"]):
        yield from indented(one_line(case["note"], 400), "dim")
    if case["state"] in (CaseState.OPEN, CaseState.CHANGING):  # these words alone say too little
        yield from indented(f"waiting for {one_line(case['waits_for'], 400)}", "dim")
    symptoms = [f"    also: {paint(one_line(each['title']))}" for each in case["symptoms"]]
    yield from symptoms[:MOST_SYMPTOMS]
    if more := len(symptoms[MOST_SYMPTOMS:]):
        yield f"    and {more:,} more; `guardian explain {case['id']}` lists them all"


def _cut(lines: list[str], whole: bool) -> list[str]:
    if whole or len(lines) <= MOST_NAMED:
        return lines
    return [
        *lines[:MOST_NAMED],
        f"  and {len(lines) - MOST_NAMED:,} more; `guardian status --all` lists them",
    ]


def _subjects(view: View, whole: bool) -> Iterator[str]:
    subjects: dict[str, View] = view["subjects"]
    if not subjects:
        return
    named = [name for name, each in subjects.items() if whole or each["state"] != State.OK]
    hint = paint("  `guardian status --all` lists them", "dim") * (not whole)
    yield f"  {paint(counted(subjects))}{hint}"
    said: dict[str, list[str]] = {}
    for sensor in view["sensors"].values():
        for each in (each for each in sensor["readings"] if "subject" in each):
            said.setdefault(each["subject"], []).extend(_about_subject(each))
    width, lines = min(max(map(len, named), default=0), 40), []
    for name in sorted(named, key=lambda name: RANK[subjects[name]["state"]]):
        state, why = subjects[name]["state"], subjects[name].get("why") or ", ".join(said.get(name, ()))
        columns = paint(name.ljust(width)), paint(f"{state:<7}", _COLOURS.get(state, "yellow"))
        lines.append(f"  {'  '.join(columns)}  {paint(one_line(why))}".rstrip())
    yield from _cut(lines, whole)


def _about_subject(reading: View) -> Iterator[str]:
    if isinstance(reading["value"], float | int) and not isinstance(reading["value"], bool):
        yield f"{reading['name'].rpartition('.')[2]} {show(reading['value'], reading['unit'])}"
    elif reading["state"] not in ("", State.STOPPED):
        yield reading["state"]


def _unknown(view: View, whole: bool) -> Iterator[str]:
    """Whole sensors are listed below."""
    yield from (f"  {paint(one_line(each, 300))}" for each in view["unseen"])
    single = [each for each in view["unknown"] if each["name"] not in view["sensors"]]
    lines = [f"  {paint(each['name'], 'yellow')}  {paint(one_line(each['why'], 300))}" for each in single]
    yield from _cut(lines, whole)
    for each in [each for each in single if each["can_forget"]][:1]:
        yield paint(
            f"  To forget a device that is gone for good: guardian dismiss {shlex.quote(each['name'])}", "dim"
        )


def _sensors(view: View, whole: bool) -> Iterator[str]:
    """What the built-in ones read is listed above, by subject."""
    unusable = {each["name"] for each in view["unknown"]}
    listed = {
        name: each for name, each in view["sensors"].items() if "problem" in each or "built_in" not in each
    }
    width = max(map(len, listed), default=0)
    for name, sensor in listed.items():
        state = paint(f"{sensor['state']:<7}", "yellow" if "problem" in sensor else "green")
        said = sensor.get("problem") or ", ".join(_values(name, sensor, unusable, whole))
        yield f"  {paint(name.ljust(width))}  {state}  {paint(one_line(said, sys.maxsize if whole else 300))}"


def _values(name: str, sensor: View, unusable: set[str], whole: bool) -> Iterator[str]:
    if "lines" in sensor:
        yield plural(sensor["lines"], "line")
    else:
        own = [
            each for each in sensor["readings"] if not ("subject" in each and isinstance(each["value"], bool))
        ]
        own.sort(key=lambda each: (each["name"], natural(each["key"])))
        shown = [each for each in own if each["watched"]] or [
            each for each in own if each["value"] is not None
        ]
        most = len(shown) if whole else MOST_READINGS
        for each in shown[:most]:
            which = label(each["name"], each["key"])
            value = None if which in unusable else each["value"]
            said = (isinstance(value, bool) and each.get("state")) or show(value, each["unit"])
            yield f"{which.removeprefix(name).lstrip('.')} {said}".strip()
        if len(shown) > most:
            yield f"and {len(shown) - most} more"
    for counter in ("dropped", "cut", "folded", "lost_files"):
        if sensor.get(counter):
            yield f"{sensor[counter]:,} {counter.replace('_', ' ')}"
