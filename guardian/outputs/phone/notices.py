"""A message with buttons, and what is kept of it once it is on the phone."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from guardian.outputs.messages import Message

Verb = Literal["approve", "deny", "undo", "silence", "unsilence", "review"]
LABELS: dict[Verb, str] = {
    "approve": "Approve",
    "deny": "Deny",
    "undo": "Undo",
    "silence": "Silence",
    "unsilence": "End silence",
    "review": "Review",
}
MOST_BUTTONS = 3  # ntfy takes no more


class Offer(Struct, frozen=True):
    """What a button stands for."""

    verb: Verb
    host: str
    subject: str  # a change's id; an incident's for a silence; for a review, the ids of several changes
    detail: str = ""  # added to the label
    sight: str = ""  # a hash of the preview, so that a button answers only for what was shown with it

    @property
    def label(self) -> str:
        return f"{LABELS[self.verb]} {self.detail}".strip()

    def leaves(self, offers: list["Offer"]) -> list["Offer"]:
        """What is still on offer once this one has been taken."""
        if self.verb in ("silence", "unsilence"):
            opposite = replace(self, verb="unsilence" if self.verb == "silence" else "silence")
            return [opposite if each == self else each for each in offers]
        return [each for each in offers if each.subject != self.subject]


class Notice(Struct, frozen=True):
    key: str  # a later notice with the same key takes its place
    message: Message
    offers: tuple[Offer, ...] = ()
    heeds_quiet: bool = False  # it has yet to be held through quiet hours
    chat: str = ""  # if not the usual one
    question: str = ""  # that is yet to be answered
    asker: str = ""


class Button(Struct):
    token: str
    offer: Offer
    expires_at: float
    spent: str = ""  # why it works no more


class Posted(Struct):
    notice: Notice
    offers: list[Offer]  # those of the notice, as taps have left them
    changed_at: float
    note: str = ""  # what came of the last tap
    buttons: list[Button] = []  # with the latest that are spent, to say why they do nothing
    place: str = ""  # the service's name for the message
    version: int = 1
    sent_version: int = 0
    news_version: int = 1  # the last that must come as a new message, and not in the old one's place

    @property
    def asks(self) -> bool:
        return any(offer.verb in ("approve", "review") for offer in self.offers)

    @property
    def is_due(self) -> bool:
        return self.sent_version < self.version
