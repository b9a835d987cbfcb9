"""Readings for the certificates that the sites serve. One that several share is reported once."""

import math
from collections.abc import Iterator
from datetime import datetime

from machine.site import Site
from plumbing.certificates import Validity
from plumbing.words import plural, span
from sensors.base import Context, Reading

ENDING, INVALID, DAYS = ".cert_ending", ".cert_invalid", ".cert_days"
DAY = 86400
LONGEST_WARNING = 14 * DAY
WARNING_SHARE = 0.2  # of its life; renewal is usually due when a third is left


def certificate_readings(
    served: list[tuple[Site, Validity]], context: Context, now: float, date: float
) -> Iterator[Reading]:
    sharing: dict[tuple[Validity, str], list[Site]] = {}
    for site, validity in sorted(served, key=lambda each: each[0].url):
        sharing.setdefault((validity, site.certificate), []).append(site)
        if context.name + DAYS in context.wanted:
            days = round((validity.ends - date) / DAY, 1)
            yield Reading(context.name + DAYS, days, now, math.inf, site.url, "days")
    for (validity, _), (site, *others) in sharing.items():
        detail = f"Its certificate is valid from {_day(validity.begins)} to {_day(validity.ends)}."
        detail += f" The config names {site.certificate}." * bool(site.certificate)
        detail += f" It also serves {plural(len(others), 'other site')}." * bool(others)
        for ending, (is_fault, state, said) in _verdicts(validity, date).items():
            yield Reading(
                context.name + ending,
                is_fault,
                now,
                math.inf,
                key=site.url,
                detail=detail,
                warming=is_fault is None,
                subject=site.subject,
                state=f"certificate {state}" if is_fault else "",
                title=f"The certificate of {site.url} {said}" if is_fault else "",
            )


def _verdicts(validity: Validity, date: float) -> dict[str, tuple[bool | None, str, str]]:
    left = validity.ends - date
    if left <= 0 or date < validity.begins:
        # The warning is neither over nor news, so it is left open as it stands.
        state, said = ("expired", "has expired") if left <= 0 else ("not yet valid", "is not valid yet")
        return {ENDING: (None, "", ""), INVALID: (True, state, said)}
    is_ending = left < min(LONGEST_WARNING, WARNING_SHARE * (validity.ends - validity.begins))
    within = plural(round(left / DAY), "day") if left >= DAY else span(left)
    return {ENDING: (is_ending, "expiring", f"expires in {within}"), INVALID: (False, "", "")}


def _day(date: float) -> str:
    return f"{datetime.fromtimestamp(date):%Y-%m-%d %H:%M}"
