"""What a phone shows, whichever service it came through."""

from typing import Any, NamedTuple


class Shown(NamedTuple):
    """A message on a phone's screen."""

    text: str
    buttons: dict[str, Any]  # by label: what a tap sends
    rang: bool


def shown_on(app, words, button=""):
    """The latest message with those words and that button, if there is one."""
    fitting = (each for each in reversed(app.screen()) if words in each.text)
    return next((each for each in fitting if not button or button in each.buttons), None)
