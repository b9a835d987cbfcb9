"""The kinds of event in the journal, and what each means to a person."""

from typing import Any, Literal, NamedTuple

Event = dict[str, Any]


class Kind(NamedTuple):
    severity: Literal["detail", "info", "success", "warning", "failure"] = "info"
    headline: str = ""  # of a message; without one it is no news
    needs_person: bool = False
    in_story: bool = False  # it says what happened, and not how that was thought of

    @property
    def is_trouble(self) -> bool:
        return self.severity in ("warning", "failure")


# Those with a headline are in the order of their weight, since the weightiest names a message of several.
KINDS = {
    "storage_down": Kind("failure", "cannot write its state", needs_person=True),
    "pending": Kind("warning", "approval needed", needs_person=True),
    "halted": Kind("failure", "halted", needs_person=True, in_story=True),
    "escalated": Kind("failure", "needs you", needs_person=True, in_story=True),
    "undo_failed": Kind("failure", "an undo failed", needs_person=True),
    "reminder": Kind("warning", "still waiting for you", needs_person=True),
    "inconclusive": Kind("warning", "a fix could not be judged"),
    "opened": Kind("warning", "incident", in_story=True),
    "worsened": Kind("warning", "getting worse", in_story=True),
    "repeated": Kind("warning", "still wrong"),
    "overflowed": Kind("warning", "incident", in_story=True),
    "storage_tight": Kind("failure", "its disk is full"),
    "acted": Kind("failure", "a change failed", in_story=True),
    "not_verified": Kind("warning", "a fix did not help", in_story=True),
    "broker_down": Kind("warning", "the broker is down"),
    "sensor_down": Kind("warning", "a sensor is down", in_story=True),
    "model_down": Kind("warning", "a model is down"),
    "reload_failed": Kind("warning", "the config was not loaded"),
    "budget_warning": Kind("warning", "the budget is nearly spent"),
    "relayed": Kind("warning", "news from other hosts"),
    "probation_ended": Kind("info", "the dry run is over"),
    "verified": Kind("success", "fixed"),
    "closed": Kind("success", "over", in_story=True),
    "recurring": Kind("warning", "a problem keeps coming back"),
    "diagnosed": Kind("info", "diagnosis", in_story=True),
    "undone": Kind("info", "a change was taken back", in_story=True),
    "lapsed": Kind("info", "a change lapsed"),
    "storage_up": Kind("success", "can write its state again"),
    "broker_up": Kind("success", "the broker is back"),
    "sensor_up": Kind("success", "a sensor is back", in_story=True),
    "model_up": Kind("success", "a model is back"),
    "digest": Kind("info", "daily digest"),
    "tapped": Kind(in_story=True),
    "tap_refused": Kind("warning"),
    "order_refused": Kind("warning"),
    **dict.fromkeys(("enrolled", "revoked", "ordered"), Kind()),
    **dict.fromkeys(("undo_asked", "undoing"), Kind()),
    "learned": Kind("success"),
    "observed": Kind("detail"),
    **dict.fromkeys(("silenced", "unsilenced", "disarmed"), Kind()),
    **dict.fromkeys(("dry_run", "denied", "time_gap", "joined"), Kind(in_story=True)),
    **dict.fromkeys(("refused", "warning", "model_error", "notify_down", "heartbeat_down"), Kind("warning")),
    **dict.fromkeys(("started", "stopped", "reloaded", "restored", "notify_up", "heartbeat_up"), Kind()),
    **dict.fromkeys(("thought", "approved", "deferred", "shared", "acting", "retired"), Kind()),
    **dict.fromkeys(("paused", "resumed", "undismissed", "forgotten", "sensor_gone"), Kind()),
    **dict.fromkeys(("turn_started", "turn_ended", "asked", "answered", "delegated", "reported"), Kind()),
}


def kind_of(event: Event) -> Kind:
    """A change that worked or is tried again is no news, and a log that went quiet is no success."""
    kind = KINDS.get(event["kind"], Kind())
    if event.get("ok") or event.get("retry"):
        return Kind(in_story=kind.in_story)
    return kind._replace(severity="info", headline="gone quiet") if event.get("how") == "quiet" else kind
