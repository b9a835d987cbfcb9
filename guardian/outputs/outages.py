"""Which recipients cannot be reached. Health is not `ok` meanwhile."""

from collections.abc import Collection

from msgspec import Struct

from guardian.core.book import Book
from guardian.outputs import OUTAGES


class Outage(Struct, frozen=True):
    problem: str
    began: int  # the newest event at the first failure


class Outages:
    """A key is a recipient's hash. A phone has more, with a word after it for each thing that can fail."""

    def __init__(self, book: Book) -> None:
        self._book = book
        self._all: dict[str, Outage] = book.store.get(OUTAGES, dict[str, Outage], {})

    def get(self, key: str) -> Outage | None:
        return self._all.get(key)

    def keep_only(self, hashes: Collection[str]) -> None:
        self._keep({key: each for key, each in self._all.items() if key.partition(" ")[0] in hashes})

    def begin(self, key: str, problem: str, meaning: str, newest: int = 0) -> None:
        if not (earlier := self._all.get(key)):
            self._book.record("notify_down", f"{meaning}: {problem}")
        self._keep(self._all | {key: Outage(problem, earlier.began if earlier else newest)})

    def end(self, key: str, text: str) -> None:
        if key in self._all:
            self._book.record("notify_up", text)
            self._keep({other: each for other, each in self._all.items() if other != key})

    def _keep(self, outages: dict[str, Outage]) -> None:
        if outages != self._all:
            self._all = outages
            self._book.batch.put(OUTAGES, outages)
