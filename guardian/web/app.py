"""The routes. Each shows a read model or passes on an order; none decides anything."""

from typing import Any

from flask import Flask, abort, flash, g, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from guardian.act import ordering
from guardian.config.tables import Config
from guardian.outputs import outline, page, spending, views
from guardian.outputs.text import money, one_line
from guardian.web import access, charts, monitoring
from guardian.web.sources import Sources
from plumbing.terminal_text import plain
from plumbing.words import label, plural, show, span
from state.events import kind_of
from state.queries import NotFound, wall_of
from state.records import NEEDS_PERSON, Answer
from state.store import StorageError, Store

PER_PAGE = 24  # sensor cards
PATIENCE = 5  # seconds to wait for an ordered change, before the page shows it as under way


def create_app(sources: Sources, store: Store, token: str) -> Flask:
    config, pulse = sources.config, sources.pulse
    app = Flask(__name__)
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True, "finalize": _visible}
    app.jinja_env.filters.update(money=money, one_line=one_line, plural=plural, span=span)
    app.jinja_env.globals.update(
        name=config.name,
        here=access.here,
        label=label,
        show=show,
        needs_person=NEEDS_PERSON,
        kind_of=kind_of,
        undoable={name for name, each in outline.read(pulse.book.store).actions.items() if each.can_undo},
    )
    access.AccessCheck(app, page.settings(config), token)
    pages = Pages(config, store)
    app.jinja_env.globals["seen"] = pages.seen
    app.get("/")(pages.now)
    app.get("/incidents")(pages.incidents)
    app.get("/incident/<id>")(pages.incident)
    app.get("/sensors")(pages.sensors)
    app.get("/spend")(pages.spend)
    app.get("/report")(pages.report)
    app.get("/chart")(pages.chart)
    app.get("/latest")(pages.latest)
    app.post("/order/<any(approve, deny, undo, dismiss, pause, unpause, resume, arm):verb>")(pages.order)
    app.add_url_rule("/healthz", "healthz", lambda: monitoring.healthz(pulse))
    app.add_url_rule("/metrics", "metrics", lambda: monitoring.metrics(config, pulse, store))
    app.register_error_handler(HTTPException, lambda error: _error(error.code, error.description))
    app.register_error_handler(NotFound, lambda error: _error(404, str(error)))
    app.register_error_handler(StorageError, lambda error: _error(503, str(error)))
    return app


class Pages:
    def __init__(self, config: Config, store: Store) -> None:
        self._rules, self._store = config.file.rule, store

    def latest(self) -> str:
        """Changes with every journal event. An open page asks for it to learn that there is news."""
        return str(self._store.newest_event())

    def seen(self) -> str:
        """The state of things that a page shows. Its buttons work once for it."""
        if "seen" not in g:
            g.seen = self.latest()
        return str(g.seen)

    def now(self) -> str:
        latest, status = self.seen(), views.status(self._store)
        watched = [card for card in charts.cards(status["sensors"]) if card["watched"] and card["has_chart"]]
        recent = views.recent_cases(self._store, 20)
        return render_template("now.html", latest=latest, status=status, watched=watched[:4], recent=recent)

    def incidents(self) -> str:
        return render_template("incidents.html", cases=views.recent_cases(self._store, 200))

    def incident(self, id: str) -> str:
        latest, story = self.seen(), views.story(self._store, id)
        rule, status = self._rules.get(story["rule"]), views.status(self._store)
        watched = [
            card
            for card in charts.cards(status["sensors"])
            if rule and card["has_chart"] and (card["name"], card["key"]) == (rule.watch, story["key"])
        ]
        age = self._store.clock.wall() - wall_of({"ts": story["opened"]})
        period = charts.period_covering(age)
        return render_template("incident.html", latest=latest, story=story, watched=watched, period=period)

    def sensors(self) -> str:
        query = request.args.get("q", "").strip()
        cards = [
            card
            for card in charts.cards(views.status(self._store)["sensors"])
            if query.lower() in label(card["name"], card["key"]).lower()
        ]
        pages = max(-(-len(cards) // PER_PAGE), 1)
        page = min(max(request.args.get("page", 1, int), 1), pages)
        shown = {"cards": cards[(page - 1) * PER_PAGE : page * PER_PAGE], "page": page, "pages": pages}
        return render_template("sensors.html", **shown, query=query, period=_period(), periods=charts.PERIODS)

    def chart(self) -> views.View:
        name, key = request.args["name"], request.args.get("key", "")
        return charts.chart(self._store, self._rules, name, key, _period())

    def spend(self) -> str:
        return render_template("spend.html", budget=spending.budget(self._store, 30))

    def report(self) -> str:
        return render_template("report.html", report=views.report(self._store))

    def order(self, verb: str) -> ResponseReturnValue:
        subject, reason = request.form.get("id", ""), request.form.get("reason", "").strip()
        tap = request.form.get("seen", "")[:20]
        try:
            answer = ordering.order(self._store, verb, subject, self._store.mask(reason), PATIENCE, tap)
        except NotFound as error:
            answer = Answer(False, str(error))
        flash(answer.text[:400], "good" if answer.ok else "bad")  # it travels in the cookie
        return access.go_back()


def _period() -> str:
    if (period := request.args.get("period", "24h")) not in charts.PERIODS:
        abort(400, f"The period is one of {', '.join(charts.PERIODS)}.")
    return period


def _visible(value: Any) -> Any:
    """Control characters could hide or reorder part of a diff. Markup is a subclass, and passes."""
    return plain(value) if type(value) is str else value


def _error(status: int, text: str) -> ResponseReturnValue:
    return render_template("error.html", status=status, text=text), status
