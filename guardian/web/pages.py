"""The pages about what is happening, and what has happened."""

from itertools import islice

from flask import Flask, render_template

from guardian.config.tables import Config
from guardian.outputs import spending, views
from guardian.outputs.guarded import State, names_of
from guardian.web import charts, lists
from state.records import NEEDS_PERSON
from state.store import Store

TILES = 240  # on Now, shared among the groups
CHARTS = 3


class Pages:
    def __init__(self, app: Flask, config: Config, store: Store) -> None:
        self._store, self._can_disarm = store, bool(config.file.probation)
        app.get("/")(self.now)
        app.get("/incident/<id>")(self.incident)
        for page in self.incidents, self.spend, self.report:
            app.get(f"/{page.__name__}")(page)

    def now(self) -> str:
        store, sight = self._store, views.look(self._store)
        status, groups = views.status(store, sight), lists.groups(sight)
        cards = (lists.card(store, sight, *each) for each in lists.most_telling(sight, groups, CHARTS))
        cases, asking = (
            status["incidents"] + status["goals"],
            {each["incident"] for each in status["pending"]},
        )
        return render_template(
            "now.html",
            sight=sight,
            status=status,
            stuck=[each for each in cases if each["state"] in NEEDS_PERSON and each["id"] not in asking],
            going=[each for each in cases if each["state"] not in NEEDS_PERSON],
            cases={each["id"]: each for each in cases},
            groups=groups,
            tiles=min(max(TILES // max(len(groups), 1), 6), 36),
            cards=list(islice((card for card in cards if card["chart"]), CHARTS)),
            closed=views.lately_closed(store),
        )

    def incidents(self) -> str:
        return render_template("incidents.html", cases=views.recent_cases(self._store, 200))

    def incident(self, id: str) -> str:
        store, sight, story = self._store, views.look(self._store), views.story(self._store, id)
        case, rule = store.case(story["id"]), sight.outline.rules.get(story["rule"])
        names = names_of(case, rule.watch) if case and rule and not case.named else []
        about = next((sight.guarded[name] for name in names if name in sight.guarded), None)
        measured = lists.measured(sight, [about] if about and about.state != State.UNWATCHED else [])
        return render_template(
            "incident.html",
            sight=sight,
            story=story,
            about=about,
            cards=[lists.card(store, sight, *each) for each in measured if each[1] and each[1].watched],
            period=charts.period_covering(store.clock.wall() - case.opened if case else 0),
        )

    def spend(self) -> str:
        return render_template("spend.html", budget=spending.budget(self._store, 30))

    def report(self) -> str:
        return render_template("report.html", report=views.report(self._store), can_disarm=self._can_disarm)
