"""Puts together the outputs that tell a person."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from guardian.config.tables import Config
from guardian.core.jobs import Jobs
from guardian.core.pulse import Output, Pulse
from guardian.outputs.notify import Notifier
from guardian.outputs.outages import Outages
from guardian.outputs.repeats import Repeats
from plumbing.tools import Offload

if TYPE_CHECKING:
    from guardian.outputs.phone.asking import Ask


def tellers(
    config: Config,
    pulse: Pulse,
    jobs: Jobs,
    children: Offload,
    undoable: Collection[str],
    ask: "Ask",
    stack: ExitStack,
) -> Iterator[Output]:
    outages, phones = Outages(pulse.book), None
    if config.file.notify.has_phones:
        from guardian.outputs.phone.phones import Phones

        phones = stack.enter_context(closing(Phones(config, pulse, jobs, outages, undoable, ask)))
    recipients = phones.recipients if phones else []
    yield stack.enter_context(closing(Notifier(config, pulse, jobs, children, outages, recipients)))
    yield Repeats(config, pulse)
    if phones:
        yield phones
