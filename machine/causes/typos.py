"""A wrong path, address or limit in a config that never worked, where the host shows what was meant."""

import difflib
import pwd
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from machine import sockets
from machine.causes.base import Cause, Option, Suspect
from machine.causes.service import Service
from machine.known.reading import names_in, status_of

MOST_SHOWN = 30  # lines, to a model
LOW_FILE_LIMIT, USUAL_FILE_LIMIT = 1024, 65536
WORD = re.compile(r"[A-Za-z][\w-]{2,40}")


class Slip(NamedTuple):
    path: str
    number: int
    wrong: str
    right: str

    def option(self, service: Service, reason: str, certain: bool) -> Option:
        where = {"subject": service.subject, "path": self.path, "line": self.number}
        return Option("edit", where | {"find": self.wrong, "text": self.right}, reason, certain)


def nearest(word: str, known: Iterable[str], cutoff: float = 0.75) -> str:
    close = difflib.get_close_matches(word, [each for each in known if each != word], 1, cutoff)
    return close[0] if close else ""


def _places(service: Service, text: str) -> list[tuple[str, int]]:
    pattern = re.compile(
        rf"(?<![\w.-]){re.escape(text)}(?![\w.-])" if text[0] != "/" else rf"{re.escape(text)}(?![\w.-])"
    )
    return [(path, number) for path, number, line in service.settings() if pattern.search(line)]


def _mended(
    service: Service, cause: Cause, wrong: str, right: str, reason: str, certain: bool = True
) -> Cause:
    """The cause, with the line that holds the wrong text, and its edit if the right text is known."""
    if not (places := _places(service, wrong)):
        return cause
    path, number = places[0]
    text = f"{cause.text}; line {number} of {path} names it"
    slips = [Slip(path, number, wrong, right)] * bool(right)
    options = tuple(slip.option(service, reason, certain and len(places) == 1) for slip in slips)
    return replace(cause, text=text, options=options, suspect=suspect(service, path, number))


def with_path_mended(service: Service, cause: Cause, path: str) -> Cause:
    """Only a name beside it that is all but the same counts. A data folder is never swapped for another."""
    gone = next(
        step for step in [*reversed(Path(path).parents), Path(path)] if not status_of(str(step), follow=True)
    )
    rest, beside = Path(path).relative_to(gone), []
    for name in difflib.get_close_matches(gone.name, names_in(str(gone.parent), 5000)):
        with suppress(OSError):
            beside += [name] * bool(status_of(str(gone.parent / name / rest), follow=True))
    right = nearest(
        gone.name, (name for name in beside if not re.search(r"[._~-](old|bak|orig|\d+)$|~$", name))
    )
    wrong = str(gone) if _places(service, str(gone)) else gone.name
    reason = f"{gone.parent / right} exists"
    mended = _mended(service, cause, wrong, right and wrong.removesuffix(gone.name) + right, reason)
    if right:
        return replace(mended, grounds=(*mended.grounds, reason))
    return replace(mended, suspect=None, needs_person=True)


def with_address_mended(service: Service, cause: Cause, address: str, listening: dict[str, str]) -> Cause:
    """`listening` says who is at each address that the service may have been meant to use."""
    kind, _, wrong = address.partition(":")
    alike = {each.partition(":")[2]: who for each, who in listening.items() if each.startswith(f"{kind}:")}
    lines = " ".join(
        f"{Path(path).name} {line}" for path, _, line in service.settings() if wrong in line
    ).lower()
    named = [
        each
        for each, who in alike.items()
        if re.split(r"[\W_]", who.removeprefix("the container "))[0][:5] in lines
    ]
    if kind == "port":
        close = [each for each in alike if _is_one_key_off(wrong, each)]
    else:
        close = [each for each in [nearest(wrong, alike)] if each]
    choices = [each for each in close if each in named] or named or close
    grounds = tuple(f"{alike[each]} listens on {kind} {each}" for each in (choices or alike))[:6]
    right = choices[0] if len(choices) == 1 else ""
    cause = replace(cause, grounds=cause.grounds + grounds)
    return _mended(
        service, cause, wrong, right, grounds[0] if right else "", certain=right in named and right in close
    )


def _is_one_key_off(wrong: str, right: str) -> bool:
    if len(wrong) == len(right):
        differing = sum(a != b for a, b in zip(wrong, right, strict=True))
        return differing == 1 or (differing == 2 and sorted(wrong) == sorted(right))
    short, long = sorted((wrong, right), key=len)
    return any(long[:n] + long[n + 1 :] == short for n in range(len(long)))


def with_host_mended(service: Service, cause: Cause, said: str, listener: sockets.Listener) -> Cause | None:
    """The port is right, and nobody listens at the address before it."""
    hosts = [
        host
        for host in re.findall(r"\b127\.\d+\.\d+\.\d+\b", re.sub(r"client: \S+", "", said))
        if host != listener.host
    ]
    if not hosts or listener.host in sockets.EVERYWHERE or ":" in listener.host:
        return None
    reason = f"port {listener.port} is open at {listener.host}, not at {hosts[0]}"
    cause = replace(cause, text=f"{service.name} connects to {hosts[0]}, but {reason}")
    return _mended(service, cause, hosts[0], listener.host, reason)


def with_limit_raised(service: Service, cause: Cause) -> Cause:
    for path, number, line in service.settings():
        found = re.match(r"\s*(?:LimitNOFILE\s*=|worker_rlimit_nofile)\s*((\d+)(?::\d+)?)", line)
        if found and int(found[2]) < LOW_FILE_LIMIT:
            option = Slip(path, number, found[1], str(USUAL_FILE_LIMIT)).option(
                service, "that limit is very low", True
            )
            return replace(cause, text=f"{cause.text}, set in {path}", options=(option,))
    return replace(cause, options=(Option("restart", {"subject": service.subject}, "a restart closes them"),))


def cannot_start(service: Service) -> Cause | None:
    """What systemd's own exit statuses say."""
    if not (unit := service.unit):
        return None
    if service.ending == "status 217" and unit.account not in (
        accounts := [each.pw_name for each in pwd.getpwall()]
    ):
        cause = Cause(
            f"{service.name} is to run as the user {unit.account}, who does not exist", blames=service.subject
        )
        right = nearest(unit.account, accounts)
        mended = _mended(
            service,
            replace(cause, advice="Add that account, or correct User=."),
            unit.account,
            right,
            f"{right} exists",
        )
        return mended if right else replace(mended, needs_person=True)
    for path, text in service.texts.items() if service.has_ended and not service.was_struck_down else ():
        if re.match(r"#![^\n]*\r\n", text):
            option = Option(
                "edit", {"subject": service.subject, "path": path, "line_ends": "lf"}, "Linux needs LF", True
            )
            text = f"{service.name} cannot run {path}, which has Windows line ends (CRLF)"
            return Cause(
                text, tuple(service.telling(1)), "Convert it to LF.", (option,), blames=service.subject
            )
    return None


def suspect(service: Service, path: str | None, number: int | None = 0) -> Suspect | None:
    """The lines around one, or else those of the file that the complaint has most words in common with."""
    named = set(WORD.findall(" ".join(service.telling(3))))
    settings = [
        each for each in service.settings() if each[0] == path or (not path and not service.is_code(each[0]))
    ]
    if not settings:
        return None
    if not number:
        path, number, _ = max(settings, key=lambda each: len(named & set(WORD.findall(each[2]))))
    assert path and number
    numbers = sorted((at for file, at, _ in settings if file == path), key=lambda at: abs(at - number))
    masked = service.lenses.mask_file(Path(path).name, service.texts[path]).split("\n")
    shown = sorted(numbers if len(numbers) <= MOST_SHOWN else numbers[:11])
    return Suspect(
        service.subject, path, tuple(f"{at}: {masked[at - 1][:200]}" for at in shown if at <= len(masked))
    )
