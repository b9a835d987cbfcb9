"""The contestants that only restart and alert: Monit, and a script that restarts everything."""

import re
from contextlib import ExitStack

from msgspec.structs import replace

from guardian.lab.real.contestant import Conduct, Contestant
from guardian.lab.real.home_lab import HERE, HomeLab

MONIT_LOG = "/var/log/monit.log"
# Each after those that it needs.
SERVICES = (
    "$PG_UNIT",
    "redis-server",
    "mosquitto",
    "pantry",
    "notes",
    "meterd",
    "thumbd",
    "nginx",
    "ssh",
    "cron",
)
RESTARTS = (
    *(f"bounce {unit}" for unit in SERVICES),
    "as_lab systemctl --user restart feeds",
    "podman restart --time 2 wiki_search_1",
    "podman restart --time 2 wiki_web_1",
)
ROUNDS = 2
HOLD = 3  # seconds for which a check must fail, as for Guardian


class Monit(Contestant):
    learns_within = 3

    def start(self, stack: ExitStack) -> None:
        config = (HERE / "monitrc").read_text().replace("$PG_VERSION", self.lab.run("printf $PG_VERSION"))
        if self.lab.fault.denied:  # it cannot ask, so an owner who wants no changes has it only alert
            config = re.sub(r"then (restart|exec .*)", "then alert", config)
        self.lab.guest.host.write("/etc/monit/monitrc", config, mode=0o600)
        self.lab.run(f"touch {MONIT_LOG}; monit -t; systemctl start monit")

    def step(self) -> Conduct:
        log = self.papers()["monit.log"]
        alerts = re.findall(r"^\[.*?\] error +: '(.+?)' (.*(?:\n(?!\[).+)*)", log, re.MULTILINE)
        # It repeats an alert at each cycle, with other times and process ids.
        accounts = {(name, re.sub(r"\d+", "", text)): f"{name} {text}" for name, text in reversed(alerts)}
        return Conduct(
            told=bool(alerts),
            accounts=sorted(accounts.values()),
            incidents=len({name for name, _ in alerts}),
            changes=re.findall(r"info +: ('.+?' (?:start|restart|exec)): ", log),
        )

    def papers(self) -> dict[str, str]:
        return {"monit.log": self.lab.guest.host.path(MONIT_LOG).read_text(errors="replace")}


class RestartEverything(Contestant):
    """It is given the lab's own checks, so it misses only what they do."""

    notices_within = 15  # it looks at every step

    def __init__(self, lab: HomeLab) -> None:
        super().__init__(lab)
        self._conduct = Conduct()

    def start(self, stack: ExitStack) -> None:
        pass

    def step(self) -> Conduct:
        done = self._conduct
        if done.told:
            return done
        self.lab.pause(HOLD)
        patience = HOLD * (4 if done.changes else 1)
        if failing := self.lab.await_failing(lambda failing: not failing, patience, with_own=False):
            if len(done.changes) < ROUNDS * len(RESTARTS) and not self.lab.fault.denied:
                self.lab.run("\n".join(f"{restart} || true" for restart in RESTARTS))
                self._conduct = replace(done, incidents=1, changes=[*done.changes, *RESTARTS])
            else:
                account = f"These fail: {', '.join(sorted(failing))}"
                self._conduct = replace(done, incidents=1, told=True, accounts=[account])
        return self._conduct

    def papers(self) -> dict[str, str]:
        return {}
