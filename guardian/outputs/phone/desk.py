"""Keeps one service's messages as they should be. Their buttons are stored, and so outlive a restart."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from guardian.outputs.messages import Message
from guardian.outputs.phone.calls import Rejected
from guardian.outputs.phone.notices import Button, Notice, Offer, Posted
from guardian.outputs.phone.service import Service
from guardian.outputs.wording import line
from state.history import DAY
from state.store import StorageError, Store

FACTS = "phone:"  # starts the names of all that is stored
MOST_KEPT, KEPT_FOR = 300, 8 * DAY  # messages whose buttons are known; none lasts longer than 7 days
MOST_SPENT = 20  # buttons of one message
FIRST_RETRY, LONGEST_RETRY = 1, 60
TRUSTED_FOR = 30  # seconds for which a set-up that was found safe is not checked again before a message
CLOSE_WITHIN = 3
REFUSALS_OF_A_TEXT = (400, 403, 406, 413, 422)
IN_SHORT = "The service refused the whole text. See guardian status."

Report = Callable[
    [str, str], None
]  # is told a part ("sending", "listening", "buttons"), and its problem or ""


class Desk:
    """Safe to use from any thread. What changes it raises StorageError."""

    def __init__(self, service: Service, store: Store, buttons_last: float, report: Report) -> None:
        self.service, self.store, self._buttons_last, self.report = service, store, buttons_last, report
        self.hash, self.label, self.least = service.hash, service.label, service.least
        self.fact = f"{FACTS}{service.hash}:"
        kept = store.load(Posted, "SELECT body FROM facts WHERE name GLOB ?", f"{self.fact}posted:*")
        self._posted = {each.notice.key: each for each in sorted(kept, key=lambda each: each.changed_at)}
        # Each token begins with it, so that Guardians that share a topic leave each other's taps alone.
        self.mark: str = store.get(f"{self.fact}mark", str, os.urandom(4).hex())
        self.closed = threading.Event()
        self.objection, self.is_quiet = "", False
        self._trusted_until = 0.0
        self._lock, self._stirred = threading.RLock(), threading.Event()
        self._sender = threading.Thread(target=self._keep_sending, daemon=True)

    def start(self) -> None:
        self._sender.start()

    def close(self) -> None:
        """Lets a message that is on its way arrive and be noted, or the next start would repeat it."""
        self.closed.set()
        self.stir()
        if self._sender.is_alive():
            self._sender.join(CLOSE_WITHIN)

    def stir(self) -> None:
        """Has whatever is due sent now."""
        self._stirred.set()

    def notices(self) -> list[Notice]:
        with self._lock:
            return [each.notice for each in self._posted.values()]

    def has(self, key: str) -> bool:
        return key in self._posted

    def show(self, notice: Notice, is_news: bool = False) -> None:
        """It is sent until it arrives. Unless it is news, it takes an earlier one's place in silence."""
        with self._lock:
            posted = self._posted.get(notice.key)
            if posted is None:
                self._add(Posted(notice, list(notice.offers), self.store.now()))
            elif is_news or notice != posted.notice:
                with self._changing(posted):
                    posted.notice, posted.offers, posted.note = notice, list(notice.offers), ""
                    posted.news_version = posted.version if is_news else posted.news_version
        self.stir()

    def tell(self, message: Message, offers: list[Offer]) -> None:
        """Sends now, and raises OSError. A full disk costs only the buttons."""
        notice = Notice(os.urandom(8).hex(), message, tuple(offers))
        posted = Posted(notice, offers, self.store.now(), version=0, news_version=0)  # so it is never due
        with suppress(StorageError):
            if offers:
                self._add(posted)
                try:
                    self._send(posted)
                    return
                except OSError:
                    self._forget([posted.notice.key])
                    raise
        self._transmit(message, {})

    def find(self, token: str) -> tuple[Posted, Button] | None:
        with self._lock:
            found = ((each, button) for each in self._posted.values() for button in each.buttons)
            return next(((posted, button) for posted, button in found if button.token == token), None)

    def spend(self, posted: Posted, button: Button, why: str, shown: Notice, note: str, taken: bool) -> None:
        """`note` goes into the message, unless that has moved on from what was `shown` at the tap."""
        with self._changing(posted):
            for each in posted.buttons:
                if each is button or (taken and each.offer == button.offer):
                    each.spent = each.spent or why
            if posted.notice is shown:
                posted.offers = button.offer.leaves(posted.offers) if taken else posted.offers
                posted.note = line(self.store.mask(note), 200)
        self.stir()

    def check(self) -> str:
        """Asks the service whether buttons are safe. If not, a stranger may have seen all that were sent."""
        objection = self.service.objection()
        self.report("buttons", objection)
        with self._lock:
            for posted in list(self._posted.values()):
                live = [button for button in posted.buttons if not button.spent]
                if objection and live:
                    for button in live:
                        button.spent = "it was withdrawn, as the set-up was not safe"
                    self._save(posted)
                # An approval shows at once that its buttons have gone, and gets new ones when it can.
                if posted.asks and posted.place and bool(live) == bool(objection):
                    with self._changing(posted):
                        self.stir()
            self.objection, self._trusted_until = (
                objection,
                0 if objection else self.store.now() + TRUSTED_FOR,
            )
        return objection

    @contextmanager
    def _changing(self, posted: Posted) -> Iterator[None]:
        with self._lock:
            posted.version, posted.changed_at = posted.version + 1, self.store.now()
            yield
            self._save(posted)

    def _save(self, posted: Posted) -> None:
        if posted.notice.key in self._posted:
            with self.store.write() as batch:
                batch.put(f"{self.fact}mark", self.mark)
                batch.put(f"{self.fact}posted:{posted.notice.key}", posted)

    def _add(self, posted: Posted) -> None:
        def worth(each: Posted) -> tuple[bool, float]:
            return each.is_due or each.asks, each.changed_at

        with self._lock:
            kept, old = sorted(self._posted.values(), key=worth, reverse=True), self.store.now() - KEPT_FOR
            self._forget(
                [each.notice.key for n, each in enumerate(kept, 1) if n >= MOST_KEPT or each.changed_at < old]
            )
            self._posted[posted.notice.key] = posted
            self._save(posted)

    def _forget(self, keys: list[str]) -> None:
        if keys:
            with self._lock, self.store.write() as batch:
                for key in keys:
                    self._posted.pop(key, None)
                    batch.execute("DELETE FROM facts WHERE name = ?", f"{self.fact}posted:{key}")

    def _keep_sending(self) -> None:
        failures = 0
        while not self.closed.is_set():
            self._stirred.clear()
            with self._lock:
                due = next((each for each in self._posted.values() if self._may_go(each)), None)
            if due is None:
                self.report("sending", "")
                self._stirred.wait()
                continue
            try:
                self._send(due)
                failures = 0
            except Exception as error:  # whatever went wrong, it must be reported and tried again
                self.report("sending", str(error))
                with self._lock:  # to the end of the queue, where it holds up no other
                    if self._posted.pop(due.notice.key, None):
                        self._posted[due.notice.key] = due
                self._stirred.wait(retry_after(failures))
                failures += 1

    def _may_go(self, posted: Posted) -> bool:
        is_held = self.is_quiet and posted.notice.heeds_quiet and posted.sent_version < posted.news_version
        return posted.is_due and not is_held

    def _send(self, posted: Posted) -> None:
        if posted.offers and self.store.now() >= self._trusted_until:
            self.check()
        with self._lock:
            version, notice, old_place = posted.version, posted.notice, posted.place
            is_news = posted.sent_version < posted.news_version or not old_place
            buttons = {} if self.objection else self._buttons(posted)
            notes = [posted.note, f"No buttons: {self.objection}" if self.objection and posted.offers else ""]
        message = notice.message._replace(
            body="\n\n".join(filter(None, [notes[0], notice.message.body, notes[1]]))
        )
        if is_news:
            place = self._transmit(message, buttons, "", notice.chat)
        else:
            place = self._transmit(message._replace(loudness="info"), buttons, old_place, notice.chat)
        with self._lock, suppress(StorageError):
            posted.place, posted.sent_version = place, version
            self._save(posted)
        if is_news and old_place:
            with suppress(OSError):  # if it stays, its buttons work as before
                self.service.remove(old_place)

    def _buttons(self, posted: Posted) -> dict[str, str]:
        """Labels by token. A token is stored before it is sent."""
        now, chosen = self.store.now(), {}
        good_until = now + self._buttons_last * 0.9  # a new message gets nearly the whole time
        for offer in posted.offers:
            usable = (each for each in posted.buttons if each.offer == offer and not each.spent)
            button = next((each for each in usable if each.expires_at > good_until), None)
            if button is None:
                button = Button(f"{self.mark}.{os.urandom(16).hex()}", offer, now + self._buttons_last)
                posted.buttons.append(button)
            chosen[button.token] = offer.label
        if chosen:
            spare = [each for each in posted.buttons if each.token not in chosen]
            posted.buttons = spare[-MOST_SPENT:] + [each for each in posted.buttons if each.token in chosen]
            self._save(posted)
        return chosen

    def _transmit(self, message: Message, buttons: dict[str, str], place: str = "", chat: str = "") -> str:
        """A text that a size limit or a proxy's filter refuses must not hold up the news for ever."""
        try:
            return self.service.send(message, buttons, place, chat)
        except Rejected as rejected:
            if rejected.status not in REFUSALS_OF_A_TEXT:
                raise
        return self.service.send(message._replace(body=IN_SHORT, link=""), {}, place, chat)


def retry_after(failures: int) -> float:
    return float(min(FIRST_RETRY * 2 ** min(failures, 20), LONGEST_RETRY))
