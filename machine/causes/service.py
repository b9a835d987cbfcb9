"""A unit or a container under investigation. Each fact is read once, when it is first needed."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from machine import engine, unit_log, units
from machine.causes import lines as logs
from machine.causes.base import Lenses, Scene, Standing
from machine.causes.lines import Line
from machine.container import Container
from machine.known import config_tests, differences, files, reading
from machine.known.config_tests import Tested
from machine.known.differences import Difference
from machine.known.entries import UNLOADED
from machine.known.files import ServiceFile
from machine.wiring import MOST_LOGS, open_logs

LEAD_UP = 15  # seconds before a fault was seen, in which its first signs may lie
LONGEST_LOOK_BACK = 300  # seconds
MOST_LINES = 600
LAST_WORDS = 6  # lines that count even if their like was written while all was well
STOPPED_WITH = 0, 130, 137, 143  # a container's exit status
EDITABLE = ("config", "unit", "environment", "script")
_REQUEST = re.compile(r'\] "[A-Z]+ \S+ HTTP/[\d.]+" [1-5]\d\d ')  # a visitor chose most of such a line
_STRUCK_DOWN = re.compile(r"signal SIG(KILL|SEGV|ABRT|TERM|BUS|HUP|INT|QUIT)|status 1(34|37|39|43)")


class Service:
    def __init__(
        self, subject: str, scene: Scene, lenses: Lenses, trouble_since: float | None = None
    ) -> None:
        """`trouble_since` is the date of the fault that it is looked at for, if that is another's."""
        self.subject, self.scene, self.lenses = subject, scene, lenses
        self.name = name_of(subject)
        self.standing = scene.standings.get(subject, Standing("unknown"))
        self._trouble_since = self.standing.since if self.standing.fault else trouble_since
        self.site = ""  # the name of the one site whose errors count, if it serves several
        self.replies: list[str] = []  # what it answered, which counts as a line of its log

    @cached_property
    def unit(self) -> units.Unit | None:
        with suppress(OSError):
            return units.unit(self.subject) if self.subject.startswith("unit:") else None
        return None

    @cached_property
    def container(self) -> Container | None:
        with suppress(OSError):
            return engine.container(self.subject) if self.subject.startswith("container:") else None
        return None

    @property
    def is_job(self) -> bool:
        return bool(self.unit and self.unit.is_job)

    @property
    def account(self) -> str:
        return self.unit.account if self.unit else ""

    @property
    def has_ended(self) -> bool:
        return self.standing.is_down and self.standing.state not in ("hung", "unhealthy")

    @property
    def was_stopped(self) -> bool:
        """On purpose. A container that had died before Guardian first looked is called stopped too."""
        has_died = self.container is not None and self.container.exit_code not in STOPPED_WITH
        return self.standing.state == "stopped" and not has_died

    @property
    def started(self) -> float:
        return self.unit.started if self.unit else self.container.started if self.container else 0

    @property
    def ended(self) -> float:
        return self.unit.ended if self.unit else self.container.finished if self.container else 0

    @property
    def ending(self) -> str:
        """Such as "status 1" or "signal SIGKILL"."""
        if not self.has_ended:
            return ""
        return (
            self.unit.ending if self.unit else f"status {self.container.exit_code}" if self.container else ""
        )

    @property
    def was_struck_down(self) -> bool:
        """Once and from outside, or by a bug. What it logged before is then no reason."""
        is_once = self.standing.state in ("failed", "died")
        return is_once and not self.fails_at_start and bool(_STRUCK_DOWN.fullmatch(self.ending))

    @property
    def fails_at_start(self) -> bool:
        is_brief = self.has_ended and 0 <= self.ended - self.started < 2
        return is_brief or self.standing.state == "crash-looping"

    @cached_property
    def files(self) -> list[ServiceFile]:
        with suppress(OSError):
            return files.files_of(self.subject)
        return []

    @cached_property
    def differences(self) -> list[Difference]:
        with suppress(OSError):
            found = differences.differences(self.lenses.state_dir, self.subject, self.lenses.mask_file)
            return [each for each in found if not (each.good and each.good.content == UNLOADED)]
        return []

    @cached_property
    def test(self) -> Tested | None:
        return self.test_with({})

    def test_with(self, candidates: dict[str, bytes]) -> Tested | None:
        with suppress(OSError):
            return config_tests.config_test(self.subject, candidates)
        return None

    @cached_property
    def texts(self) -> dict[str, str]:
        """The files that an edit may change, unmasked, the last changed first."""
        found = {}
        for file in self.files:
            with suppress(OSError, UnicodeDecodeError):
                if file.role in EDITABLE and "\0" not in (text := reading.read(file.path).decode()):
                    status = reading.status_of(file.path, follow=True)
                    found[file.path] = status.st_mtime if status else 0, text
        return {path: text for path, (_, text) in sorted(found.items(), key=lambda each: -each[1][0])}

    def is_code(self, path: str) -> bool:
        return any(each.path == path and each.role == "script" for each in self.files)

    def settings(self) -> Iterator[tuple[str, int, str]]:
        """The path, number and text of each line that is no comment."""
        for path, text in self.texts.items():
            for number, line in enumerate(text.split("\n"), 1):
                if line.strip() and not re.match(r"\s*(#(?!!)|;|//)", line):
                    yield path, number, line

    @cached_property
    def lines(self) -> list[Line]:
        """What it has said since about the start of the fault, masked, the latest first."""
        until = self.ended if self.has_ended and self.ended >= self.started else time.time()
        began = max(min(self._trouble_since or until - 60, until) - LEAD_UP, until - LONGEST_LOOK_BACK)
        if self.fails_at_start or not self.has_ended:  # an earlier run may have had other troubles
            began = max(began, min(self.started, until - 5 * self.fails_at_start) - 1)
        said = logs.of_the_fault(self.all_lines(), began, self.lenses.template)
        return [Line(until, self.lenses.mask(text)) for text in self.replies] + said

    def all_lines(self) -> list[Line]:
        found: list[Line] = []
        with suppress(OSError):
            if self.unit:
                written = unit_log.lines(self.subject, MOST_LINES)
                found += self._masked([Line(each.at, each.text) for each in written if _is_of_use(each)])
            elif self.container:
                found += self._masked([Line(each.at, each.text) for each in engine.log_lines(self.subject)])
                checks = (each for each in self.container.health_log if each.status and each.output.strip())
                found += self._masked([Line(each.ended, f"health check: {each.output}") for each in checks])
                found += self._masked([Line(time.time(), self.container.error)] * bool(self.container.error))
        for path in self._log_files():
            with suppress(OSError):
                found += self._masked(logs.tail(path)[-MOST_LINES:])
        return [line for line in found if not (_REQUEST.search(line.text) or self._is_another_sites(line))]

    def _is_another_sites(self, line: Line) -> bool:
        """nginx ends each error of a request with the name that was asked for."""
        asked = re.search(r', host: "([^"]*?)(:\d+)?"', line.text)
        return bool(self.site and asked and asked[1].lower() != self.site)

    def _masked(self, lines: list[Line]) -> list[Line]:
        """Together, so that the middle of a private key is known as such."""
        texts = [" ".join(each.text.split()) for each in lines]
        masked = self.lenses.mask("\n".join(texts)).split("\n")
        masked = masked if len(masked) == len(texts) else [self.lenses.mask(text) for text in texts]
        return [Line(line.at, text[:600]) for line, text in zip(lines, masked, strict=False)]

    def _log_files(self) -> list[str]:
        """Those that it had open, and, for one that never ran, those in its log folders."""
        running = open_logs(self.unit.main_pid) if self.unit and self.unit.main_pid else ()
        known = sorted({*self.scene.logs.get(self.subject, ()), *running})
        if not known and self.has_ended:
            folders = [each.path for each in self.files if each.role == "folder" and "/log/" in each.path]
            known = [
                f"{folder}/{name}"
                for folder in folders
                for name in reading.names_in(folder)
                if name.endswith(".log")
            ][:MOST_LOGS]
        return [path for path in known if "access" not in Path(path).name]

    def said(self, pattern: re.Pattern[str]) -> Iterator[Line]:
        """The lines that match, but for those that it wrote just as well while it worked."""
        for place, line in enumerate(self.lines):
            if pattern.search(line.text) and (line.is_new or place < LAST_WORDS):
                yield line

    def telling(self, count: int = 3) -> list[str]:
        return logs.most_telling(self.lines, count)

    def complaint(self) -> str:
        """Its most telling line, if that sounds like a fault."""
        return next((text for text in self.telling(1) if logs.ALARMING.search(text)), "")

    def needs(self) -> list[str]:
        """The services that it depends on, however deeply, the nearest first."""
        found = [self.subject]
        for subject in found:
            found += [
                each for each in self.scene.needs.get(subject, ()) if is_service(each) and each not in found
            ]
        return found[1:]


def is_service(subject: str) -> bool:
    return subject.startswith(("unit:", "container:"))


def name_of(subject: str) -> str:
    kind, _, name = subject.partition(":")
    return f"the container {name}" if kind == "container" else name


def _is_of_use(line: unit_log.Line) -> bool:
    """systemd's account of starts and ends says nothing that the unit's state does not."""
    if line.by_systemd:
        return not line.job and not re.search(
            r"process exited|Failed with result|restart job|repeated too quickly|Consumed|Deactivated"
            r"|Killing|Sent signal",
            line.text,
        )
    return not line.is_relayed
