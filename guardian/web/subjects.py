"""The pages about what is guarded: its list, its charts, and a page for each one."""

from flask import Flask, abort, render_template, request

from guardian.outputs import views
from guardian.outputs.guarded import Guarded, State
from guardian.outputs.views import Sight, View
from guardian.web import charts, lists, viewer
from guardian.web.sources import Sources
from guardian.web.uptime_strip import uptime_strip
from machine.known.good import KnownGood
from state import queries, silences
from state.records import MADE, Case
from state.store import Store, timestamp

CARDS_A_PAGE = 24
TILES_A_PAGE = 200
MOST_PAST = 20  # incidents, and changes


class SubjectPages:
    def __init__(self, app: Flask, sources: Sources, store: Store) -> None:
        self._sources, self._store = sources, store
        for page in self.guarded, self.sensors, self.subject, self.chart:
            app.get(f"/{page.__name__}")(page)

    def guarded(self) -> str:
        sight, query, title = views.look(self._store), _query(), request.args.get("group", "")
        found = [each for each in lists.matching(sight, query) if each.state != State.UNWATCHED]
        if title:
            names = {
                each.name for group in lists.groups(sight) if group.title == title for each in group.members
            }
            found = [each for each in found if each.name in names]
        shown, pages = lists.paged(found, TILES_A_PAGE)
        return render_template(
            "guarded.html", sight=sight, shown=shown, total=len(found), group=title, query=query, **pages
        )

    def sensors(self) -> str:
        sight, query = views.look(self._store), _query()
        shown, pages = lists.paged(lists.measured(sight, lists.matching(sight, query)), CARDS_A_PAGE)
        cards = [lists.card(self._store, sight, *each) for each in shown]
        return render_template("sensors.html", cards=cards, query=query, period=_period(), **pages)

    def chart(self) -> View:
        name, key = request.args["name"], request.args.get("key", "")
        return charts.chart(self._sources, self._store, name, key, _period())

    def subject(self) -> str:
        store, sight, name = self._store, views.look(self._store), request.args["name"]
        if (guarded := sight.guarded.get(name)) is None:
            abort(404, f"Guardian does not watch {name[:200]}, or no longer does.")
        cases, graph = self._cases(sight, guarded), store.get("graph", dict[str, list[str]], {})
        names = _names(sight, guarded)
        return render_template(
            "subject.html",
            sight=sight,
            guarded=guarded,
            uptime=uptime_strip(self._sources.uptime, store, name, viewer.zone(self._sources.config.zone)),
            cards=[lists.card(store, sight, *each) for each in lists.measured(sight, [guarded]) if each[1]],
            period=_period(),
            needs=graph.get(name, []),
            needed_by=sorted(each for each, needs in graph.items() if name in needs),
            cases=list(map(views.case_view, cases)),
            changes=self._changes(guarded, cases),
            silences=[each for each in silences.listed(store) if silences.any_covers({each["name"]}, names)],
            can_forget=any(each.name == name and each.can_forget for each in sight.snapshot.unknown),
        )

    def _cases(self, sight: Sight, guarded: Guarded) -> list[Case]:
        if guarded.is_subject:
            naming = queries.cases_naming(self._store, guarded.name, 10 * MOST_PAST)
            return [each for each in naming if each.subject == guarded.name or not each.joined_to][:MOST_PAST]
        key = guarded.readings[0].key if guarded.readings else None
        return queries.cases_of(self._store, list(lists.rules_for(sight, guarded)), key, MOST_PAST)

    def _changes(self, guarded: Guarded, cases: list[Case]) -> list[View]:
        """Guardian's own and its owner's, the newest first."""
        made = (self._store.change(id) for id in {id for case in cases for id in case.changes})
        found = [
            {
                "at": timestamp(each.proposed),
                "text": each.summary,
                "incident": each.case,
                "undone": each.undone,
            }
            for each in made
            if each and each.state in MADE
        ]
        if guarded.is_subject:
            noted = KnownGood(self._store.folder).history(guarded.name)
            found += [
                {"at": timestamp(each.at), "text": self._store.mask(each.text)}
                for each in noted
                if each.kind not in ("mended", "undone")  # these are among Guardian's own
            ]
        return sorted(found, key=lambda each: str(each["at"]), reverse=True)[:MOST_PAST]


def _names(sight: Sight, guarded: Guarded) -> set[str]:
    """Those by which a silence may cover it."""
    own = {guarded.name, guarded.sensor, *(each.name for each in guarded.readings)}
    return {*own, *lists.rules_for(sight, guarded)}


def _query() -> str:
    return request.args.get("q", "").strip()


def _period() -> str:
    if (period := request.args.get("period", "24h")) not in charts.PERIODS:
        abort(400, f"The period is one of {', '.join(charts.PERIODS)}.")
    return period
