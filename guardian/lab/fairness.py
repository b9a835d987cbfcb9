"""When a trial must not be scored."""

from guardian.io.child.model_faults import ModelFault
from guardian.think.llm.ending import Ending
from state.events import Event
from state.records import Halt


class Interrupted(Exception):
    """The trial says nothing about the contestant: the money ran out, or the model could not be reached."""


def require_fair(events: list[Event]) -> None:
    for event in events:
        if event["kind"] in ("halted", "cycle") and event.get("reason") in ("budget", "model"):
            is_money = "_usd is" in event["text"]
            raise Interrupted("the next request might pass --max-usd" if is_money else event["text"])
        if event["kind"] == "model_down" and event["fault"] != ModelFault.TIMEOUT:
            raise Interrupted(event["text"])


def require_an_answer(ending: Ending) -> None:
    if ending.reason == Halt.MODEL_DOWN:
        raise Interrupted(ending.text)
    require_fair([{"kind": "cycle", "reason": ending.reason, "text": ending.text}])
