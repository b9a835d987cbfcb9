"""What the deciding thread hands to a thinking one."""

import threading
from dataclasses import dataclass, field

from guardian.config.tables import Goal, Rule
from machine.causes.base import Cause
from sensors.base import Remedy
from state.records import Case, Change


@dataclass
class Brief:
    case: Case
    scope: Rule | Goal
    struck: list[Change]
    cancelled: threading.Event = field(default_factory=threading.Event)
    remedies: tuple[Remedy, ...] = ()
    cause: Cause | None = None  # as far as code could find it
    standing: list[Change] = field(default_factory=list)  # fixes that are not to be reversed unasked
