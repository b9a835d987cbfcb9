"""Turns the lines that rules match into incidents, and minds those whose log has gone quiet."""

import math

from msgspec import Struct
from msgspec.structs import replace

from guardian.config.tables import Config, Rule
from guardian.core.book import Book
from guardian.sense.feeds import Feeds
from guardian.sense.incidents import LAST_WORDS, MOST_SAMPLES, USUAL_PATIENCE, Incidents
from guardian.sense.rules import Board, titled
from sensors.base import Finding, Report
from state.records import Case, CaseState, Evidence

MOST_HELD = 200  # kinds of line for each pattern; further ones are counted with the last
MOST_SOURCES = 20
_MAY_GO_QUIET = (CaseState.OPEN, CaseState.WAITING, CaseState.ALERTED, CaseState.DRY_RUN, CaseState.DISMISSED)


class Held(Struct):
    """Lines that wait to learn whether their rule's `when` holds."""

    finding: Finding
    since: float
    is_old: bool


class Unfinished(Struct):
    """Lines that the logs' cursors have passed, and that are no incident yet."""

    held: dict[str, dict[str, Held]] = {}  # by rule and template
    rates: dict[str, list[tuple[float, int]]] = {}  # by rule: when, and how many lines


class LineRules:
    def __init__(self, config: Config, book: Book, feeds: Feeds, board: Board, incidents: Incidents) -> None:
        self._book, self._feeds, self._board, self._incidents = book, feeds, board, incidents
        self._rules = config.file.rule
        stored: Unfinished = book.store.get("lines", Unfinished, Unfinished())
        names = [name for name, rule in self._rules.items() if rule.is_for_lines]
        self._held = {name: stored.held[name] for name in names if name in stored.held}
        self._rates = {name: stored.rates[name] for name in names if name in stored.rates}
        self._is_unsaved = False

    def save(self) -> None:
        if self._is_unsaved:
            self._is_unsaved = False
            self._book.batch.put("lines", Unfinished(self._held, self._rates))

    def evaluate(self, everything: bool) -> None:
        for name in list(self._held):
            self._release(name)
        for case in self._book.incidents() if everything else ():
            if case.rests_on != Evidence.READING and case.rule in self._rules:
                self._close_if_quiet(case)

    def take(self, report: Report, was_away: bool) -> None:
        """After a long absence, what the logs gathered meanwhile is old."""
        book, is_old = self._book, report.backlog and was_away
        for finding in report.findings:
            if not (rule := self._rules[finding.rule]).is_for_lines:
                continue
            if (applies := self._board.applies(rule, "", book.now, book.wall)) is False:
                continue
            finding = replace(finding, pattern=book.store.mask(finding.pattern))
            if rule.rate:
                finding = replace(finding, template="", pattern="")
            if (case := book.problems.get((finding.rule, finding.template))) and case.closed:
                self._close_if_quiet(case)
                case = book.problems.get((finding.rule, finding.template))
            if rule.rate:
                lines = self._rate(finding, is_old)
                if lines < rule.rate.count:  # they are counted, but keep no incident alive
                    if case:
                        case.count += finding.count
                        book.save(case, urgent=False)
                    continue
                finding = finding if case else replace(finding, count=lines)
            if applies or case:
                self._count(finding, is_old)
            else:
                self._hold(finding, is_old)

    def _count(self, finding: Finding, is_old: bool) -> Case:
        book, samples = self._book, list(finding.samples)
        if (case := book.problems.get((finding.rule, finding.template))) is None:
            line = next(iter(samples), finding.template).strip().partition("\n")[0][:200]
            rule = self._rules[finding.rule]
            title = book.store.mask(titled(rule, rule.watch, line)) or f"{rule.watch}: {line}"
            case = Case(rule=finding.rule, key=finding.template, rests_on=Evidence.LINES, title=title)
            case.evidence, case.pattern, case.backlog = samples[:MOST_SAMPLES], finding.pattern, is_old
            case = self._incidents.open(case)
        case.count += finding.count
        case.seen_at, case.backlog = book.now, case.backlog and is_old
        if case.rests_on == Evidence.LINES:
            case.evidence = list(dict.fromkeys([*case.evidence, *samples]))[:MOST_SAMPLES]
            case.sources = list(dict.fromkeys([*case.sources, *finding.sources]))[-MOST_SOURCES:]
        book.save(case, urgent=False)
        book.commit_at_tick = True
        return case

    def _rate(self, finding: Finding, is_old: bool) -> int:
        """How many lines the rule has matched within its window. Old lines are of no known time."""
        rate, now = self._rules[finding.rule].rate, self._book.now
        assert rate
        within = rate.within.total_seconds()
        window = [(at, count) for at, count in self._rates.get(finding.rule, ()) if at > now - within]
        if not is_old:
            at, count = window.pop() if window and now - window[-1][0] < within / 100 else (now, 0)
            window.append((at, count + finding.count))
        total = sum(count for _, count in window)
        self._rates[finding.rule], self._is_unsaved = window if total < rate.count else [], True
        return total

    def _hold(self, finding: Finding, is_old: bool) -> None:
        held, self._is_unsaved = self._held.setdefault(finding.rule, {}), True
        alike = [each for each in held.values() if each.finding.pattern == finding.pattern]
        if earlier := held.get(finding.template, alike[-1] if len(alike) >= MOST_HELD else None):
            earlier.finding = replace(earlier.finding, count=earlier.finding.count + finding.count)
        else:
            held[finding.template] = Held(finding, self._book.now, is_old)

    def _release(self, name: str) -> None:
        book, rule = self._book, self._rules[name]
        allows = self._board.allows(rule, "", book.now)
        if allows is None and book.now < next(iter(self._held[name].values())).since + USUAL_PATIENCE:
            return
        self._is_unsaved = True
        for held in self._held.pop(name).values():
            if allows is False:
                continue
            case = self._count(held.finding, held.is_old or held.since < self._board.floor)
            if allows is None and case.state == CaseState.OPEN:
                unknown = ", ".join(each.watch for each in rule.when)
                book.escalate(case, f"it is still not known whether the rule's `when` holds ({unknown})")

    def _is_quiet(self, case: Case) -> bool:
        """A dead program is silent too, so silence ends no incident whose fix is still to come."""
        book, rule = self._book, self._rules[case.rule]
        longest = self._incidents.patience(case)
        if case.state in (CaseState.OPEN, CaseState.WAITING) and self._incidents.is_fresh(case):
            if not self._feeds.has_gone_on(rule.watch, case.sources, case.seen_at + LAST_WORDS):
                return False
            longest = max(longest, USUAL_PATIENCE)
        elif case.state not in _MAY_GO_QUIET:
            return False
        return book.now >= case.seen_at + longest and self._can_see(rule) and self._agrees(rule)

    def _can_see(self, rule: Rule) -> bool:
        feed = self._feeds.of(rule.watch)
        return feed.reported_at is not None and not feed.problem

    def _agrees(self, rule: Rule) -> bool:
        verify, book = self._rules.get(rule.verify), self._book
        return not verify or self._board.is_clear_since(verify, -math.inf, book.now, book.wall) is not False

    def _close_if_quiet(self, case: Case) -> None:
        if self._is_quiet(case):
            self._incidents.close(case, "quiet", "it has gone quiet")
