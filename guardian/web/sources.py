"""What the page may use of the daemon, beside its state folder."""

from typing import TYPE_CHECKING, NamedTuple

from guardian.config.tables import Config
from guardian.core.pulse import Pulse
from guardian.outputs.uptime import Uptime
from guardian.think.questions import Questions
from state.history import Recorder

if TYPE_CHECKING:
    from guardian.fleet.head import Head


class Sources(NamedTuple):
    config: Config
    pulse: Pulse
    uptime: Uptime
    recorder: Recorder  # it holds the newest minutes of each chart
    questions: Questions
    head: "Head | None" = None  # if this Guardian leads a fleet
