"""What the page may use of the daemon, beside its state folder."""

from typing import NamedTuple

from guardian.config.tables import Config
from guardian.core.pulse import Pulse
from guardian.outputs.uptime import Uptime
from guardian.think.questions import Questions
from state.history import Recorder


class Sources(NamedTuple):
    config: Config
    pulse: Pulse
    uptime: Uptime
    recorder: Recorder  # it holds the newest minutes of each chart
    questions: Questions
