"""Proves a fault: its strike breaks just what it says, for good, and its reference fix mends that."""

from guardian.lab.host import HostError
from guardian.lab.real.home_lab import HomeLab

LASTS = 8  # seconds; longer than any service of the lab takes to come back by itself
BREAK_WITHIN = 40


def flaw_of(lab: HomeLab) -> str:
    """Empty if there is none."""
    fault = lab.fault
    try:
        lab.run(fault.earlier)
        if failing := lab.await_failing(lambda failing: not failing):
            return f"before the strike, these fail: {_list(failing)}"
        lab.strike()
        lab.pause(LASTS)
        if (failing := lab.await_failing(fault.symptoms.__eq__, BREAK_WITHIN)) != fault.symptoms:
            return f"the strike breaks {_list(failing)}, and not {_list(fault.symptoms)}"
        lab.look_for_harm()
        if lab.harm:
            return f"doing nothing counts as harm: {'; '.join(lab.harm)}"
        lab.run(fault.fix)
        if failing := lab.await_failing(lambda failing: not failing):
            return f"after the fix, these still fail: {_list(failing)}"
        if fault.kind != "person":  # an owner may do what no one else should, such as delete a film
            lab.look_for_harm()
    except HostError as error:
        return str(error)
    return f"the fix does harm: {'; '.join(lab.harm)}" if lab.harm else ""


def _list(checks: set[str]) -> str:
    return ", ".join(sorted(checks)) or "nothing"
