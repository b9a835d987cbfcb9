"""The head's page of all its hosts, and the orders for them."""

from collections import Counter
from typing import Any

from flask import Flask, abort, flash, render_template, request
from flask.typing import ResponseReturnValue

from guardian.fleet import letters
from guardian.fleet.contents import Command
from guardian.fleet.head import Head
from guardian.outputs.views import View
from guardian.web import access, lists, orders
from plumbing.words import span
from state.store import Store

VERBS = "approve, deny, silence, unsilence, pause, unpause"
HOSTS_A_PAGE, MOST_APPROVALS = 50, 25


class FleetPages:
    def __init__(self, app: Flask, head: Head, store: Store) -> None:
        self._head, self._store = head, store
        app.get("/fleet")(self.fleet)
        app.post(f"/fleet/<any({VERBS}):verb>")(self.fleet_order)
        shared: dict[str, Any] = app.jinja_env.globals
        shared["tabs"] = {"now": "Now", "fleet": "Fleet"} | shared["tabs"]

    def fleet(self) -> str:
        hosts, query = self._head.hosts(), request.args.get("q", "").strip()[:200]
        found = [each for each in hosts if query.casefold() in _words(each)]
        shown, pages = lists.paged(found, HOSTS_A_PAGE)
        now = self._store.clock.wall()
        return render_template(
            "fleet.html",
            problem=self._head.broker.problem,
            counts=Counter(each["health"] for each in hosts),
            spent=sum(each["spent_today_usd"] for each in hosts),
            approvals=[card for each in found for card in each["approvals"]][:MOST_APPROVALS],
            waiting=sum(each["pending"] for each in found),
            hosts=[each | {"age": span(max(now - each["updated"], 0))} for each in shown],
            query=query,
            once=letters.new_id(),
            **pages,
        )

    def fleet_order(self, verb: Any) -> ResponseReturnValue:
        form, seconds = request.form, orders.seconds_given()
        if not (once := form.get("once", "")[:32]):
            abort(400, "This form is not whole. Load the page again.")
        order = Command(
            verb=verb,
            subject=form.get("id", ""),
            sight=form.get("sight", ""),
            reason=self._store.mask(form.get("reason", "").strip())[:1000],
            seconds=seconds,
            by=orders.BY,
            id=f"{once} {seconds}",
            patience=orders.PATIENCE,
        )
        answer = self._head.command(host := form.get("host", "")[:64], order)
        text = answer.text if answer.text.startswith(host) else f"{host}: {answer.text}"
        flash(text[:400], "good" if answer.ok else "bad")  # it travels in the cookie
        return access.go_back()


def _words(host: View) -> str:
    return " ".join([host["name"], host["health"], *(each["title"] for each in host["open"])]).casefold()
