"""Puts together the outputs that tell a person."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Protocol

from guardian.config.tables import Config
from guardian.core.jobs import Jobs
from guardian.core.pulse import Output, Pulse
from guardian.outputs.notify import Notifier
from guardian.outputs.outages import Outages
from guardian.outputs.recipients import Recipient
from guardian.outputs.repeats import Repeats
from plumbing.tools import Offload

if TYPE_CHECKING:
    from guardian.outputs.phone.asking import Ask
    from guardian.outputs.phone.phones import Phones


class Elsewhere(Protocol):
    """The other hosts of a fleet: news may go to one of them, and theirs may come to this host's phones."""

    recipients: list[Recipient]

    def use(self, phones: "Phones") -> None: ...


def tellers(
    config: Config,
    pulse: Pulse,
    jobs: Jobs,
    children: Offload,
    undoable: Collection[str],
    ask: "Ask",
    stack: ExitStack,
    fleet: Elsewhere | None = None,
) -> Iterator[Output]:
    outages, phones = Outages(pulse.book), None
    if config.file.notify.has_phones:
        from guardian.outputs.phone.phones import Phones

        phones = stack.enter_context(closing(Phones(config, pulse, jobs, outages, undoable, ask)))
        if fleet:
            fleet.use(phones)
    recipients = [*(phones.recipients if phones else ()), *(fleet.recipients if fleet else ())]
    yield stack.enter_context(closing(Notifier(config, pulse, jobs, children, outages, recipients)))
    yield Repeats(config, pulse)
    if phones:
        yield phones
