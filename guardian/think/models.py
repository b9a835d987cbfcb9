"""The only way to a model. Each request is reserved on disk first, then settled and journaled."""

import itertools
import os
import threading
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import tenacity

from guardian.config import Model
from guardian.parts import Parts
from guardian.think import dialects, prices
from guardian.think.allowance import Allowance
from guardian.think.dialects import Mode, Question
from guardian.think.failures import Fault
from guardian.think.replies import Failure, Reply, understand
from guardian.think.tools import Ending, Stop, cut, halt
from state.ledger import NANO, Caps, Charge, OverBudget, Reservation
from state.store import Batch

# A token is at least a byte. This covers what a server adds: a chat template, its own words about tools.
TEMPLATE_TOKENS = 600
TRIES = 3
LONGEST_RETRY_WAIT = 20
# How long a model is left alone after it failed: at first, and at most.
RESTS = {Fault.UNREACHABLE: (2, 300), Fault.NO_CREDIT: (900, 3600)}
USUAL_REST = (30, 3600)


class Learned(msgspec.Struct):
    """What was found out about a server, and is remembered."""

    mode: Mode | None = None
    quirks: set[str] = set()
    longest_reply: int = 0  # from a server that ignores the reply cap


@dataclass
class Endpoint:
    model: Model
    learned: Learned
    price: prices.Price | None
    failures: int = 0
    resting_until: float = 0
    problem: str = ""

    @property
    def mode(self) -> Mode | None:
        return self.learned.mode if self.model.tool_mode == "auto" else self.model.tool_mode

    @property
    def looks_twice(self) -> bool:
        given = self.model.second_look
        return bool(self.price and self.price.free) if given is None else given


@dataclass
class Asker:
    """Who pays for a request, and what the journal says of it."""

    rule: str
    allowance: Allowance
    about: dict[str, Any]
    notes: Batch  # events that can wait for the next write
    has_fallback: bool = False


class Unusable(Exception):
    """This model cannot be asked just now; another may."""

    def __init__(self, text: str, lasting: bool = False) -> None:
        super().__init__(text)
        self.lasting = lasting


def _fact(model: Model) -> str:
    return f"model:{model.name}@{model.base_url}"


class Models:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        file = parts.config.file
        self._limits = file.limits
        self._lock = threading.Lock()
        self._all = [
            Endpoint(model, parts.store.get(_fact(model), Learned, Learned()), model.price)
            for model in file.model
        ]
        spenders = len(file.goal) + sum(bool(rule.actions or rule.diagnose) for rule in file.rule.values())
        self._share = file.limits.rule_share if spenders > 1 else 1

    def ladder(self, first: str = "") -> list[Endpoint]:
        """The models from the named one upwards."""
        names = [endpoint.model.name for endpoint in self._all]
        return self._all[names.index(first) if first else 0 :]

    def learn(self, endpoint: Endpoint, asker: Asker, mode: Mode | None = None, quirk: str = "") -> None:
        with self._lock:
            endpoint.learned.mode = mode or endpoint.learned.mode
            endpoint.learned.quirks = endpoint.learned.quirks | ({quirk} if quirk else set())
            asker.notes.put(_fact(endpoint.model), endpoint.learned)

    def ask(self, endpoint: Endpoint, question: Question, asker: Asker, purpose: str = "") -> Reply | Failure:
        """A Failure is one that the caller can mend. Raises Unusable or Stop."""
        self._require_usable(endpoint)
        while True:
            result = self._with_retries(endpoint, question, asker, purpose)
            quirk = result.kind if isinstance(result, Failure) and result.kind in dialects.QUIRKS else ""
            if isinstance(result, Reply) and result.cut_off and not result.text:
                quirk = dialects.THINKS_TOO_LONG
            if not quirk or quirk in endpoint.learned.quirks:
                break
            self.learn(endpoint, asker, quirk=quirk)
        if isinstance(result, Failure) and result.kind not in (
            Fault.OVERFLOW,
            Fault.BAD_CALL,
            Fault.NO_TOOLS,
        ):
            self._rest(endpoint, result, asker)
            if result.kind == Fault.TIMEOUT and not asker.has_fallback:
                raise asker.allowance.out_of_time()
            raise Unusable(endpoint.problem)
        if endpoint.failures:
            endpoint.failures, endpoint.problem = 0, ""
            asker.notes.record("model_up", f"{endpoint.model.name} answers again", model=endpoint.model.name)
        return result

    def _require_usable(self, endpoint: Endpoint) -> None:
        model = endpoint.model
        if self.parts.store.now() < endpoint.resting_until:
            raise Unusable(endpoint.problem)
        if model.api_key_env and not os.environ.get(model.api_key_env):
            raise Unusable(f"{model.name}: the environment variable {model.api_key_env} is not set", True)
        try:
            endpoint.price = endpoint.price or prices.look_up(self.parts.children, model.name, model.base_url)
        except (ChildProcessError, TimeoutError) as error:
            raise Unusable(f"{model.name}: cannot look up its price: {error}") from None
        if endpoint.price is None:
            line = "price = { input = 0, output = 0 }" if self.parts.config.path else "GUARDIAN_PRICE=0,0"
            advice = f"add `{line}` if it is free, or else its USD per million tokens"
            raise Unusable(f"the price of {model.name} is not known; {advice}", True)

    def _rest(self, endpoint: Endpoint, failure: Failure, asker: Asker) -> None:
        now = self.parts.store.now()
        with self._lock:
            if now < endpoint.resting_until:  # a parallel run met the same outage
                return
            first, most = RESTS.get(failure.kind, USUAL_REST)
            rest = max(first * 2 ** min(endpoint.failures, 20), failure.retry_after or 0)
            endpoint.resting_until = now + min(rest, most)
            endpoint.failures += 1
            endpoint.problem = f"{endpoint.model.name} is not answering: {failure.text}"
            if endpoint.failures == 1:
                asker.notes.record(
                    "model_down", endpoint.problem, model=endpoint.model.name, fault=failure.kind
                )

    def _with_retries(
        self, endpoint: Endpoint, question: Question, asker: Asker, purpose: str
    ) -> Reply | Failure:
        def is_passing(result: Reply | Failure) -> bool:
            if not isinstance(result, Failure) or result.kind not in (Fault.BUSY, Fault.GARBLED):
                return False
            return (result.retry_after or 0) < min(LONGEST_RETRY_WAIT, asker.allowance.seconds_left())

        request = partial(self._request, endpoint, question, asker, purpose)
        if not is_passing(first := request()):  # the usual case, which is spared tenacity's set-up
            return first
        backoff = tenacity.wait_exponential(multiplier=0.5) + tenacity.wait_random(0, 0.25)

        def last(state: tenacity.RetryCallState) -> Any:
            return state.outcome and state.outcome.result()

        def pause(seconds: float) -> None:
            self.flush(asker)
            asker.allowance.cancelled.wait(min(seconds, asker.allowance.seconds_left()))

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_result(is_passing),
            stop=tenacity.stop_after_attempt(TRIES),
            wait=lambda state: max(backoff(state), last(state).retry_after or 0),
            sleep=pause,
            retry_error_callback=last,
        )
        results = itertools.chain([first], iter(request, None))
        return retrying(lambda: next(results))

    def _request(self, endpoint: Endpoint, question: Question, asker: Asker, purpose: str) -> Reply | Failure:
        model, allowance, limits = endpoint.model, asker.allowance, self._limits
        assert endpoint.price
        # With another model to turn to, a hung one may not take all the time.
        timeout = allowance.seconds_left() * (0.5 if asker.has_fallback else 1)
        body = msgspec.json.encode(
            dialects.body(model, endpoint.learned.quirks, question, limits.reply_tokens)
        )
        prompt_tokens = len(body) + TEMPLATE_TOKENS
        charge = Charge(
            root=allowance.root.id,
            run=allowance.id,
            rule=asker.rule,
            model=model.name,
            nano=endpoint.price.worst(
                prompt_tokens, max(limits.reply_tokens, endpoint.learned.longest_reply)
            ),
            until=self.parts.store.now() + timeout,
        )
        try:
            held = self.parts.ledger.reserve(charge, self._caps(allowance), asker.notes)
        except OverBudget as over:
            if over.cap == "run":
                raise halt("budget", str(over)) from None
            raise Stop(Ending("waiting", str(over), "budget", retry_at=over.ends_at)) from None
        asker.notes = Batch(self.parts.store)
        key = model.api_key or os.environ.get(model.api_key_env, "").strip()
        sent = {"base_url": model.base_url, "api_key": key, "body": body.decode(), "timeout": timeout}
        try:
            result = understand(self.parts.children.call("guardian.child.chat:send", sent, timeout))
        except TimeoutError:
            result = Failure(Fault.TIMEOUT, f"no whole answer within {timeout:.3g}s", refused=False)
        except ChildProcessError as error:
            allowance.seconds_left()
            result = Failure(Fault.BUSY, str(error), refused=False)
        # Stored with the next write. Until then the reservation stands, which errs on the safe side.
        nano = self._settle(asker.notes, endpoint, held, result)
        _journal(asker.notes, result, **asker.about, model=model.name, purpose=purpose, cost_usd=nano / NANO)
        if result.usage and result.usage.output > max(limits.reply_tokens, endpoint.learned.longest_reply):
            endpoint.learned.longest_reply = result.usage.output
            self.learn(endpoint, asker)
        return result

    def _caps(self, allowance: Allowance) -> Caps:
        return Caps(
            day_nano=int(self._limits.daily_usd * NANO),
            day_calls=self._limits.daily_calls,
            share=self._share,
            root_nano=allowance.root.nano,
            run_nano=allowance.nano,
        )

    def flush(self, asker: Asker) -> None:
        """Stores the notes: at the end of a run, and before anything that may take long."""
        if asker.notes.statements:
            with self.parts.store.write(asker.notes) as batch:
                self.parts.ledger.warn(batch, self._caps(asker.allowance))
            asker.notes = Batch(self.parts.store)

    def _settle(self, batch: Batch, endpoint: Endpoint, held: Reservation, result: Reply | Failure) -> int:
        assert endpoint.price
        ledger = self.parts.ledger
        if result.usage:
            nano = endpoint.price.cost(result.usage)
            ledger.settle(batch, held, nano, result.usage.prompt, result.usage.output)
            return nano
        if not isinstance(result, Failure) or not result.refused:
            return held.charge.nano
        if result.kind == Fault.UNREACHABLE:
            ledger.cancel(batch, held)
        else:
            ledger.settle(batch, held, 0, 0, 0)
        return 0


def _journal(batch: Batch, result: Reply | Failure, **fields: Any) -> None:
    if isinstance(result, Failure):
        if result.kind != Fault.UNREACHABLE:  # `model_down` says that, once
            batch.record("model_error", f"{fields['model']}: {result.text}", fault=result.kind, **fields)
        return
    reply = dialects.as_call(result)
    usage = reply.usage and {
        "prompt_tokens": reply.usage.prompt,
        "completion_tokens": reply.usage.output,
        "cached_tokens": reply.usage.cached,
    }
    calls = [{"name": cut(call.name, 100), "arguments": _brief(call.arguments)} for call in reply.calls[:20]]
    text = reply.text or ("spent its whole reply on thinking" if reply.cut_off else "")
    said = {"reasoning": cut(reply.reasoning, 2000), "tool_calls": calls, "cut_off": reply.cut_off or None}
    batch.record("thought", cut(text, 4000) or "(no words)", **fields, **said, usage=usage or {})


def _brief(arguments: dict[str, Any] | None) -> Any:
    spelled = msgspec.json.encode(arguments).decode()
    return arguments if len(spelled) <= 4000 else cut(spelled, 4000)
