"""What tells the outside how things are. Each output is imported only if the config asks for it."""

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardian.config.tables import Config
    from guardian.core.jobs import Jobs
    from guardian.core.pulse import Output, Pulse
    from guardian.io.broker import Broker
    from guardian.outputs.phone.asking import Ask
    from guardian.outputs.telling import Elsewhere
    from plumbing.tools import Offload

CURSORS = "notify"  # the stored fact that says how far each notification URL has been told
OUTAGES = "notify_outages"  # and the one that says which URLs fail, by their hashes


def start(
    config: "Config",
    pulse: "Pulse",
    jobs: "Jobs",
    children: "Offload",
    broker: "Broker | None",
    undoable: Collection[str],
    ask: "Ask",
    stack: ExitStack,
    fleet: "Elsewhere | None",
) -> "Iterator[Output]":
    file = config.file
    if file.notify.tells_anyone or (fleet and fleet.recipients):
        from guardian.outputs.telling import tellers

        yield from tellers(config, pulse, jobs, children, undoable, ask, stack, fleet)
    elif pulse.book.store.get(CURSORS, dict, {}):
        pulse.book.batch.put(CURSORS, {})  # a URL that comes back gets no old news
        pulse.book.batch.put(OUTAGES, {})
    if file.notify.digest:
        from guardian.outputs.digest import Digest

        yield Digest(config, pulse)
    if file.heartbeat:
        from guardian.outputs.heartbeat import Pinger

        yield Pinger(file.heartbeat, pulse, jobs)
    if broker and file.mqtt and file.mqtt.status:
        from guardian.outputs.mqtt_status import Announcer

        yield Announcer(config.name, file.mqtt, pulse, jobs, broker)
    if address := os.environ.get("NOTIFY_SOCKET"):
        from guardian.outputs.systemd import Systemd

        yield stack.enter_context(closing(Systemd(address, pulse)))
