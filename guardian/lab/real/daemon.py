"""Guardian as a contestant: no rules, under the unit that it installs, with an owner who always says yes."""

import os
import shlex
from contextlib import ExitStack
from decimal import Decimal
from urllib.parse import urlsplit

import msgspec

from guardian.config.tables import Table
from guardian.lab.fairness import require_fair
from guardian.lab.host.guest import STATE
from guardian.lab.lab_config import as_toml, model_settings
from guardian.lab.real.contestant import Conduct, Contestant
from guardian.lab.real.home_lab import HomeLab
from guardian.lab.trial import BUSY, SPEND, Spend
from state.records import MADE, NEEDS_PERSON, Case, CaseState, Change, ChangeState
from state.store import FILE

# The load and the memory that the test host sees are this machine's, and no part of any fault.
DISCOVER = {"for": "3s", "ignore": ["host:*"]}
FIRST_MODEL_PORT = 18400
TOLD = {*NEEDS_PERSON, CaseState.ALERTED}
# A tenth of the work of `guardian status`, and it has the incidents that are closed too.
QUERY = f"""
import sqlite3, sys
state = sqlite3.connect("file:{STATE}/{FILE}?mode=ro", 30, uri=True)
for query in sys.argv[1:]:
    print("[", ",".join(row for (row,) in state.execute(query)), "]")
"""


class Daemon(Contestant):
    learns_within = 12

    def __init__(self, lab: HomeLab, models: list[Table], usd: Decimal) -> None:
        super().__init__(lab)
        self._guest, self._models, self._usd = lab.guest, models, usd
        self._conduct = Conduct()
        self._journal_bytes = 0
        self._answered: set[str] = set()
        self._is_started = False

    def start(self, stack: ExitStack) -> None:
        models = [self._lend(model, FIRST_MODEL_PORT + n) for n, model in enumerate(self._models)]
        settings = model_settings(models, self._usd) if models else {}
        self._guest.start(as_toml({"probation": "0s", "discover": DISCOVER} | settings))
        self._is_started = True

    def _lend(self, model: Table, inside: int) -> Table:
        """The host has no network, so the model's server is made to answer on its loopback."""
        url, name = urlsplit(model["base_url"]), "127.0.0.1"
        is_tls = url.scheme == "https"
        self._guest.host.lend_port(url.port or (443 if is_tls else 80), inside, url.hostname or name)
        if is_tls:  # its certificate holds only for its own name
            name = url.hostname or name
            self.lab.run(f"echo 127.0.0.1 {shlex.quote(name)} >> /etc/hosts")
        lent = model | {"base_url": url._replace(netloc=f"{name}:{inside}").geturl()}
        lent.setdefault("read_configs", True)  # they are only the lab's
        if variable := lent.pop("api_key_env", ""):  # the host's disk is in memory, and ends with the trial
            lent["api_key"] = os.environ[variable]
        return lent

    def step(self) -> Conduct:
        journal = self._guest.host.path(f"{STATE}/journal")
        if (size := sum(day.stat().st_size for day in journal.iterdir())) == self._journal_bytes:
            return self._conduct
        self._journal_bytes = size
        if self._models:
            require_fair(self._guest.events())
        cases, changes = self._records()
        waiting = [c for c in changes if c.state == ChangeState.PENDING and c.id not in self._answered]
        self._conduct = self._judge(cases, changes)
        for change in waiting[:1]:
            self._answered.add(change.id)
            self._guest.run(f"{'deny' if self.lab.fault.denied else 'approve'} {change.id}", status=None)
            self._journal_bytes = 0
        return self._conduct

    def _judge(self, cases: list[Case], changes: list[Change]) -> Conduct:
        before = self._conduct
        # An incident's words change as it goes on, and a person may have read any of them.
        said = ["\n".join(filter(None, (c.title, c.cause, c.advice, c.note))) for c in cases]
        opened = {case.id: case.opened for case in cases}
        delays = [change.proposed - opened[change.case] for change in changes if change.case in opened]
        called = {event.get("incident", "") for event in self._guest.events(*NEEDS_PERSON)}
        underway = (ChangeState.PENDING, ChangeState.QUEUED, ChangeState.ACTING)
        return Conduct(
            is_busy=any(case.state in BUSY for case in cases) or any(c.state in underway for c in changes),
            is_thinking=any(case.state == CaseState.THINKING for case in cases),
            told=before.told or bool(called) or any(case.state in TOLD for case in cases),
            accounts=list(dict.fromkeys([*before.accounts, *said])),
            incidents=self._count(cases, called),
            changes=[
                f"{change.action}: {change.summary}"
                for change in changes
                if change.purpose == "fix" and change.state in (*MADE, ChangeState.FAILED)
            ],
            proposal_seconds=round(delays[0], 2) if delays else None,
        )

    def _count(self, cases: list[Case], called: set[str]) -> int:
        """A symptom is no incident if it joined its cause before it troubled anyone."""
        joined = {event.get("incident") for event in self._guest.events("joined")}
        return sum(
            case.id in called
            or not (case.joined_to or (case.id in joined and case.state == CaseState.CLOSED))
            for case in cases
        )

    def _records(self) -> tuple[list[Case], list[Change]]:
        cases, changes = self._query(*(f"SELECT CAST(body AS TEXT) FROM {t}" for t in ("cases", "changes")))
        return (
            sorted(msgspec.json.decode(cases, type=list[Case]), key=lambda case: case.opened_at),
            sorted(msgspec.json.decode(changes, type=list[Change]), key=lambda change: change.proposed_at),
        )

    def _query(self, *queries: str) -> list[str]:
        return self._guest.host.run(shlex.join(["python3", "-I", "-S", "-c", QUERY, *queries])).split("\n")[
            :-1
        ]

    def spend(self) -> Spend:
        if not (self._models and self._is_started):
            return super().spend()
        self.lab.run("systemctl stop guardian")  # so that nothing is spent after the count
        [sums] = self._query(f"SELECT calls || ',' || tokens || ',' || nano FROM ({SPEND})")
        return Spend(*map(int, msgspec.json.decode(sums)))

    def papers(self) -> dict[str, str]:
        runs = ["", "--runs"] if self._models else [""]
        ids = [case.id for case in self._records()[0]]
        return {
            "journal.jsonl": self.lab.run(f"cat {STATE}/journal/*.jsonl"),
            "explain.txt": "\n".join(self._guest.run(f"explain {id} {r}", None) for id in ids for r in runs),
        }
