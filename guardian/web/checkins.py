"""Takes the call of a job that is done: /checkin/NAME/SECRET, and after it /STATUS or /fail."""

import hmac

from flask import Flask
from flask.typing import ResponseReturnValue

from guardian.config.tables import Config
from guardian.outputs import checkins
from sensors.probes.checkin import leave_call

PLAIN = {"Content-Type": "text/plain; charset=utf-8"}


def add_checkins(app: Flask, config: Config) -> None:
    def checkin(name: str, secret: str, status: int = 0) -> ResponseReturnValue:
        is_known = name in checkins.jobs(config)
        if not (is_known and hmac.compare_digest(secret.encode(), checkins.secret(config, name).encode())):
            return "No job has this URL; `guardian web` shows them.\n", 404, PLAIN
        try:
            leave_call(config.state_dir, name, status)
        except OSError as error:
            return f"The call cannot be stored: {error.strerror}.\n", 503, PLAIN
        return "OK\n", 200, PLAIN

    for ending, defaults in ("", None), ("/<int(max=255):status>", None), ("/fail", {"status": 1}):
        app.add_url_rule(
            f"/checkin/<name>/<secret>{ending}", view_func=checkin, methods=["GET", "POST"], defaults=defaults
        )
    app.url_map.redirect_defaults = False  # or /1 would be sent on to /fail, where curl does not follow
