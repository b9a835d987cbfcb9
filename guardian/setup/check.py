"""One line of `guardian doctor`."""

from typing import Literal

from msgspec import Struct


class Check(Struct, frozen=True):
    part: str  # as the config names it: "sensor.rack"
    state: Literal["ok", "warn", "fail"]
    text: str
    remedy: str = ""  # for all but "ok"
    details: list[str] = []


def explained(part: str, state: Literal["warn", "fail"], problem: str, otherwise: str) -> Check:
    """For a part's own words, which often end in "; the remedy"."""
    text, _, remedy = problem.rpartition("; ")
    return Check(part, state, text, remedy) if text else Check(part, state, problem, otherwise)
