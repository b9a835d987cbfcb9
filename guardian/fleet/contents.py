"""What the encrypted part of a letter can hold."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from guardian.config.notify import Severity
from guardian.fleet.letters import Date
from guardian.outputs.phone.cards import Card
from guardian.outputs.phone.notices import Notice
from guardian.outputs.topics import BriefStatus
from state.history import DAY

MOST_LISTED = 25  # of a host's incidents, approvals and silences
MOST_NOTICES = 20

Short = Annotated[str, Meta(max_length=1000)]
Verb = Literal["approve", "deny", "undo", "silence", "unsilence", "pause", "unpause", "review", "leave"]


class Command(Struct, frozen=True, kw_only=True, tag=True):
    """From the head to a host. It cannot arm an action, edit a config or propose a change."""

    verb: Verb
    subject: Annotated[str, Meta(max_length=25_000)] = ""
    sight: Short = ""  # of the preview that is approved or denied
    reason: Short = ""
    seconds: Annotated[float, Meta(gt=0, le=366 * DAY)] | None = None
    by: Short
    id: Short  # it may be sent again in a new letter, and is still carried out once
    patience: Annotated[float, Meta(ge=0, le=10)] = 0  # seconds to wait for the change that it sets going


class News(Struct, frozen=True, kw_only=True, tag=True):
    """From a member to the head. A notice with a key is a card, and one without is a plain message."""

    id: Short
    severity: Severity
    notices: Annotated[tuple[Notice, ...], Meta(max_length=MOST_NOTICES)]
    is_for_phones: bool  # the member has told its own URLs, or a tap has asked for it


class Join(Struct, frozen=True, tag=True):
    secret: bytes  # from the invitation


Call = Command | News | Join


class Incident(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    title: str
    state: str
    cause: str = ""
    advice: str = ""
    is_silenced: bool = False


class Silenced(Struct, frozen=True):
    name: str
    until: Date | None
    window: str


class Report(Struct, frozen=True, kw_only=True):
    """From each host to the head. Its texts are masked."""

    status: BriefStatus
    incidents: tuple[Incident, ...] = ()
    cards: tuple[Card, ...] = ()  # the approvals, and the changes that the head's phone may still show
    silences: tuple[Silenced, ...] = ()
