"""Misses the hosts that have gone silent, and sees to it that only one Guardian tells of each.

The head hears every member, and its report names those that it misses. A member hears only the head, and if
it is a deputy, the other deputies; so the traffic grows in step with the number of hosts.

Time passes here only when this host's own report has come back. So while the broker is down, or hangs, or
this host sleeps, nobody is missed.
"""

import math
from typing import Any

from guardian.config.fleet import RULE
from guardian.config.tables import Config
from guardian.core.book import Book
from guardian.fleet.keys import Peer
from guardian.fleet.letters import MOST_DEPUTIES
from guardian.fleet.roll import Roll
from guardian.fleet.roster import Roster
from state.records import Case, Evidence

FACT = "fleet_tellers"


class Watch:
    def __init__(self, config: Config, book: Book, roll: Roll, me: Peer) -> None:
        self._book, self._roll, self._me = book, roll, me
        self._tells = config.file.notify.tells_anyone
        self._patience = config.file.fleet.silent_after.total_seconds()
        # The hosts that can reach a person, in the order in which it falls to them.
        self.tellers: tuple[Peer, ...] = book.store.get(FACT, tuple[Peer, ...], ())
        # By host: a sentence if it is silent, and nothing if it is heard.
        self.faults = {case.key: case.title for case in self._cases() if case.rests_on == Evidence.READING}
        self.faults |= {name: f"{name} has gone silent" for case in self._cases() for name in case.named}
        self._echoed = -math.inf  # the date of this host's latest report that came back
        self._listened_since: dict[str, float] = {}
        book.markers.append(self._mark)

    def hear_echo(self, at: float) -> None:
        if not 0 <= at - self._echoed < self._patience:
            self.begin_again()
        self._echoed = at

    def begin_again(self) -> None:
        """After a break, each host gets its time anew."""
        self._listened_since, self._echoed = {}, -math.inf

    def judge(self, roster: Roster) -> None:
        # A teller that went silent about when the incident opened may not have told of it.
        lately = (case for case in self._cases() if case.opened_at > self._book.now - 2 * self._patience)
        left_to_others = [case for case in lately if not self._is_mine_to_tell(case.key)]
        if roster.is_head:
            self._judge_as_head(roster)
        else:
            self._judge_as_member(roster.head)
        for case in left_to_others:
            if self._is_mine_to_tell(case.key) and self.faults.get(case.key):
                self._book.record("repeated", "it has fallen to this Guardian to tell of it", case)

    def _judge_as_head(self, roster: Roster) -> None:
        self.faults = {name: self._fault(peer) for name, peer in roster.members.items()}
        heard = (self._roll.of(peer) for name, peer in roster.members.items() if not self.faults[name])
        able = [each.sender for each in heard if each and each.presence.tells]
        self._keep_tellers((*[self._me] * self._tells, *able[:MOST_DEPUTIES]))

    def _judge_as_member(self, head: Peer) -> None:
        if heard := self._roll.of(head):
            self._keep_tellers((*[head] * heard.presence.tells, *heard.presence.deputies))
        faults = {name: fault for name, fault in self.faults.items() if fault}
        if heard:
            faults = dict.fromkeys(self.faults, "")
            faults |= {name: f"{name} has gone silent, says {head.name}" for name in heard.presence.missed}
        faults[head.name] = self._fault(head)
        if faults[head.name] and self._me in self.tellers:
            faults |= {peer.name: self._fault(peer) for peer in self.tellers}
        self.faults = {name: fault for name, fault in faults.items() if name != self._me.name}

    def _fault(self, peer: Peer) -> str:
        heard, now = self._roll.of(peer), self._echoed
        since = self._listened_since.setdefault(peer.name, now) if now > -math.inf else math.inf
        if heard and heard.due > self._book.wall:
            return ""
        if now < max(since + self._patience, heard.due if heard else 0):  # too early to say
            return self.faults.get(peer.name, "")
        if heard and heard.presence.has_stopped:
            return f"the Guardian on {peer.name} was stopped, and has not come back"
        doubt = self._roll.doubts.get(peer.name)
        return f"{peer.name} has gone silent" + (f"; {doubt}" if doubt else "")

    def _keep_tellers(self, tellers: tuple[Peer, ...]) -> None:
        if tellers != self.tellers:
            self.tellers = tellers
            self._book.batch.put(FACT, tellers)

    def _is_mine_to_tell(self, silent: str) -> bool:
        able = (each for each in self.tellers if each.name != silent and not self.faults.get(each.name))
        return next(able, None) == self._me

    def _cases(self) -> list[Case]:
        return [case for case in self._book.incidents() if case.rule == RULE]

    def _mark(self, _kind: str, _text: str, case: Case | None, _fields: dict[str, Any]) -> dict[str, Any]:
        is_anothers = case and case.rule == RULE and not self._is_mine_to_tell(case.key)
        return {"silenced": True} if is_anothers else {}
