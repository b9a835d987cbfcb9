"""One configured model: what has been learned about its server, and whether it can be asked just now."""

import hashlib
import os
import threading
from typing import Any

import msgspec

from guardian.config.tables import Config, Model
from guardian.io.child.model_faults import ModelFault
from guardian.think.llm.dialects import Mode
from guardian.think.llm.replies import Failure
from guardian.think.llm.spelling import Spelling
from plumbing.tools import Offload
from state.prices import Price
from state.store import Batch, Store

# How long a model is left alone after it failed: at first, and at most.
RESTS = {ModelFault.UNREACHABLE: (2, 300), ModelFault.NO_CREDIT: (900, 3600)}
USUAL_REST = (30, 3600)
OUTAGES = (ModelFault.UNREACHABLE, ModelFault.BUSY, ModelFault.TIMEOUT, ModelFault.GARBLED)


class Learned(msgspec.Struct, frozen=True):
    """What has worked with a server, and is remembered for as long as the model's config stays the same."""

    config: str = ""  # a digest
    mode: Mode | None = None
    spelling: Spelling | None = None
    longest_reply: int = 0  # from a server that ignores the reply cap


class Unusable(Exception):
    """This model cannot be asked just now; another may."""

    def __init__(self, text: str, *, is_down: bool = False, lasting: bool = False) -> None:
        super().__init__(text)
        self.is_down = is_down  # as opposed to refusing, or being set up wrongly
        self.lasting = lasting  # so waiting would not help


class Endpoint:
    def __init__(self, model: Model, config: Config, store: Store, children: Offload) -> None:
        self.model, self.price = model, model.price
        self.resting_until = 0.0
        self.failure: Failure | None = None  # the one that it rests for
        self._failures = 0
        self._store, self._children, self._has_config_file = store, children, bool(config.path)
        self._lock = threading.Lock()
        self._fact = f"model:{model.name}@{model.base_url}"
        settings = msgspec.structs.replace(model, api_key=""), config.file.limits.reply_tokens
        digest = hashlib.sha256(msgspec.json.encode(settings, order="sorted")).hexdigest()[:16]
        self.learned: Learned = store.get(self._fact, Learned, Learned())
        if self.learned.config != digest:  # the budget relies on `longest_reply`, so that is kept
            self.learned = Learned(digest, longest_reply=self.learned.longest_reply)

    @property
    def key(self) -> str:
        return self.model.api_key or os.environ.get(self.model.api_key_env, "").strip()

    @property
    def mode(self) -> Mode | None:
        return self.learned.mode if self.model.tool_mode == "auto" else self.model.tool_mode

    @property
    def is_free(self) -> bool:
        return bool(self.price and self.price.free)

    def learn(self, notes: Batch, **found: Any) -> None:
        with self._lock:
            if (learned := msgspec.structs.replace(self.learned, **found)) != self.learned:
                self.learned = learned
                notes.put(self._fact, learned)

    def require_usable(self) -> None:
        model = self.model
        if self.failure and self._store.now() < self.resting_until:
            raise self._unusable(self.failure)
        if model.api_key_env and not self.key:
            text = f"{model.name} has no API key: the environment variable {model.api_key_env} is not set"
            raise Unusable(text, lasting=True)
        try:
            self.price = self.price or look_up(self._children, model.name, model.base_url)
        except (ChildProcessError, TimeoutError) as error:
            raise Unusable(f"{model.name}: cannot look up its price: {error}") from None
        if self.price is None:
            line = "price = { input = 0, output = 0 }" if self._has_config_file else "GUARDIAN_PRICE=0,0"
            advice = f"add `{line}` if it is free, or else its USD per million tokens"
            raise Unusable(f"the price of {model.name} is not known; {advice}", lasting=True)

    def rest(self, failure: Failure, notes: Batch) -> Unusable:
        now, unusable = self._store.now(), self._unusable(failure)
        with self._lock:
            if now >= self.resting_until:  # or else a parallel run met the same outage
                first, most = RESTS.get(failure.kind, USUAL_REST)
                rest = max(first * 2 ** min(self._failures, 20), failure.retry_after or 0)
                self.resting_until, self.failure = now + min(rest, most), failure
                self._failures += 1
                if self._failures == 1:
                    notes.record("model_down", str(unusable), model=self.model.name, fault=failure.kind)
        return unusable

    def note_answer(self, notes: Batch) -> None:
        with self._lock:
            if self._failures:
                self._failures, self.failure = 0, None
                notes.record("model_up", f"{self.model.name} answers again", model=self.model.name)

    def _unusable(self, failure: Failure) -> Unusable:
        is_down = failure.kind in OUTAGES
        verdict = "is not answering" if is_down else "refuses"
        return Unusable(f"{self.model.name} {verdict}: {failure.text}", is_down=is_down)


def look_up(children: Offload, name: str, base_url: str) -> Price | None:
    """None if the table does not know this model at this host. Raises as `Offload.call` does."""
    rates = children.call("guardian.io.child.price_table:rates", {"name": name, "base_url": base_url}, 60)
    return None if rates is None else msgspec.convert(rates, Price)
