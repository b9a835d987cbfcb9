"""Which sites there are. It surveys the host again only when a cheap look shows a change."""

import math

from machine import sockets
from machine.sites import Survey
from machine.web_servers import children
from sensors.sites.verdicts import Known

MOST_SITES = 200
SURVEY_EVERY = 300.0  # for what the cheap look misses, as a port that only the firewall forwards


class Catalog:
    def __init__(self, known: dict[str, Known]) -> None:
        self.known = known  # by subject
        self.served: set[str] = set()  # those whose server runs
        self.asleep: set[str] = set()  # those that a request would wake
        self.unseen: list[str] = []
        self._survey: Survey | None = None
        self._ports: set[int] = set()  # the listeners' inodes
        self._living: set[int] = set()  # processes whose end changes what may be asked
        self._surveyed_at = -math.inf

    def update(self, now: float, trust_nothing: bool) -> bool:
        """Whether it surveyed. Raises OSError."""
        ports = {each.inode for each in sockets.tcp_listeners()}
        is_due = trust_nothing or now >= self._surveyed_at + SURVEY_EVERY
        if not is_due and ports == self._ports and self._are_processes_unchanged():
            return False
        survey = self._survey = Survey(self._survey)
        found = dict(list(survey.sites.items())[:MOST_SITES])
        self.served, self.unseen = set(found), survey.unseen
        if len(survey.sites) > MOST_SITES:
            self.unseen.append(f"Only {MOST_SITES} of the {len(survey.sites)} sites are guarded.")
        self.asleep = {subject for subject, site in found.items() if survey.would_wake(site)}
        serving = {(site.server, site.served_by) for site in found.values()}
        running = {each.pid for each in survey.servers}
        for subject, known in list(self.known.items()):
            site = known.site
            has_dropped_it = (site.server, site.served_by) in serving
            if subject not in found and (has_dropped_it or site.server == "app"):
                del self.known[subject]
        for subject, site in found.items():
            self.known.setdefault(subject, Known(site)).site = site
        living = running | {pid for site in found.values() for pid in survey.holders(site)}
        self._living = living - {0, 1} - survey.workers.keys()
        self._ports, self._surveyed_at = ports, now
        return True

    def _are_processes_unchanged(self) -> bool:
        workers = self._survey.workers if self._survey else {}
        has_reloaded = any(children(pid) != before for pid, before in workers.items())
        return not has_reloaded and all(children(pid) is not None for pid in self._living)
