"""Most faults follow a change. This names it, and offers the way back."""

import re
from pathlib import Path

from machine.causes import signs
from machine.causes.base import Cause, Option
from machine.causes.lines import ALARMING
from machine.causes.service import Service
from machine.known.differences import Difference, differences

JUST_BEFORE = 120  # seconds between a change and a fault that may be its doing


def loaded_change(service: Service, is_certain: bool = True) -> Cause | None:
    """One that the service has taken in since it last worked, or stumbles over."""
    said = "\n".join(line.text for line in service.said(ALARMING))
    felt = [each for each in service.differences if each.loaded or _is_stumbled_over(each, said)]
    return _blame(service, felt, is_certain)


def _is_stumbled_over(change: Difference, said: str) -> bool:
    """Rights and missing files bite with no reload."""
    is_felt_at_once = change.kind in ("owner", "mode", "removed", "link")
    return is_felt_at_once and bool(re.search(rf"{re.escape(change.path)}(?![\w.-])", said))


def unloaded_change(service: Service, fault_began: float) -> Cause | None:
    """Some programs read a file at every request, with no reload."""
    lately = [each for each in service.differences if 0 <= fault_began + 5 - each.at < JUST_BEFORE]
    named = _named_in("\n".join(line.text for line in service.lines), lately)
    return _blame(service, named or lately, is_certain=bool(named))


def changed_names(service: Service) -> Cause | None:
    """The host's own files for resolving names count only for a service that cannot resolve one."""
    if not next(service.said(signs.NAMES.pattern), None):
        return None
    found = differences(service.lenses.state_dir, service.subject, service.lenses.mask_file, with_names=True)
    return _blame(service, [each for each in found if each.role == "names"], is_certain=True)


def _blame(service: Service, changed: list[Difference], is_certain: bool) -> Cause | None:
    if not changed:
        return None
    refuted = service.test if service.test and not service.test.passed else None
    complaint = refuted.output if refuted else service.complaint()
    guilty = _named_in("\n".join([complaint, *service.telling(5)]), changed) or changed
    text = f"{_trouble(service)} since {'; '.join(each.text for each in guilty[:3])}"
    grounds = [f"{refuted.command}: {complaint.strip()}"] if refuted else service.telling(2)
    grounds += [each.diff or each.text for each in guilty[:3]]
    upgrade = next((each for each in changed if each.kind == "version"), None)
    if upgrade and not (refuted and refuted.path):
        advice = "Read its release notes, or go back to the earlier version."
        text = f"{_trouble(service)} since {upgrade.text}"
        return Cause(text, (*grounds, upgrade.text), advice, needs_person=True, blames=service.subject)
    if (
        guard := next((each for each in guilty if each.doubt and "credential" in each.doubt), None)
    ) and not refuted:
        advice = "Give its clients the new password; to take it out again would open the service up."
        text = f"{service.name} has a new password since {guard.text}"
        if not service.has_ended and guard.role == "config":
            return Cause(text, tuple(grounds), advice, needs_person=True, blames=service.subject)
    if not (paths := [each.path for each in guilty if not each.refusal]):
        advice = f"Guardian will not put it back: {guilty[0].refusal}."
        return Cause(text, tuple(grounds), advice, needs_person=True, blames=service.subject)
    # What the evidence names goes back first, as another edit of the same hour may be a good one.
    choices = dict.fromkeys(["\n".join(paths), "\n".join(each.path for each in changed if not each.refusal)])
    options = tuple(
        Option(
            "restore", {"subject": service.subject, "paths": each}, "this is how it last worked", is_certain
        )
        for each in choices
    )
    advice = "Put it back as it last worked, or correct the change."
    return Cause(text, tuple(grounds), advice, options, blames=service.subject)


def _named_in(said: str, changed: list[Difference]) -> list[Difference]:
    return [each for each in changed if each.path in said] or [
        each for each in changed if Path(each.path).name in said
    ]


def _trouble(service: Service) -> str:
    return f"{service.name} {'fails' if service.has_ended else 'has not worked properly'}"
