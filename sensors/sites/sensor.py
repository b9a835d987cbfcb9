"""One reading for each site of this host's web servers, which is true while the site is broken."""

import math
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from fnmatch import fnmatchcase

import msgspec

from machine.site import TIMEOUT, Reply, Site, ask
from plumbing.certificates import Validity
from plumbing.needs import Access, Needs
from sensors.base import Context, Reading, Report, Sensor, SensorSettings
from sensors.news import News
from sensors.sites.access_log import AccessLog
from sensors.sites.catalog import Catalog
from sensors.sites.certificates import DAYS, ENDING, INVALID, certificate_readings
from sensors.sites.verdicts import Known, Verdict, of_absence, of_reply

CONFIRM_AFTER = 2.0  # seconds; one bad reply may be a restart
WHILE_BROKEN = 5.0
AT_ONCE = 32  # sites that are asked together


class SitesSettings(SensorSettings, kw_only=True, frozen=True):
    ignore: tuple[str, ...] = ()  # globs for the sites that are sent nothing
    every: timedelta = timedelta(seconds=10)

    def __post_init__(self) -> None:
        if self.every < timedelta(seconds=1):
            raise ValueError("every: must be at least 1s")

    def needs(self) -> Needs:
        return Needs(access=Access.GUARD_HOST)


class SitesSensor(Sensor):
    Settings = SitesSettings
    settings: SitesSettings
    finds_faults = True
    timeout = TIMEOUT

    def __init__(self, settings: SitesSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.interval = self._every = settings.every.total_seconds()
        try:
            self._catalog = Catalog(msgspec.convert(context.cursor or {}, dict[str, Known]))
        except msgspec.ValidationError:
            self._catalog = Catalog({})
        self._stored = context.cursor
        self._logs: dict[str, AccessLog] = {}
        self._verdicts: dict[str, Verdict] = {}
        self._certificates: dict[str, Validity] = {}
        self._suspects: dict[str, float] = {}  # since when their replies are bad
        self._news = News()
        self._round_at = -math.inf
        self._is_rechecking = False

    def names(self) -> list[str]:
        return [self.context.name + ending for ending in ("", ENDING, INVALID, DAYS)]

    def recheck(self) -> None:
        self._is_rechecking = True

    def poll(self) -> Report:
        now, is_rechecking, catalog = self.context.now(), self._is_rechecking, self._catalog
        self._is_rechecking = False
        try:
            has_changed = catalog.update(now, is_rechecking)
        except OSError as error:
            why = f"this host's ports cannot be listed: {error}"
            return (
                Report(problem=why) if catalog.known else Report(unseen=[f"No sites are guarded, as {why}."])
            )
        wanted = [subject for subject in catalog.known if not self._is_ignored(subject)]
        is_round = has_changed or now >= self._round_at + self._every * 0.7
        self._round_at = now if is_round else self._round_at
        # One that hangs waits for the next round, as it would hold up the others.
        due = {each for each in self._suspects if self._verdicts[each].state != "hung"}
        self._judge([each for each in wanted if is_round or each in due], now, is_rechecking)
        sites = [catalog.known[each].site for each in wanted if each in catalog.known]
        self._verdicts = {each.subject: self._verdicts[each.subject] for each in sites}
        self._certificates = {
            each: dates for each, dates in self._certificates.items() if each in self._verdicts
        }
        self._suspects = {each: since for each, since in self._suspects.items() if each in self._verdicts}
        report = self._news.report(self._readings(sites, now), is_rechecking)
        report.unseen = catalog.unseen
        if (cursor := msgspec.to_builtins(catalog.known)) != self._stored:
            report.cursor = self._stored = cursor
        if self._suspects:
            is_unsure = any(not self._verdicts[each].is_fault for each in self._suspects)
            report.again_in = CONFIRM_AFTER if is_unsure else WHILE_BROKEN
        return report

    def _is_ignored(self, subject: str) -> bool:
        names = subject, subject.removeprefix("site:")
        return any(fnmatchcase(name, each) for name in names for each in self.settings.ignore)

    def _judge(self, subjects: list[str], now: float, at_once: bool) -> None:
        catalog = self._catalog
        served = [each for each in subjects if each in catalog.served]
        with ThreadPoolExecutor(AT_ONCE, "sites") as pool:
            replies = dict(zip(served, (pool.map if served[1:] else map)(self._ask, served), strict=True))
        for subject in subjects:
            known, reply = catalog.known[subject], replies.get(subject)
            lasted = now - self._suspects.setdefault(subject, now)
            if (verdict := of_reply(known, reply, now) if reply else of_absence(known.site, lasted)) is None:
                del catalog.known[subject]
                continue
            if reply and reply.certificate:
                self._certificates[subject] = reply.certificate
            elif verdict.state == "stopped":
                self._certificates.pop(subject, None)
            is_sure = at_once or lasted >= CONFIRM_AFTER * 0.9 or (reply and reply.timed_out)
            if verdict.is_fault is False:
                del self._suspects[subject]
            if verdict.is_fault and not is_sure:
                verdict = self._verdicts.get(subject, Verdict(None, "starting", verdict.said))
            self._verdicts[subject] = verdict

    def _ask(self, subject: str) -> Reply:
        return ask(self._catalog.known[subject].site, "" if subject in self._catalog.asleep else "HEAD")

    def _readings(self, sites: list[Site], now: float) -> list[Reading]:
        verdicts = self._verdicts | self._bursts(sites, now)
        readings = [self._reading(each, verdicts[each.subject], sites, now) for each in sites]
        served = [
            (each, self._certificates[each.subject]) for each in sites if each.subject in self._certificates
        ]
        return [*readings, *certificate_readings(served, self.context, now, time.time())]

    def _bursts(self, sites: list[Site], now: float) -> dict[str, Verdict]:
        sharing: dict[str, list[Site]] = {}
        for site in filter(lambda each: each.access_log, sites):
            sharing.setdefault(site.access_log, []).append(site)
        self._logs = {path: self._logs.get(path) or AccessLog(path) for path in sharing}
        found = {}
        for path, log in self._logs.items():
            log.read(now)
            if any(each.subject in self._suspects for each in sharing[path]):
                log.forget()
            elif burst := log.burst(now):
                # The usual format does not name the site. Most 5xx come from an app.
                site = max(
                    sharing[path], key=lambda each: (each.upstreams != each.behind_root, bool(each.upstreams))
                )
                asked = re.match(r"[\w/.~%-]{0,60}", self.context.mask(burst.path), re.ASCII)
                doubt = "or another that shares its log " * (len({each.name for each in sharing[path]}) > 1)
                said = f"{doubt}answers {burst.status} for {asked[0] if asked else ''}, again and again"
                found[site.subject] = Verdict(True, "erring", said)
        return found

    def _reading(self, site: Site, verdict: Verdict, sites: list[Site], now: float) -> Reading:
        said = f"The site {site.url} {verdict.said}"
        handing = f", and hands requests to {', '.join(site.upstreams)}" * bool(site.upstreams)
        return Reading(
            self.context.name,
            verdict.is_fault,
            now,
            math.inf,
            key=site.url,
            detail=f"{said}. It is served by {site.served_by.partition(':')[2] or site.server}{handing}.",
            warming=verdict.is_fault is None,
            subject=site.subject,
            state=verdict.state,
            title=said if verdict.is_fault else "",
            depends_on=tuple(filter(None, (site.served_by, *site.upstreams, *_fails_with(site, sites)))),
        )


def _fails_with(site: Site, sites: list[Site]) -> list[str]:
    """The apps behind it, and the first port of its own block, so that one fault is one incident."""
    apps = [each for each in sites if each.server == "app" and f"{each.host}:{each.port}" in site.apps]
    first = [each for each in sites if site.config and each.config == site.config][:1]
    return [each.subject for each in apps + first if each is not site]
