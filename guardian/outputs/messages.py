"""From events to one message of plain text that fits the service."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import NamedTuple

from guardian.config.notify import Severity
from guardian.config.tables import Config
from guardian.outputs import severity, views, wording
from guardian.outputs.news import is_news, was_broken_at_start
from guardian.outputs.page import link
from guardian.outputs.views import View
from guardian.outputs.wording import line
from state.events import KINDS, kind_of
from state.queries import wall_of
from state.records import Case
from state.store import Store

LONGEST = 3500  # ntfy takes 4096 bytes
MOST_STORIES = 10
MOST_LINES = 8  # for one story
DETAILS = (2400, 1200, 600, 300, 150)  # characters for a diff or a diagnosis, tried in turn
LATE = 120  # seconds after which news says when it happened
EXPLAINED = ("opened", "diagnosed", "repeated", "worsened")  # these come with the cause and the evidence
_RANK = {kind: rank for rank, kind in enumerate(KINDS)}


class Message(NamedTuple):
    title: str  # only of our own words and plain names
    body: str
    level: str
    loudness: Severity = "warning"
    link: str = ""  # that a tap on the message itself opens


def compose(config: Config, store: Store, events: list[View], room: int) -> Message:
    if len(events) == 1 and (only := events[0])["kind"] == "relayed":  # as its own host has worded it
        title, _, body = only["text"].partition("\n")
        return Message(title, body, only["level"], only["loudness"], only.get("link", ""))
    grouped: dict[str | int, list[View]] = {}
    for n, event in enumerate(events):
        grouped.setdefault(n if event["kind"] == "overflowed" else event.get("incident", n), []).append(event)
    stories = _in_turns(sorted(grouped.values(), key=lambda story: _RANK[_weightiest(story)["kind"]]))
    level, headline, *_ = kind_of(_weightiest(stories[0]))
    names = list(dict.fromkeys(filter(None, (_name(store, story[0]) for story in stories[:MOST_STORIES]))))
    about = f": {', '.join(names[:3])}{', …' * (len(names) > 3)}" if names else ""
    more = f" (+{len(stories) - 1} more)" * (len(stories) > 1)
    if (old := sum(map(was_broken_at_start, events))) > 1:
        headline, more = (
            f"{old} things were already wrong at its start",
            f" (+{len(stories) - old} more)" * (len(stories) > old),
        )
    title = line(f"Guardian {config.name}: {headline}{about}{more}", 200)
    body = _fitted(config, store, stories, min(room - len(title) - 4, LONGEST), is_brief=old > 1)
    loudness = severity.loudness(config, list(map(_weightiest, stories)))
    incident = stories[0][0].get("incident") if len(stories) == 1 else None
    page = wording.link_to(config, incident) if incident else ""
    return Message(title, body, level, loudness, page or (link(config) if config.file.web else ""))


def _case(store: Store, event: View) -> Case | None:
    return store.case(event["incident"]) if "incident" in event and event["kind"] != "overflowed" else None


def _name(store: Store, event: View) -> str:
    return (
        wording.name_of(case) if (case := _case(store, event)) else event.get("rule") or event.get("host", "")
    )


def _in_turns(stories: list[list[View]]) -> list[list[View]]:
    """One of each rule and pattern comes before any second one, so that a noisy one hides no other."""
    seen: Counter[tuple[str, str, str]] = Counter()
    turns = []
    for story in stories:
        kind = _weightiest(story)["kind"], story[0].get("rule", ""), story[0].get("pattern", "")
        turns.append(seen[kind])
        seen[kind] += 1
    return [stories[n] for n in sorted(range(len(stories)), key=turns.__getitem__)]


def _weightiest(story: list[View]) -> View:
    news = {event["kind"]: event for event in story if is_news(event)}
    if "verified" in news:
        return news.get("undo_failed", news["verified"])
    # An alarm that was over before it was told is an alarm still.
    kinds = news.keys() & {"opened", "closed", "undo_failed"} if "closed" in news else news
    return news[min(kinds, key=_RANK.__getitem__)]


def _fitted(config: Config, store: Store, stories: list[list[View]], room: int, is_brief: bool) -> str:
    """Gives up detail first, and then stories. Sizes are as JSON, in which most services get the text."""

    @cache
    def told(detail: int) -> list[str]:
        return ["\n".join(_story(config, store, story, detail, is_brief)) for story in stories[:MOST_STORIES]]

    for shown in range(min(len(stories), MOST_STORIES), 0, -1):
        rest = _rest(stories[shown:])
        for detail in DETAILS[-1:] if is_brief else DETAILS:
            body = "\n\n".join([*told(detail)[:shown], *rest])
            if len(json.dumps(body)) <= room:
                return body
    return body  # too long even so, for an SMS say: Apprise splits it


def _rest(stories: list[list[View]]) -> list[str]:
    counts = Counter(kind_of(_weightiest(story)).headline for story in stories)
    listed = ", ".join(f"{headline} ({count})" for headline, count in counts.items())
    return (
        [f"And {len(stories)} more: {listed}. See guardian status and guardian journal."] if stories else []
    )


def _story(config: Config, store: Store, story: list[View], detail: int, is_brief: bool) -> Iterator[str]:
    first = story[0]
    case, when = _case(store, first), ""
    if "ts" in first and store.clock.wall() - (wall := wall_of(first)) > LATE:
        when = datetime.fromtimestamp(wall, config.zone).strftime("[%b %d %H:%M] ")
    said = story
    if case:
        account = wording.account(store, case, not is_brief and any(map(_has_a_diff, story)))
        title, *reasons = [*account.lines(detail)] or [""]
        yield when + title
        when, said = "", [event for event in story if event["kind"] != "opened"]
        if any(event["kind"] in EXPLAINED or kind_of(event).needs_person for event in story):
            yield from reasons
            said = [event for event in said if not _only_repeats(event, account)]
    for n, event in enumerate(said):
        if event["kind"] == "pending" and is_brief:
            summary = line(event["preview"]["summary"], detail + 100)
            yield f"Approval needed: {summary} (guardian approve {event['change']})"
        elif n >= len(said) - MOST_LINES or event["kind"] == "pending":
            yield when + "\n".join(_event(store, event, case, detail))
    if case:
        yield wording.link_to(config, case.id) or f"More: guardian explain {case.id}"


def _has_a_diff(event: View) -> bool:
    return event["kind"] == "pending" and "diff" in event["preview"]


def _only_repeats(event: View, account: wording.Account) -> bool:
    is_finding = event["kind"] in ("diagnosed", "escalated")
    return is_finding and bool(account.cause) and account.cause.rstrip(".") in event.get("text", "")


def _event(store: Store, event: View, case: Case | None, detail: int) -> Iterator[str]:
    kind, text = event["kind"], event.get("text", "")
    if kind == "pending":
        yield from _approval(event | {"why": wording.reason_for(event.get("why", ""), case)}, detail)
    elif kind == "digest":
        yield from (line(each, detail // 2 + 80) for each in text.splitlines())
    elif kind == "relayed":
        lines = text.splitlines()
        kept = 2 + detail // 150
        shown = lines if len(lines) <= kept + 2 else [*lines[:kept], "…", lines[-1]]
        yield from (line(each, detail // 2 + 80) for each in shown)
    elif kind == "diagnosed":
        yield f"Diagnosis: {line(text, detail)}"
    elif kind == "acted":
        outcome = "Done" if event["ok"] else "Outcome unknown" if event["status"] == "unknown" else "Failed"
        yield f"{outcome}: {line(text, detail)}"
    else:
        yield f"{'The undo failed: ' * (kind == 'undo_failed')}{line(text, detail + 100)}"
    if kind in ("reminder", "worsened") and (change := store.change(event.get("change", ""))):
        yield from [f"To allow it: guardian approve {change.id}"] * (change.state == "pending")
    if kind == "probation_ended":
        yield from _report(store, event["actions"], detail)


def _approval(event: View, detail: int) -> Iterator[str]:
    preview = event["preview"]
    yield f"Approval needed: {line(preview['summary'], detail + 200)}"
    yield from wording.diff_lines(preview.get("diff", ""), event["change"], detail)
    for label, field in ("Why", "why"), ("Objection", "objection"):
        if event.get(field):
            yield f"{label}: {line(event[field], detail // 4 + 80)}"
    yield f"To allow it: guardian approve {event['change']}"


def _report(store: Store, actions: list[str], detail: int) -> Iterator[str]:
    changes = [each for each in views.report(store)["would_have"] if each["action"] in actions]
    changes.sort(key=lambda each: -each["times"])
    yield "Guardian would have:" if changes else "It would have changed nothing."
    shown = detail // 150
    yield from (f"- {line(each['summary'], 140)} ({each['times']}x)" for each in changes[:shown])
    if len(changes) > shown:
        yield f"and {len(changes) - shown} more: guardian report"
