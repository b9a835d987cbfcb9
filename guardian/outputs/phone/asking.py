"""What an allowed person writes is a question, as to `guardian ask`. It can propose no change."""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

import structlog

from guardian.config.tables import Config, Goal
from guardian.outputs import views
from guardian.outputs.messages import LONGEST, Message
from guardian.outputs.phone.desk import Desk
from guardian.outputs.phone.notices import Notice
from guardian.outputs.phone.service import Heard
from guardian.outputs.text import money
from guardian.think.llm.ending import Ending
from guardian.think.questions import MOST_QUESTION_CHARS
from plumbing.terminal_text import plain
from state.records import Case
from state.store import StorageError

MOST_WAITING = 5
WELCOME = "Guardian tells you here what breaks. Write a question, such as: why is the disk full?"

Ask = Callable[[Goal, str, str], tuple[Case, Ending]]  # with the conversation's name, and who asks


class Asking:
    """A question is stored in the message that says "Thinking", so a restart loses none."""

    def __init__(self, config: Config, desk: Desk, ask: Ask) -> None:
        self._config, self._desk, self._ask = config, desk, ask
        self._turn = threading.Lock()

    def start(self) -> None:
        if self._waiting():
            threading.Thread(target=self._answer_all, daemon=True).start()

    def _waiting(self) -> list[Notice]:
        return [notice for notice in self._desk.notices() if notice.question]

    def take(self, heard: Heard) -> None:
        key, question = f"question {heard.id}", self._desk.store.mask(heard.text.strip())
        if reply := self._instant_reply(question):
            self._desk.show(Notice(key, Message("", reply, "info"), chat=heard.chat))
        elif not self._desk.has(key):
            thinking = Message("", "Thinking…", "info", "info")
            self._desk.show(Notice(key, thinking, chat=heard.chat, question=question, asker=heard.who))
            self.start()

    def _instant_reply(self, question: str) -> str:
        if question.partition(" ")[0].partition("@")[0].lower() in ("", "/start", "/help"):
            return WELCOME
        if not self._config.file.model:
            return "There is no model to ask. Add a [[model]] table to Guardian's config."
        if len(question) > MOST_QUESTION_CHARS:
            return f"A question has at most {MOST_QUESTION_CHARS:,} characters."
        if len(self._waiting()) >= MOST_WAITING:
            return f"{MOST_WAITING} questions are waiting already. Ask again when they are answered."
        return ""

    def _answer_all(self) -> None:
        with self._turn, suppress(StorageError):
            while (waiting := self._waiting()) and not self._desk.closed.is_set():
                answer = Message("", self._answer(notice := waiting[0]), "info")
                if not self._desk.closed.is_set():  # or else the stop has cut it short
                    self._desk.show(Notice(notice.key, answer, chat=notice.chat), is_news=True)

    def _answer(self, notice: Notice) -> str:
        store, scope = self._desk.store, Goal(text=notice.question, every=timedelta.max)
        try:
            case, ending = self._ask(scope, f"telegram{notice.chat}", notice.asker)
            cost = money(views.story(store, case.id)["cost_usd"])
        except Exception as error:  # whatever went wrong, the person is waiting to hear of it
            structlog.get_logger().exception("a question failed")
            return str(store.mask(f"No answer: {error}"))[:400]
        text = plain(store.mask(ending.text if ending.how == "answered" else f"No answer: {ending.text}"))
        fitting = text.encode("utf-16-le")[: 2 * LONGEST].decode("utf-16-le", "ignore")  # as Telegram counts
        return f"{fitting}{'…' * (fitting != text)}\n\nCost: {cost} (guardian explain {case.id})"
