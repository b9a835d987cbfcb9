"""All that Guardian looks at, each with one state: subjects, devices, other readings and logs."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from guardian.outputs.outline import Outline
from plumbing.words import label, plural
from state.live import Shown, Snapshot
from state.records import Case, Evidence


class State(StrEnum):
    """The worst is first."""

    FAULT = "fault"
    FAILING = "failing"  # its sensor finds a fault, which has not yet lasted for the rule's `for`
    UNKNOWN = "unknown"
    STOPPED = "stopped"  # on purpose
    OK = "ok"
    UNWATCHED = "unwatched"  # it is read, and no rule looks at it


RANK = {state: rank for rank, state in enumerate(State)}
NOT_RUNNING = "Guardian is not running"

# By the start of a subject's name, what one is called.
_NOUNS = {"unit": "service", "host": "host check"}


class Guarded(Struct, gc=False):
    name: str  # a subject, a reading such as "rooms[cellar]", or a sensor
    sensor: str
    state: State
    readings: list[Shown]
    is_subject: bool = False
    why: str = ""  # it is not ok
    incident: str = ""


def noun(subject: str) -> str:
    kind = subject.partition(":")[0]
    return "timer" if kind == "unit" and subject.endswith(".timer") else _NOUNS.get(kind, kind)


def counted(subjects: Iterable[str]) -> str:
    """Such as "12 services, 1 timer, 3 containers"."""
    counts: dict[str, int] = {}
    for each in map(noun, subjects):
        counts[each] = counts.get(each, 0) + 1
    return ", ".join(plural(count, name) for name, count in sorted(counts.items(), key=lambda each: -each[1]))


def survey(
    snapshot: Snapshot, cases: Iterable[Case], outline: Outline, now: float, is_running: bool
) -> dict[str, Guarded]:
    """By name."""
    found: dict[str, Guarded] = {}
    lacking = {each.name: each.why for each in snapshot.unknown}
    watched = {rule.watch for rule in outline.rules.values()}
    is_looking = is_running and now <= snapshot.due_by
    for last, reading in zip(snapshot.readings, snapshot.current(now, is_looking), strict=True):
        own_name, problem = label(reading.name, reading.key), snapshot.sensors[reading.sensor].problem
        if not reading.watched or not (reading.name in watched or own_name in lacking):
            state, why = State.UNWATCHED, ""  # also one that only some rule's `when` looks at
        elif problem and (snapshot.broker or reading.value is None):
            state, why = State.UNKNOWN, problem
        elif own_name in lacking or reading is not last:
            state, why = State.UNKNOWN, (reading.value is None and reading.detail) or lacking[own_name]
        else:
            state, why = _judge(reading, reading.sensor in outline.fault_finders)
        name = reading.subject or own_name
        if (entry := found.get(name)) is None:
            found[name] = Guarded(name, reading.sensor, state, [reading], bool(reading.subject), why)
            continue
        entry.readings.append(reading)
        if RANK[state] < RANK[entry.state]:
            entry.state, entry.why = state, why
    _add_sensors(found, snapshot, outline.built_in, watched, is_looking)
    for each in snapshot.unknown:
        if each.name not in found and each.why == "there is no such reading":
            found[each.name] = Guarded(each.name, each.sensor, State.UNKNOWN, [], why=each.why)
    for case in cases:
        _mark_fault(found, case, rule.watch if (rule := outline.rules.get(case.rule)) else "")
    return found


def _judge(reading: Shown, finds_faults: bool) -> tuple[State, str]:
    """For one that the loop does not miss."""
    if reading.value is None:  # it takes a while to measure, or this host has no such thing
        return State.UNWATCHED, ""
    if reading.value is True and finds_faults:
        return State.FAILING, reading.state or reading.detail
    return (State.STOPPED if reading.state == "stopped" else State.OK), ""


def _add_sensors(
    found: dict[str, Guarded], snapshot: Snapshot, built_in: list[str], watched: set[str], is_looking: bool
) -> None:
    """Those that have no reading to stand for them: logs, and sensors that found no fault or cannot see."""
    shown = {each.sensor for each in snapshot.readings}
    for name, sensor in snapshot.sensors.items():
        if name not in shown and (sensor.problem or name not in built_in):
            why = sensor.problem if is_looking else NOT_RUNNING
            state = (
                State.UNKNOWN
                if why
                else State.OK
                if name in watched and not sensor.unseen
                else State.UNWATCHED
            )
            found[name] = Guarded(name, name, state, [], why=why)


def names_of(case: Case, watch: str) -> list[str]:
    """What an incident is about. `watch` is its rule's."""
    if case.subject:
        return [case.subject]
    if case.rests_on == Evidence.LINES:
        return [watch]
    if case.rests_on == Evidence.REST:  # of readings, or of a log's lines
        return [*(label(watch, key) for key in case.named), watch]
    return [label(watch, case.key)]


def _mark_fault(found: dict[str, Guarded], case: Case, watch: str) -> None:
    if case.subject and case.subject not in found:
        found[case.subject] = Guarded(case.subject, watch.partition(".")[0], State.FAULT, [], is_subject=True)
    # Past a rule's cap, an incident knows a subject only by its reading's key.
    past_the_cap = [
        entry.name
        for entry in (found.values() if case.named else ())
        if entry.is_subject and any(each.name == watch and each.key in case.named for each in entry.readings)
    ]
    for name in [*names_of(case, watch), *past_the_cap]:
        if (entry := found.get(name)) and not entry.incident:
            entry.incident = case.joined_to or case.id
            if entry.state != State.UNKNOWN or not entry.readings:  # an old alarm is no news of it
                entry.state, entry.why = State.FAULT, (case.named and entry.why) or case.title
