"""Questions from the page. A thread of its own waits for the model, so that no request has to."""

import threading
from contextlib import suppress
from datetime import timedelta

from flask import Flask, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from guardian.config.tables import Goal
from guardian.outputs import views
from guardian.think.questions import MOST_QUESTION_CHARS
from guardian.web.orders import BY
from guardian.web.sources import Sources
from state import queries
from state.records import QUESTIONS
from state.store import StorageError, Store

CONVERSATION = "page"
MOST_SHOWN = 10


class Asking:
    def __init__(self, app: Flask, sources: Sources, store: Store) -> None:
        self._questions, self._has_model, self._store = (
            sources.questions,
            bool(sources.config.file.model),
            store,
        )
        self._lock = threading.Lock()
        self._under_way = ""  # the question
        app.get("/ask")(self.ask)
        app.post("/ask")(self.put_question)

    def ask(self, typed: str = "", problem: str = "") -> str:
        under_way = self._under_way  # first, so that no answer falls between this and the stored ones
        cases = queries.cases_of(self._store, [QUESTIONS], CONVERSATION, MOST_SHOWN)
        # The one under way is stored from its start, with no answer yet.
        stories = [views.story(self._store, case.id) for case in cases if case.note or not under_way]
        for story in stories:
            story["sources"] = views.sources(story)
            story["is_answered"] = any(event["kind"] == "answered" for event in story["events"])
        form = {"typed": typed, "problem": problem, "most": MOST_QUESTION_CHARS, "has_model": self._has_model}
        return render_template("ask.html", stories=stories, under_way=self._store.mask(under_way), **form)

    def put_question(self) -> ResponseReturnValue:
        question = request.form.get("question", "").replace("\r\n", "\n").strip()
        if not self._has_model:
            return self.ask(question), 400
        if not 0 < len(question) <= MOST_QUESTION_CHARS:
            return self.ask(question, f"A question has 1 to {MOST_QUESTION_CHARS:,} characters."), 400
        with self._lock:
            if not self._under_way:
                self._under_way = question
                threading.Thread(target=self._answer, args=(question,), name="question", daemon=True).start()
            elif self._under_way != question:  # the same one is a second tap
                return self.ask(question, "Another question is being answered. Ask again after that."), 409
        return redirect(url_for("ask"), 303)

    def _answer(self, question: str) -> None:
        try:
            with suppress(StorageError):  # Guardian has stopped, or says so on Now
                self._questions.ask(Goal(text=question, every=timedelta.max), CONVERSATION, BY)
        finally:
            self._under_way = ""
