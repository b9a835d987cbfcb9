"""Most faults follow a change. This names it, and offers the way back."""

from pathlib import Path

from machine.causes.base import Cause, Option
from machine.causes.service import Service
from machine.known.differences import Difference

JUST_BEFORE = 120  # seconds between a change and a fault that may be its doing


def loaded_change(service: Service) -> Cause | None:
    """One that the service has taken in since it last worked."""
    return _blame(service, [each for each in service.differences if each.loaded], is_certain=True)


def unloaded_change(service: Service, fault_began: float) -> Cause | None:
    """Some programs read a file at every request, with no reload."""
    lately = [each for each in service.differences if 0 <= fault_began + 5 - each.at < JUST_BEFORE]
    said = "\n".join(line.text for line in service.lines)
    named = [each for each in lately if Path(each.path).name in said]
    return _blame(service, named or lately, is_certain=bool(named))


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
