"""The only agent loop: one bounded conversation, climbing the ladder of models as far as it must."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import msgspec

from actuators.base import Outcome, Refused, Status
from guardian.book import about
from guardian.settings import nearest
from guardian.think import dialects
from guardian.think.allowance import Allowance
from guardian.think.dialects import Message, Mode, Question
from guardian.think.failures import Fault
from guardian.think.models import Asker, Endpoint, Models, Unusable
from guardian.think.repeats import Repeats
from guardian.think.replies import Call, Failure, Reply
from guardian.think.tools import Ending, Schema, Stop, Tool, check_arguments, cut, halt, schema
from guardian.think.transcript import Transcript, room
from state.records import Case
from state.store import Batch, StorageError

MOST_INVALID = 3
MOST_CALLS = 12  # in one reply
MOST_IN_PARALLEL = 4


def _finish(_run: "Run", arguments: dict[str, Any]) -> Outcome:
    raise Stop(Ending("answered", arguments["answer"]))


# Where every reply must be a tool call, this stands for a reply without one.
FINISH = Tool("finish", "End with your answer or report.", schema({"answer": "string"}), _finish)


@dataclass
class Task:
    case: Case
    system: str
    prompt: str
    tools: list[Tool]
    ladder: list[Endpoint]
    allowance: Allowance
    wants_answer: bool = True  # in words; otherwise words alone mean that the model gave up
    role: str = ""
    rung: int = 0  # the first model to ask; cheaper ones only stand in for one that is down
    past: list[Message] = field(default_factory=list)


class Run:
    def __init__(self, models: Models, task: Task) -> None:
        self.models, self.task, self.parts = models, task, models.parts
        parent = task.allowance.parent
        fields = about(task.case) | {
            "run": task.allowance.id,
            "parent": parent and parent.id,
            "role": task.role,
        }
        self.asker = Asker(task.case.rule, task.allowance, fields, Batch(self.parts.store))
        self.endpoint = task.ladder[0]
        self.words = ""  # the model's latest
        self.done: list[str] = []
        self._invalid = 0
        self._was_answered = False

    def go(self) -> Ending:
        try:
            ending = self._climb()
            self.flush()
        except StorageError as error:
            ending = Ending("waiting", str(error), retry_at=self.parts.store.now() + 5)
        text = self.parts.redactor.text(ending.text)  # a server's error may echo the key
        return msgspec.structs.replace(ending, text=text, done=self.done, was_answered=self._was_answered)

    def note(self, kind: str, text: str, **fields: Any) -> None:
        self.asker.notes.record(kind, text, **(self.asker.about | fields))

    def flush(self) -> None:
        self.models.flush(self.asker)

    def judge(self, system: str, prompt: str, shape: Schema, purpose: str) -> dict[str, Any]:
        """One question in a fresh, short prompt. An answer that does not fit is an empty one."""
        question = Question(
            system, [{"role": "user", "content": self.parts.redactor.text(prompt)}], shape=shape
        )
        reply = self.models.ask(self.endpoint, question, self.asker, purpose)
        return dialects.json_object(reply) if isinstance(reply, Reply) else {}

    def _climb(self) -> Ending:
        ladder = self.task.ladder
        gave_up: Ending | None = None
        too_dear: Ending | None = None
        unusable: list[Unusable] = []
        first = min(self.task.rung, len(ladder) - 1)
        order = ladder[first:] + ladder[:first]
        for self.endpoint in order:
            if gave_up and self.endpoint is ladder[0]:
                break
            self.asker.has_fallback = self.endpoint is not order[-1]
            try:
                self._converse()
            except Unusable as error:
                unusable.append(error)
            except Stop as stop:
                if stop.ending.how == "waiting":  # for the day's budget, which a free model may not need
                    too_dear = stop.ending
                elif self._is_giving_up(stop.ending):
                    gave_up = stop.ending
                else:
                    return stop.ending
        if ending := gave_up or too_dear:
            return ending
        text = "; ".join(map(str, unusable))
        if all(error.lasting for error in unusable):
            return Ending("halted", text, "budget")
        now = self.parts.store.now()
        retry_at = min((each.resting_until for each in ladder if each.resting_until > now), default=now + 30)
        return Ending("waiting", text, "attempts", retry_at=retry_at)

    def _is_giving_up(self, ending: Ending) -> bool:
        if ending.how == "answered":
            return not self.task.wants_answer
        return (ending.how == "escalated" and not ending.exhausted) or self._invalid >= MOST_INVALID

    def _transcript(self, mode: Mode) -> Transcript:
        task, limits = self.task, self.parts.config.file.limits
        tools = [*task.tools, FINISH] if mode == "json" and task.wants_answer and task.tools else task.tools
        self._tools = {tool.name: tool for tool in tools}
        earlier = "".join(f"\n- {cut(line, 200)}" for line in self.done[-8:])
        prompt = self.parts.redactor.text(task.prompt + (f"\n\nAlready done:{earlier}" if earlier else ""))
        chars = room(self.endpoint.model.context, limits.reply_tokens)
        return Transcript(dialects.offer(mode, task.system, tools), task.past, prompt, chars)

    def _converse(self) -> None:
        """Ends only by raising Stop or Unusable."""
        self._invalid, self._repeats = 0, Repeats()
        self._mode: Mode = self.endpoint.mode or "native"
        self._talk = self._transcript(self._mode)
        while True:
            self.task.allowance.take_step()
            reply = self._next_reply()
            self._was_answered = True
            if isinstance(reply, Failure):
                self._try_again("(an invalid tool call)", f"That tool call was not valid: {reply.text}")
            elif reply.cut_off:
                self._check_loop(self._repeats.said(reply.text))
                self._try_again(reply.text, "Your reply was cut off, so nothing in it was run. Be brief.")
            elif not reply.calls:
                raise Stop(Ending("answered", self.parts.redactor.text(reply.text)))
            else:
                self.words = reply.text or reply.reasoning[-400:]
                self._check_loop(self._repeats.said(reply.text))
                self._talk.add(dialects.answers(reply, self._use_all(reply.calls)))

    def _ask(self) -> Reply | Failure:
        reply = self.models.ask(self.endpoint, self._talk.question(), self.asker)
        if isinstance(reply, Failure) and reply.kind == Fault.OVERFLOW:
            if self._talk.shrink():
                return self._ask()
            name = self.endpoint.model.name
            raise Unusable(
                f"the prompt does not fit the context of {name}, even when halved: {reply.text}", True
            )
        return dialects.as_call(reply) if isinstance(reply, Reply) and self._mode == "json" else reply

    def _next_reply(self) -> Reply | Failure:
        reply = self._ask()
        refuses_tools = isinstance(reply, Failure) and reply.kind == Fault.NO_TOOLS
        if refuses_tools and (self.endpoint.model.tool_mode == "native" or self._mode == "json"):
            raise Unusable(f'{self.endpoint.model.name} refuses tools; set tool_mode = "json"', True)
        if refuses_tools:
            return self._find_out_mode(None)
        if self._mode == "json" or not self.task.tools or isinstance(reply, Failure) or reply.cut_off:
            return reply
        if self.endpoint.mode:
            has_slipped = reply.calls_in_text and not reply.calls and self.endpoint.model.tool_mode == "auto"
            return self._ask_in_json() if has_slipped else reply
        if reply.calls:
            self.models.learn(self.endpoint, self.asker, "native")
            return reply
        return self._find_out_mode(None if reply.calls_in_text else reply)

    def _ask_in_json(self) -> Reply | Failure:
        """For the rest of this run."""
        self._mode, self._talk = "json", self._transcript("json")
        return self._ask()

    def _find_out_mode(self, native: Reply | None) -> Reply | Failure:
        """Finds out, once, whether a reply had no call only because the server dropped the tools."""
        if native is None:
            self.models.learn(self.endpoint, self.asker, "json")
        reply = self._ask_in_json()
        if native is None or isinstance(reply, Failure) or reply.cut_off:
            return reply
        # Native tools take more tokens than their listing does, unless they never reached the model.
        saw_tools = native.usage and reply.usage and native.usage.prompt > reply.usage.prompt
        self.models.learn(self.endpoint, self.asker, "json" if reply.calls and not saw_tools else "native")
        return reply if self.endpoint.mode == "json" else native

    def _try_again(self, said: str, why: str) -> None:
        self.note("refused", why, reason=why)
        self._count_invalid(why)
        self._talk.add(
            [{"role": "assistant", "content": cut(said, 300) or "..."}, {"role": "user", "content": why}]
        )

    def _count_invalid(self, why: str) -> None:
        self._invalid += 1
        if self._invalid >= MOST_INVALID:
            name = self.endpoint.model.name
            raise halt(
                "loop", f"{name} gave {MOST_INVALID} invalid replies in a row; the last: {cut(why, 300)}"
            )

    def _check_loop(self, loop: str) -> None:
        if loop:
            raise halt("loop", loop.rstrip("."))

    def _use_all(self, calls: list[Call]) -> list[str]:
        allowed = calls[:MOST_CALLS]
        if len(allowed) > 1 and all(
            call.name in self._tools and self._tools[call.name].parallel for call in allowed
        ):
            self.flush()
            with ThreadPoolExecutor(MOST_IN_PARALLEL) as pool:
                outcomes: Any = list(pool.map(self._use, allowed))
        else:
            outcomes = map(self._use, allowed)
        results, refusals, loop = [], [], ""
        for call, (outcome, refused) in zip(allowed, outcomes, strict=True):
            results.append(self._observe(call, outcome, refused))
            refusals += [outcome.text] * refused
            failed = outcome.status not in (Status.SUCCESS, Status.EMPTY)
            if loop := self._repeats.saw(call.name, call.arguments, results[-1], failed):
                break
        if len(refusals) == len(results):
            self._count_invalid(refusals[-1])
        else:
            self._invalid = 0
        self._check_loop(loop)
        return results + [f"[lasting] not run: at most {MOST_CALLS} calls in a reply"] * len(
            calls[MOST_CALLS:]
        )

    def _use(self, call: Call) -> tuple[Outcome, bool]:
        self.task.allowance.seconds_left()
        try:
            if (tool := self._tools.get(call.name)) is None:
                raise Refused(f"unknown tool {call.name[:60]!r}{nearest(call.name[:60], self._tools)}")
            if call.arguments is None:
                raise Refused(f"the arguments are not valid: {call.problem}")
            if not tool.is_quick:
                self.flush()
            return tool.use(self, check_arguments(tool.parameters, call.arguments)), False
        except Refused as refusal:
            return Outcome(Status.LASTING, f"error: {refusal}"), True

    def _observe(self, call: Call, outcome: Outcome, refused: bool) -> str:
        mask = self.parts.redactor.text
        text = cut(mask(outcome.text), self._talk.result_chars)
        spelled = cut(mask(f"{call.name}({json.dumps(call.arguments or {}, ensure_ascii=False)[1:-1]})"), 300)
        self.done.append(f"{spelled}: [{outcome.status}] {cut(text, 200)}")
        if refused:
            action = call.name if call.name in self.parts.actuators else None
            reason = cut(text.removeprefix("error: "), 600)
            self.note("refused", f"{spelled}: {reason}", reason=reason, tool=call.name[:100], action=action)
        else:
            self.note("observed", f"{spelled}: {cut(text, 600)}", status=outcome.status, tool=call.name)
        return f"[{outcome.status}] {text}"
