"""Which sites there are. It surveys the host again only when a cheap look shows a change."""

import math

from machine import sockets
from machine.sites import Survey
from machine.web_servers import NGINX_CONFIGS, children
from sensors.sites.verdicts import Known

MOST_SITES = 200
SURVEY_EVERY = 300.0  # for what the cheap look misses, as a port that only the firewall forwards


class Catalog:
    def __init__(self, known: dict[str, Known]) -> None:
        self.known = known  # by subject
        self.served: set[str] = set()  # those whose server runs
        self.asleep: set[str] = set()  # those that a request would wake
        self.unseen: list[str] = []
        self._watched: dict[int, bool] = {}  # processes, and whether their workers matter
        self._picture: object = None
        self._surveyed_at = -math.inf

    def update(self, now: float, trust_nothing: bool) -> bool:
        """Whether it surveyed. Raises OSError."""
        ports = {each.inode for each in sockets.tcp_listeners()}
        is_due = trust_nothing or now >= self._surveyed_at + SURVEY_EVERY
        if not is_due and self._picture == (ports, self._processes()):
            return False
        survey = Survey()
        found = dict(list(survey.sites.items())[:MOST_SITES])
        self.served, self.unseen = set(found), survey.unseen
        if len(survey.sites) > MOST_SITES:
            self.unseen.append(f"Only {MOST_SITES} of the {len(survey.sites)} sites are guarded.")
        self.asleep = {subject for subject, site in found.items() if survey.would_wake(site)}
        serving = {(site.server, site.served_by) for site in found.values()}
        running = {each.pid for each in survey.servers}
        for subject, known in list(self.known.items()):
            site = known.site
            has_dropped_it = (site.server, site.served_by) in serving or site.pid in running
            if subject not in found and (has_dropped_it or site.server == "app"):
                del self.known[subject]
        for subject, site in found.items():
            self.known.setdefault(subject, Known(site)).site = site
        self._watched = {pid: False for site in found.values() for pid in (site.pid, *survey.holders(site))}
        self._watched |= {each.pid: each.program in NGINX_CONFIGS for each in survey.servers}
        self._picture, self._surveyed_at = (ports, self._processes()), now
        return True

    def _processes(self) -> list[object]:
        return [children(pid) if whole else children(pid) is None for pid, whole in self._watched.items()]
