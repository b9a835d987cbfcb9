"""Read models: plain data for the terminal, the web page and `--json`. They import little, to start fast."""

from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict

from guardian.outputs import OUTAGES, outline
from guardian.outputs.guarded import Guarded, State, survey
from guardian.outputs.outline import Outline
from guardian.outputs.waits import waits_for
from plumbing.words import span
from state import inbox, live, silences
from state.ledger import NANO, Ledger
from state.live import Snapshot, Unknown
from state.queries import NotFound, cases_naming, events, find
from state.records import NEEDS_PERSON, Case, CaseState, Change, ChangeState, Runbook
from state.store import Store, timestamp

View = dict[str, Any]

_HEADLINES = {
    "trouble": "Something is wrong",
    "needs you": "Guardian needs you",
    "stopped": "Guardian is not running",
}


class Sight(NamedTuple):
    """What Guardian sees at one moment, read once for all that is shown of it."""

    snapshot: Snapshot
    now: float
    is_running: bool
    outline: Outline
    cases: list[Case]  # the open and the dismissed
    guarded: dict[str, Guarded]


def look(store: Store) -> Sight:
    snapshot, config, cases = live.read(store.folder), outline.read(store), store.live_cases()
    now, is_running = store.now(), inbox.is_running(store.folder)
    incidents = (case for case in cases if case.kind == "incident")
    return Sight(
        snapshot, now, is_running, config, cases, survey(snapshot, incidents, config, now, is_running)
    )


def _sensors(snapshot: Snapshot, built_in: list[str], now: float, is_running: bool) -> View:
    by_sensor: dict[str, list[View]] = {}
    for each in snapshot.current(now, is_running):
        shown = {key: getattr(each, key) for key in ("name", "key", "value", "unit", "detail", "watched")}
        shown |= {"subject": each.subject} if each.subject else {}
        shown |= {"state": each.state} if each.subject or each.state else {}
        by_sensor.setdefault(each.sensor, []).append(shown | {"age": each.age(now)})
    sensors, unknown = {}, {each.name: each.why for each in snapshot.unknown}
    for name, sensor in snapshot.sensors.items():
        own = by_sensor.get(name, [])
        is_blind = sensor.needs_readings and not sensor.unseen and all(each["value"] is None for each in own)
        why = next((each["detail"] for each in own), "no reading") if is_blind else unknown.get(name, "")
        problem = sensor.problem or why
        main = [each for each in own if each["name"] == name and sensor.needs_readings]
        sensors[name] = {
            "state": "unknown" if problem else "ok",
            "type": sensor.type,
            **({"value": None if problem else main[0]["value"]} if len(main) == 1 else {}),
            **({"problem": problem} if problem else {}),
            **({"built_in": True} if name in built_in else {}),
            **({"unseen": sensor.unseen} if sensor.unseen else {}),
            **sensor.counters,
            "readings": own,
        }
    return sensors


def _unknown(sensors: View, snapshot: Snapshot) -> list[View]:
    """All that cannot be seen: whole sensors, and the single readings that rules need."""
    whole = [
        Unknown(name, name, sensor["problem"]) for name, sensor in sensors.items() if "problem" in sensor
    ]
    return list(map(asdict, whole + [each for each in snapshot.unknown if each.name not in sensors]))


def _subjects(found: dict[str, Guarded]) -> View:
    """One that is not ok says why, and names its incident."""
    return {
        name: {"state": each.state}
        | ({"why": each.why} if each.why else {})
        | ({"incident": each.incident} if each.incident else {})
        for name, each in sorted(found.items())
        if each.is_subject and (each.state != State.UNWATCHED)
    }


def failing(store: Store, snapshot: Snapshot) -> dict[str, str]:
    """Guardian's own parts that do not work, and why."""
    undelivered = "; ".join(each["problem"] for each in store.get(OUTAGES, dict[str, View], {}).values())
    parts = {"storage": snapshot.storage, "broker": snapshot.broker, "notify": undelivered}
    return {part: why for part, why in parts.items() if why}


def case_view(case: Case) -> View:
    plain = ("id", "kind", "rule", "key", "state", "title", "note", "evidence", "count", "occurrence")
    why = ("subject", "cause", "grounds", "advice", "joined_to", "silenced")
    times = {"opened": timestamp(case.opened), "closed": case.closed and timestamp(case.closed)}
    state = {"state": CaseState.CLOSED} if case.closed else {}  # to its owner, a dismissed one is closed
    return {name: getattr(case, name) for name in (*plain, *why)} | times | state


def change_view(change: Change) -> View:
    plain = (
        "id",
        "action",
        "rule",
        "purpose",
        "source",
        "state",
        "summary",
        "diff",
        "reason",
        "objection",
        "note",
        "follows",
        "sight",
    )
    more = {"incident": change.case, "proposed": timestamp(change.proposed), "undone": change.undone}
    return {name: getattr(change, name) for name in plain} | more | {"stands": change.stands}


def status(store: Store, sight: Sight | None = None) -> View:
    snapshot, now, is_running, config, kept, guarded = sight or look(store)
    ledger, changes = Ledger(store), store.live_changes()
    nano, calls = ledger.spent(ledger.today())
    cases = {case.id: case for case in kept if not case.closed}
    floor, by_id = store.get("floor", float, 0), {change.id: change for change in changes}
    symptoms: dict[str, list[View]] = {}
    for case in (each for each in cases.values() if each.joined_to):
        symptoms.setdefault(case.joined_to, []).append(case_view(case))

    def open_case(case: Case) -> View:
        waiting = waits_for(case, by_id.get(case.changes[-1]) if case.changes else None, floor)
        return case_view(case) | {"waits_for": waiting, "symptoms": symptoms.get(case.id, [])}

    sensors = _sensors(snapshot, config.built_in, now, is_running)
    problems = [f"{part}: {why}" for part, why in failing(store, snapshot).items()]
    if is_running and now > snapshot.due_by:
        problems.append(f"loop: Guardian has not looked at anything for {span(now - snapshot.at)}")
    view = {
        "name": snapshot.name,
        "running": is_running,
        "paused": store.get("paused", bool, False),
        "paused_until": (until := store.get("paused_until", float | None, None)) and timestamp(until),
        "silences": silences.listed(store),
        "dry_run": snapshot.dry_run,
        "probation_seconds_left": snapshot.probation,
        "problems": problems,
        "spent_today_usd": nano / NANO,
        "calls_today": calls,
        "sensors": sensors,
        "subjects": _subjects(guarded),
        "unseen": [*dict.fromkeys(each for sensor in snapshot.sensors.values() for each in sensor.unseen)],
        "unknown": _unknown(sensors, snapshot),
        "dismissed": [case_view(case) for case in kept if case.closed],
        "incidents": [
            open_case(case)
            for case in cases.values()
            if case.kind == "incident" and not (case.joined_to or case.untold)
        ],
        "goals": [open_case(case) for case in cases.values() if case.kind == "goal"],
        "pending": [
            change_view(change)
            | {"evidence": [own.title, *own.evidence] if (own := cases.get(change.case)) else []}
            for change in changes
            if change.state == ChangeState.PENDING
        ],
        "queued": [change_view(change) for change in changes if change.state == ChangeState.QUEUED],
        "requests": [f"{request.verb} {request.subject}".strip() for *_, request in inbox.unanswered(store)],
    }
    health = _health(view, cases.values())
    return {"health": health, "headline": _headline(health, view), **view}


def _health(view: View, cases: Collection[Case]) -> str:
    if not view["running"]:
        return "stopped"
    if view["pending"] or any(case.state in NEEDS_PERSON for case in cases):
        return "needs you"
    has_incident = any(case.kind == "incident" for case in cases)
    return "trouble" if has_incident or view["problems"] or view["unknown"] else "ok"


def _headline(health: str, view: View) -> str:
    """It claims no more than Guardian sees."""
    if health != "ok":
        return _HEADLINES[health]
    states = {each["state"] for each in view["subjects"].values()}
    if State.FAILING in states:
        return "Something may be going wrong"
    if view["dismissed"]:
        return "Nothing is wrong but what you dismissed"
    if all("unseen" in each and not each["readings"] for each in view["sensors"].values()):
        return "Nothing is being guarded"
    return "All that Guardian can see is well" if view["unseen"] or State.UNKNOWN in states else "All is well"


def _symptoms(store: Store, case: Case) -> list[Case]:
    """Those that joined it, also if they are over by now."""
    naming = cases_naming(store, case.id) if case.kind == "incident" else []
    return [each for each in reversed(naming) if each.joined_to == case.id]


def _with_outcome(change: Change, others: list[Change]) -> View:
    """`outcome` is its state, or else how its undo ended; `undo_problem` says why that failed."""
    undos = [each for each in others if (each.purpose, each.follows) == ("undo", change.id)]
    failed = [each for each in undos[-1:] if each.state in (ChangeState.FAILED, ChangeState.LAPSED)]
    outcome = "undone" if change.undone else "could not be undone" if failed else change.state
    return change_view(change) | {"outcome": outcome, "undo_problem": "".join(each.note for each in failed)}


def story(store: Store, id: str) -> View:
    """A whole case: its evidence, thoughts, cost, changes and result, and who was asked what."""
    record = find(store, id)
    case = record if isinstance(record, Case) else store.case(record.case)
    if case is None:
        raise NotFound(f"the incident of change {record.id} is no longer kept")
    told = events(store, incident=case.id)
    ids = dict.fromkeys([*case.changes, *(event["change"] for event in told if "change" in event)])
    changes = [change for id in ids if (change := store.change(id))]
    for shared in {change.case for change in changes} - {case.id}:
        told += [event for event in events(store, incident=shared) if event.get("change") in ids]
    told.sort(key=lambda event: event["seq"])
    current = next((change for change in changes if [change.id] == case.changes[-1:]), None)
    runs: dict[str, View] = {}
    for event in (each for each in told if "run" in each):
        empty = {"id": event["run"], "parent": event.get("parent"), "role": event.get("role", ""), "calls": 0}
        run = runs.setdefault(event["run"], empty | {"cost_usd": 0, "task": "", "report": ""})
        run["calls"] += "cost_usd" in event
        run["cost_usd"] = round(run["cost_usd"] + event.get("cost_usd", 0), 9)
        if part := {"delegated": "task", "reported": "report", "halted": "report"}.get(event["kind"]):
            run[part] = event["text"].partition(": ")[2]
    totals = {
        "cost_usd": round(sum(run["cost_usd"] for run in runs.values()), 9),
        "calls": sum(run["calls"] for run in runs.values()),
    }
    return (
        case_view(case)
        | totals
        | {"symptoms": list(map(case_view, _symptoms(store, case)))}
        | {"waits_for": waits_for(case, current, store.get("floor", float, 0))}
        | {
            "events": told,
            "changes": [_with_outcome(each, changes) for each in changes],
            "runs": list(runs.values()),
        }
    )


def sources(story: View) -> list[str]:
    """What the answer to a question rests on."""
    looked = [event["call"] for event in story["events"] if event["kind"] == "observed"]
    return ["current readings", "latest events", *dict.fromkeys(looked)]


def recent_cases(store: Store, last: int = 50) -> list[View]:
    cases = store.load(Case, "SELECT body FROM cases ORDER BY at DESC LIMIT ?", last)
    return [case_view(case) for case in cases if not case.untold]


def lately_closed(store: Store, last: int = 5) -> list[View]:
    """In the order of their closing, however long they were open and however many are open now."""
    closings = "SELECT incident, wall FROM events WHERE kind = 'closed' ORDER BY wall DESC LIMIT 100"
    sql = f"SELECT body FROM ({closings}) JOIN cases ON id = incident WHERE NOT live ORDER BY wall DESC"
    cases = {case.id: case for case in store.load(Case, sql) if not case.joined_to}
    return [case_view(case) for case in list(cases.values())[:last]]


def report(store: Store) -> View:
    """What dry runs would have done."""
    grouped: dict[tuple[str, str, str], View] = {}
    for event in events(store, kinds=["dry_run"], last=5000):
        preview = event["preview"]
        first = {"action": event["action"], "rule": event["rule"], "summary": preview["summary"], "times": 0}
        entry = grouped.setdefault((event["action"], event["rule"], preview["summary"]), first)
        entry |= {"last": event["ts"], "incident": event["incident"], "why": event.get("why", "")}
        entry |= {"times": entry["times"] + 1, "diff": preview.get("diff", "")}
    left, config = live.read(store.folder).probation, outline.read(store)
    actions = {
        name: {"does": action.does, "gate": action.gate, "seconds_left": left.get(name, 0)}
        | {
            "allows": _allows(
                action.gate, [rule for rule, each in config.rules.items() if name in each.actions]
            )
        }
        for name, action in config.actions.items()
    }
    return {
        "actions": actions,
        "probation_seconds_left": left,
        "would_have": sorted(grouped.values(), key=lambda each: each["last"]),
    }


def _allows(gate: str, rules: list[str]) -> str:
    """What an action may do once its probation is over."""
    if gate == "dry-run":
        return 'it never acts, as it has gate = "dry-run"'
    how = "it runs by itself, without asking you" if gate == "auto" else "it asks for your approval each time"
    more = f" and {len(rules) - 5} more" if rules[5:] else ""
    return (
        f"{how}, for {'the rules' if rules[1:] else 'the rule'} {', '.join(rules[:5])}{more}"
        if rules
        else how
    )


def runbooks(store: Store) -> list[View]:
    known: list[Runbook] = store.get("runbooks", list[Runbook], [])
    return [msgspec.to_builtins(each) for each in known if each.learned]
