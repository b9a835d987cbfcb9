"""What events say that a state does not: whether a container was asked to stop, and how often it fell."""

from msgspec import Struct

from machine.container import Container
from sensors.containers.events import Event

LOOP_WINDOW = 300.0  # seconds
BRIEF_LIFE = 10.0  # a clean exit that comes sooner and is restarted counts as a crash
NOT_ENDING = {"1", "10", "12", "28"}  # HUP, USR1, USR2 and WINCH, with which programs are told to reload
CLEAN_EXITS = 0, 130, 143  # the last two are SIGINT and SIGTERM, which systemd calls clean too
KILL_TAKES = 15.0  # Podman names no signal, so its `kill` explains only an exit that follows this soon


class Crash(Struct, frozen=True, array_like=True):
    date: float
    status: int
    lived: float  # seconds; 0 if its start was not seen


class Story(Struct, omit_defaults=True):
    """Dates are the engine's: seconds since 1970."""

    created: float = 0
    started: float = 0
    signalled: float = 0
    asked: bool = False  # to stop, since its last start
    exit: Crash | None = None  # since its last start
    cleanups: int = 0  # since that exit
    cleaned: float = 0
    foreground: bool = False  # it was run from a terminal or a script, which saw how it ended
    out_of_memory: float = 0
    crashes: list[Crash] = []  # those after which it was started again
    by_hand: bool = False  # its last start followed a stop
    lasting: bool = False  # it has lain dead for too long for a shutdown to be the reason

    def hear(self, event: Event, is_podman: bool) -> None:
        match event.action:
            case "create":
                self.created = event.date
            case "attach":
                self.foreground |= event.date - self.created < 5
            case "start":
                self._start(event.date)
            case "kill" if is_podman:
                self.signalled = event.date
            case "kill":
                self.asked |= event.said("signal") not in NOT_ENDING
            case "stop":
                self.asked = True
            case "restart" if is_podman:  # the owner's comes before the exit, and the policy's after it
                self.asked |= self.exit is None
            case "oom":
                self.out_of_memory = event.date
            case "die":
                status, lived = event.said("exitCode"), event.date - (self.started or event.date)
                self.exit = Crash(event.date, int(status) if status.isdecimal() else -1, lived)
                self.asked |= event.date - self.signalled < KILL_TAKES
            case "cleanup" if self.exit:
                # Podman 4.3 sends no `stop`. It cleans up after every exit, and once more after a stop.
                self.cleanups, self.cleaned = self.cleanups + 1, event.date
                self.asked |= self.cleanups > 1

    def _start(self, date: float) -> None:
        if (last := self.exit) and not self.asked and (last.status or 0 < last.lived < BRIEF_LIFE):
            self.crashes = [each for each in self.crashes[-19:] if each.date > date - LOOP_WINDOW] + [last]
        self.started, self.by_hand = date, self.asked
        self.asked, self.exit, self.cleanups, self.signalled, self.lasting = False, None, 0, 0, False

    def is_one_shot(self, container: Container) -> bool:
        """Whether someone else learns how it ends. `compose up` attaches to lasting services too."""
        if container.project:
            return container.labels.get("com.docker.compose.oneoff", "").lower() == "true"
        return container.auto_remove or (self.foreground and not container.restart_policy)
