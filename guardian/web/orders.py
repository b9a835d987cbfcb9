"""Passes a form's order on to the daemon, and its answer back."""

import re
from typing import Any

from flask import Flask, abort, flash, request
from flask.typing import ResponseReturnValue

from guardian.act import ordering
from guardian.outputs.text import lasting
from guardian.web import access
from state.history import DAY
from state.queries import NotFound
from state.records import Answer
from state.store import Store

VERBS = "approve, deny, undo, dismiss, pause, unpause, resume, arm, disarm, silence, unsilence"
PATIENCE = 5  # seconds to wait for an ordered change, before the page shows it as under way
LONGEST = 366 * DAY  # of a silence or a pause
BY = "the owner on the web page"


def add_orders(app: Flask, store: Store) -> None:
    @app.post(f"/order/<any({VERBS}):verb>")
    def order(verb: str) -> ResponseReturnValue:
        subject, reason = request.form.get("id", ""), store.mask(request.form.get("reason", "").strip())
        seconds, seen = seconds_given(), request.form.get("seen", "")[:20]
        more: dict[str, Any] = {"seconds": seconds, "by": BY, "tap": seen and f"{seen} {seconds}"}
        more["sight"] = request.form.get("sight", "")[:64]
        try:
            answer = ordering.order(store, verb, subject, reason, PATIENCE, **more)
        except NotFound as error:
            answer = Answer(False, str(error))
        text = answer.text
        if (
            verb == "silence" and seconds
        ):  # its end is given in Guardian's zone, which may not be the visitor's
            text = re.sub(r"(?m)^(silenced .*) until .*", rf"\1 for {lasting(seconds)}", text)
        flash(text[:400], "good" if answer.ok else "bad")  # it travels in the cookie
        return access.go_back()


def seconds_given() -> int | None:
    if not request.form.get("seconds"):
        return None
    if not 0 < (seconds := request.form.get("seconds", 0, int)) <= LONGEST:
        abort(400, f"The time is a whole number of seconds, from 1 to {LONGEST}.")
    return seconds
