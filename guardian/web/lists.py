"""What is guarded, as the page lists it: in groups, the troubled first, and a card for each reading."""

import re
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeVar

from flask import request

from guardian.outputs.guarded import RANK, Guarded, State, noun
from guardian.outputs.outline import RuleOutline
from guardian.outputs.text import natural
from guardian.outputs.views import Sight, View
from guardian.sense.rules import number
from plumbing.words import label, plural, show
from state import history
from state.live import Shown
from state.store import Store

T = TypeVar("T")
OTHERS = "Readings and logs"
_RESTING = ("finished", "idle")
OWN_GROUP = 4  # readings, from which a sensor has a group of its own


class Group(NamedTuple):
    title: str
    members: list[Guarded]
    rules: list[str]  # those that watch them; empty for a mixed group

    @property
    def troubles(self) -> dict[State, int]:
        return Counter(each.state for each in self.members if each.state != State.OK)


def in_order(guarded: Iterable[Guarded]) -> list[Guarded]:
    return sorted(guarded, key=lambda each: (RANK[each.state], _is_plumbing(each), natural(each.name)))


def _is_plumbing(guarded: Guarded) -> bool:
    """An owner looks for the services that run for them, before systemd's own and the jobs that are over."""
    return guarded.is_subject and (
        guarded.name.startswith("unit:systemd-") or any(each.state in _RESTING for each in guarded.readings)
    )


def groups(sight: Sight) -> list[Group]:
    watched = in_order(each for each in sight.guarded.values() if each.state != State.UNWATCHED)
    sizes = Counter(each.sensor for each in watched if not each.is_subject)
    found: dict[str, list[Guarded]] = {}
    for each in watched:
        if each.is_subject:
            title = f"{noun(each.name).capitalize()}s"
        else:
            title = each.sensor if sizes[each.sensor] >= OWN_GROUP else OTHERS
        found.setdefault(title, []).append(each)
    made = [
        Group(title, members, [] if title == OTHERS else _watching(sight, members))
        for title, members in found.items()
    ]
    return sorted(made, key=lambda each: (_urgency(each), not each.members[0].is_subject, -len(each.members)))


def _urgency(group: Group) -> int:
    return min(RANK[group.members[0].state], RANK[State.STOPPED])


def _watching(sight: Sight, members: list[Guarded]) -> list[str]:
    names = {reading.name for each in members for reading in each.readings if reading.watched}
    return [name for name, rule in sight.outline.rules.items() if rule.watch in names]


def rules_for(sight: Sight, guarded: Guarded) -> dict[str, RuleOutline]:
    keys = {each.name: each.key for each in guarded.readings if each.watched}
    watches = keys if guarded.readings else {guarded.name.partition("[")[0]}
    return {
        name: rule
        for name, rule in sight.outline.rules.items()
        if rule.watch in watches and (not keys or fnmatchcase(keys[rule.watch], rule.key or "*"))
    }


def short_name(guarded: Guarded, group: str = "") -> str:
    """Without what its group's title says."""
    if guarded.is_subject:
        return guarded.name.partition(":")[2].removesuffix(".service").removesuffix(".timer")
    if group == guarded.sensor and guarded.readings and guarded.readings[0].name == group:
        return guarded.readings[0].key or guarded.name
    return guarded.name


def glance(sight: Sight, guarded: Guarded) -> View:
    """Its value or its state in a word, and how old that is. What is unknown shows no value."""
    readings = sorted(guarded.readings, key=lambda each: (not each.watched, each.value is None))
    age = readings[0].age(sight.now) if readings else None
    if guarded.state == State.UNKNOWN:
        return {"value": "", "age": age}
    if not readings:
        lines = (
            sight.snapshot.sensors[guarded.sensor].counters.get("lines") if not guarded.is_subject else None
        )
        return {"value": "" if lines is None else plural(lines, "line"), "age": None}
    return {"value": _said(readings[0]), "age": age}


def _said(reading: Shown) -> str:
    return (isinstance(reading.value, bool) and reading.state) or show(reading.value, reading.unit)


def matching(sight: Sight, query: str) -> list[Guarded]:
    """Each word must be in its name or its sensor's topic, field or path; so a whole topic finds a device."""
    words, sources = re.findall(r"[^\s/]+", query.casefold()), sight.outline.sources

    def fits(each: Guarded) -> bool:
        readings = (label(reading.name, reading.key) for reading in each.readings)
        text = " ".join([each.name, *readings, sources.get(each.sensor, "")]).casefold()
        return all(word in text for word in words)

    return in_order(filter(fits, sight.guarded.values()) if words else sight.guarded.values())


def measured(sight: Sight, guarded: Iterable[Guarded]) -> list[tuple[Guarded, Shown | None]]:
    """Each reading that is worth a card, and each sensor that has none, such as a log."""
    found: list[tuple[Guarded, Shown | None]] = []
    for each in guarded:
        if each.readings:
            found += [(each, reading) for reading in each.readings if not _is_left_out(sight, each, reading)]
        elif not each.is_subject:
            found.append((each, None))
    return found


def _is_left_out(sight: Sight, guarded: Guarded, reading: Shown) -> bool:
    """What this host lacks, such as `host.gpu`, and a subject's plain yes or no."""
    is_verdict = reading.sensor in sight.outline.fault_finders and not reading.unit
    if reading.subject and (is_verdict or isinstance(reading.value, str)):
        return True
    is_missed = reading.watched and guarded.state == State.UNKNOWN
    return reading.value is None and not (is_missed or reading.name == reading.sensor)


def most_telling(sight: Sight, groups: list[Group], most: int) -> list[tuple[Guarded, Shown | None]]:
    """One reading each of the troubled, of the owner's own sensors, and of what fills up on any host."""
    usual = [sight.guarded[name] for name in ("mount:/", "host:memory") if name in sight.guarded]
    own = [
        each
        for group in groups
        for each in group.members[:most]
        if each.state != State.OK or not each.is_subject
    ]
    chosen = {each.name: each for each in [*in_order(own), *usual]}.values()
    watched = ([pair for pair in measured(sight, [each]) if pair[1] and pair[1].watched] for each in chosen)
    return [pairs[0] for pairs in watched if pairs]


def card(store: Store, sight: Sight, guarded: Guarded, reading: Shown | None) -> View:
    sensor, source = sight.snapshot.sensors[guarded.sensor], sight.outline.sources.get(guarded.sensor)
    made = {"of": guarded.name, "title": guarded.name, "state": guarded.state, "chart": None}
    made |= {"detail": guarded.why or source or sensor.type, **glance(sight, guarded)}
    if reading is None:
        return made
    is_number = number(reading.value, reading.unit) is not None
    has_chart = is_number or history.has_samples(store, reading.name, reading.key)
    # A word in place of a number, such as "unavailable", is no value.
    is_unknown = reading.value is None or (has_chart and not is_number)
    is_unknown |= guarded.state == State.UNKNOWN and not guarded.is_subject
    says = f"it says {show(reading.value)}" if reading.value is not None else ""
    return made | {
        "title": label(reading.name, reading.key),
        "state": State.UNKNOWN if is_unknown else guarded.state,
        "value": "" if is_unknown else _said(reading),
        "age": reading.age(sight.now),
        "detail": (guarded.why or reading.detail or says)
        if is_unknown
        else reading.detail or source or sensor.type,
        "chart": {"name": reading.name, "key": reading.key} if has_chart else None,
    }


def paged(items: list[T], size: int) -> tuple[list[T], View]:
    """Those of the page that was asked for."""
    pages = max(-(-len(items) // size), 1)
    page = min(max(request.args.get("page", 1, int), 1), pages)
    return items[(page - 1) * size : page * size], {"page": page, "pages": pages}
