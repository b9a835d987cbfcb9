"""Puts the pages together. Each shows a read model or passes on an order; none decides anything."""

from typing import Any

from flask import Flask, g, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from guardian.outputs import page, text
from guardian.outputs.guarded import noun
from guardian.web import access, charts, lists, monitoring
from guardian.web.asking import Asking
from guardian.web.checkins import add_checkins
from guardian.web.orders import add_orders
from guardian.web.pages import Pages
from guardian.web.sources import Sources
from guardian.web.subjects import SubjectPages
from plumbing.terminal_text import plain
from plumbing.words import plural
from state.events import kind_of
from state.queries import NotFound
from state.records import NEEDS_PERSON
from state.store import StorageError, Store

# By endpoint.
TABS = {
    "now": "Now",
    "sensors": "Sensors",
    "incidents": "Incidents",
    "ask": "Ask",
    "spend": "Spend",
    "report": "Dry run",
}


def create_app(sources: Sources, store: Store, token: str) -> Flask:
    app, config, pulse = Flask(__name__), sources.config, sources.pulse
    app.url_map.merge_slashes = False  # its redirect would name http://, also behind a proxy
    _prepare_templates(app, config.name)
    access.AccessCheck(app, page.settings(config), token, store.clock)

    @app.before_request
    def note_what_is_seen() -> None:
        """The state of things that a page shows. Its buttons work once for it."""
        if request.endpoint not in access.OPEN:
            g.seen = store.newest_event()

    Pages(app, config, store)
    SubjectPages(app, sources, store)
    Asking(app, sources, store)
    add_orders(app, store)
    add_checkins(app, config)
    if sources.head:
        from guardian.web.fleet import FleetPages

        FleetPages(app, sources.head, store)
    app.add_url_rule("/healthz", "healthz", lambda: monitoring.healthz(pulse))
    app.add_url_rule("/metrics", "metrics", lambda: monitoring.metrics(config, pulse, store))
    app.register_error_handler(HTTPException, lambda error: _error(error.code, error.description))
    app.register_error_handler(NotFound, lambda error: _error(404, str(error)))
    app.register_error_handler(StorageError, lambda error: _error(503, str(error)))
    return app


def _prepare_templates(app: Flask, name: str) -> None:
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True, "finalize": _visible}
    words = text.money, text.one_line, text.said, text.in_words, text.diff_rows, text.dry_runs
    app.jinja_env.filters.update({each.__name__: each for each in (*words, noun, plural, text.lasting)})
    app.jinja_env.tests["diff"] = lambda text: text.startswith("--- ") and "\n+++ " in text
    app.jinja_env.globals.update(
        name=name,
        tabs=dict(TABS),
        here=access.here,
        lists=lists,
        periods=charts.PERIODS,
        needs_person=NEEDS_PERSON,
        kind_of=kind_of,
        zip=zip,
    )


def _visible(value: Any) -> Any:
    """Control characters could hide or reorder part of a diff. Markup is a subclass, and passes."""
    return plain(value) if type(value) is str else value


def _error(status: int, text: str) -> ResponseReturnValue:
    return render_template("error.html", status=status, text=text), status
