"""Listens to one service. A tap becomes an order if its button is good, and is journalled either way."""

import re
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from guardian.outputs.allowance import Allowance
from guardian.outputs.phone.calls import Rejected
from guardian.outputs.phone.desk import Desk, retry_after
from guardian.outputs.phone.notices import Button, Posted, Verb
from guardian.outputs.phone.service import Heard
from guardian.outputs.recipients import hash_of
from state.records import Answer

MOST_REMEMBERED = 100  # ids of what was heard, since a service may give it again
MOST_REFUSALS, REFUSALS_WITHIN = 20, 600  # in the journal, so that a stranger cannot fill the disk
TOKEN = re.compile(r"[0-9a-f]{8}\.[0-9a-f]{32}")


class Order(Struct, frozen=True):
    host: str
    verb: Verb
    subject: str
    by: str  # who tapped, and through what
    id: str  # after a crash, the same tap may be ordered again under the same id
    seconds: float | None = None  # of a silence
    sight: str = ""  # of the preview that the button was shown with


class Taps:
    def __init__(
        self, desk: Desk, silence_for: float, order: Callable[[Order], Answer], ask: Callable[[Heard], None]
    ) -> None:
        self._desk, self._store, self._service = desk, desk.store, desk.service
        self._silence_for, self._order, self._ask = silence_for, order, ask
        self._fact = f"{desk.fact}heard"
        self._heard = deque[str](self._store.get(self._fact, list[str], []), MOST_REMEMBERED)
        self._refusals = Allowance(MOST_REFUSALS, REFUSALS_WITHIN)
        self._unjournalled = 0

    def start(self) -> None:
        threading.Thread(target=self._keep_listening, daemon=True).start()

    def _keep_listening(self) -> None:
        """What fails half way is not noted as heard, and so comes again."""
        desk, failures, is_contested = self._desk, 0, False
        while not desk.closed.is_set():
            is_new = True
            try:
                for heard in self._service.listen(self._heard[-1] if self._heard else ""):
                    if desk.closed.is_set():
                        return
                    if is_new or (heard is None and desk.objection):
                        desk.check()
                        desk.stir()
                    if heard and heard.id not in self._heard:
                        self._take(heard)
                    if not (is_new and is_contested):
                        desk.report("listening", "")
                        failures = 0
                    is_new = False
            except Exception as error:  # whatever went wrong, it must be reported and tried again
                # Two programs that read one bot cut each other off in turn, so a first word proves nothing.
                is_contested = isinstance(error, Rejected) and error.status == 409
                if failures:  # a connection that drops once is no outage
                    desk.report("listening", str(error))
                desk.closed.wait(retry_after(failures))
                failures += 1

    def _take(self, heard: Heard) -> None:
        if not heard.is_allowed:
            what = "a message" if heard.token is None else "a tap"
            self._refuse(
                heard, f"{what} did nothing: its sender is not in `allow`", "You are not allowed to."
            )
        elif heard.token is None:
            self._ask(heard)
            self._note(heard)
        elif found := self._desk.find(heard.token):
            self._tap(heard, *found)
        elif (
            TOKEN.fullmatch(heard.token) and not heard.token.startswith(self._desk.mark) and not heard.receipt
        ):
            self._heard.append(heard.id)  # another Guardian's, on the same topic
        else:
            self._refuse(heard, "a tap did nothing: there is no such button", "This button is not known.")

    def _tap(self, heard: Heard, posted: Posted, button: Button) -> None:
        desk, offer, shown = self._desk, button.offer, posted.notice
        desk.check()
        about = {"verb": offer.verb, "host": offer.host}
        if offer.verb != "review":
            about["incident" if "silence" in offer.verb else "change"] = offer.subject
        if why := button.spent or "it is no longer on offer" * (offer not in posted.offers):
            self._refuse(
                heard, f"a tap on {offer.label} did nothing: {why}", f"Nothing was done: {why}.", **about
            )
        elif self._store.now() >= button.expires_at:
            note = "That button had expired, so nothing was done. These are new."
            desk.spend(posted, button, "it has expired", shown, note, taken=False)
            self._refuse(heard, f"a tap on {offer.label} did nothing: it has expired", note, **about)
        else:
            seconds = self._silence_for if offer.verb == "silence" else None
            # The order is stored before the button is spent, so that no crash between them loses it.
            id = hash_of(button.token)
            answer = self._order(
                Order(offer.host, offer.verb, offer.subject, heard.who, id, seconds, offer.sight)
            )
            said = self._store.mask(answer.text if answer.ok else f"that did not work: {answer.text}")
            note = said[:1].upper() + said[1:]
            desk.spend(posted, button, "it has been used", shown, note, taken=answer.ok)
            self._note(heard, "tapped", f"{heard.who}, tapped {offer.label}: {said}", **about)
            self._acknowledge(heard, note)

    def _refuse(self, heard: Heard, text: str, reply: str, **about: str) -> None:
        is_flood = not self._refusals.take(self._store.now())
        if is_flood:
            self._unjournalled += 1
            self._heard.append(heard.id)
        else:
            more = f" ({self._unjournalled} more were refused before it)" * bool(self._unjournalled)
            self._note(heard, "tap_refused", f"{text}; it came from {heard.who}{more}", **about)
            self._unjournalled = 0
        if heard.token is not None and (heard.is_allowed or not is_flood):
            self._acknowledge(heard, reply)

    def _note(self, heard: Heard, kind: str = "", text: str = "", **about: str) -> None:
        with self._store.write() as batch:
            batch.put(self._fact, [*self._heard, heard.id])
            if kind:
                if change := self._store.change(about.get("change", "")):
                    about["incident"] = change.case
                batch.record(kind, text, by=heard.who, **about)
        self._heard.append(heard.id)

    def _acknowledge(self, heard: Heard, text: str) -> None:
        with suppress(OSError):  # Telegram takes none for a tap that has waited
            self._service.acknowledge(heard, text)
