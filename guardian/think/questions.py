"""An operator's questions. They run in the asking process; any change still goes through the daemon."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from guardian.config.tables import Goal
from guardian.core.book import about
from guardian.think import prompts
from guardian.think.briefs import Brief
from guardian.think.llm.dialects import Message
from guardian.think.llm.ending import Ending
from guardian.think.llm.masks import Masks
from guardian.think.llm.transcript import cut
from guardian.think.team import Staff
from guardian.think.tools.registry import FOR_QUESTIONS, Registry
from state.history import DAY
from state.records import QUESTIONS, Case, CaseState, new_id
from state.store import Store

WINDOW_CHARS = 2400  # of recent turns, kept word for word
WINDOW_TURNS = 8
TURN_CHARS = 600
SUMMARY_CHARS = 1000
MOST_QUESTION_CHARS = 4000


class Conversation(msgspec.Struct):
    """Only questions and answers are kept, so no tool call can be parted from its result."""

    summary: str = ""
    turns: list[tuple[str, str]] = []
    count: int = 0

    def is_too_long(self) -> bool:
        return len(self.turns) > WINDOW_TURNS or sum(len(q) + len(a) for q, a in self.turns) > WINDOW_CHARS

    def messages(self, hide: Callable[[str], str]) -> list[Message]:
        said = (zip(("user", "assistant"), turn, strict=True) for turn in self.turns)
        return [{"role": role, "content": hide(text) or "..."} for turn in said for role, text in turn]


@dataclass
class Questions:
    _staff: Staff
    _registry: Registry
    _store: Store
    _masks: Masks

    def conversations(self) -> dict[str, Conversation]:
        rows = self._store.query("SELECT substr(name, 14), body FROM facts WHERE name GLOB 'conversation:*'")
        return {name: msgspec.json.decode(body, type=Conversation) for name, body in rows}

    def ask(self, scope: Goal, name: str = "", by: str = "") -> tuple[Case, Ending]:
        """`scope.text` is the question. With a name, it is the next turn of that conversation."""
        store, question, fact = self._store, self._masks.redact(scope.text), f"conversation:{name}"
        talk: Conversation = store.get(fact, Conversation, Conversation()) if name else Conversation()
        case = closed_case(store, QUESTIONS, question[:300])
        case.key, case.run = name, new_id()
        with store.write() as batch:
            batch.save(case)
            batch.record("asked", question, **about(case), by=by)
        brief = Brief(case, scope, [])
        ending = self._answer(brief, question, talk)
        if name and ending.how == "answered":
            talk.turns.append((cut(question, TURN_CHARS), cut(ending.text, TURN_CHARS)))
            talk.count += 1
            if talk.is_too_long():
                self._fold(brief, talk)
        case.note, case.closed = ending.text, store.clock.wall()
        with store.write() as batch:
            batch.save(case)
            if name:
                batch.put(fact, talk)
            if ending.how == "answered":
                batch.record("answered", ending.text, **about(case))
            else:
                batch.record("halted", ending.text, **about(case), **ending.story())
        return case, ending

    def _answer(self, brief: Brief, question: str, talk: Conversation) -> Ending:
        hide = self._masks.hide  # in the owner's words too, so that they match the logs
        case, observations = brief.case, self._registry.observations
        prompt = f"It is {observations.local(case.opened)}."
        prompt += prompts.section(
            "Earlier in this conversation", [hide(talk.summary)] if talk.summary else []
        )
        prompt += observations.section("Readings", observations.readings())
        prompt += prompts.section("Open incidents", self._causes())
        prompt += prompts.section("Latest events", observations.journal(case.opened - 7 * DAY, "", 8))
        prompt += f"\n\nQuestion: {hide(question)}"
        proposals = self._registry.proposals(brief, f"Goal: {hide(question)}")
        tools = [*proposals.tools(), *self._registry.readers(FOR_QUESTIONS, self._registry.all_actions)]
        ending = self._staff.work(brief, prompts.QUESTION, prompt, tools, proposals, past=talk.messages(hide))
        case.changes = [change.id for change in proposals.sent]
        return ending

    def _causes(self) -> list[str]:
        explained = [
            case for case in self._store.live_cases() if case.cause and not (case.joined_to or case.closed)
        ]
        return [
            f"- [{case.id}] {case.subject}: {self._masks.hide(cut(case.cause, 300))}"
            for case in explained[:5]
        ]

    def _fold(self, brief: Brief, talk: Conversation) -> None:
        """Moves the older half of the turns into the summary. Without a model, their text is cut to fit."""
        half = (len(talk.turns) + 1) // 2
        older, talk.turns = talk.turns[:half], talk.turns[half:]
        text = "\n".join(
            [talk.summary, *(f"Q: {question}\nA: {answer}" for question, answer in older)]
        ).strip()
        alone = Brief(brief.case, msgspec.structs.replace(brief.scope, team=False), [])
        ending = self._staff.work(alone, prompts.SUMMARY, self._masks.hide(text), [])
        talk.summary = cut(ending.text if ending.how == "answered" and ending.text else text, SUMMARY_CHARS)


def closed_case(store: Store, rule: str, title: str) -> Case:
    """Closed from the start, so that an asker that is killed leaves nothing open behind."""
    case = Case(kind="question", rule=rule, title=title, state=CaseState.CLOSED, opened_at=store.now())
    case.opened = case.closed = store.clock.wall()
    return case
