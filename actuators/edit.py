"""Changes one line of a service's config, or a script's line ends."""

from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from actuators.base import Arguments, Refused
from actuators.files.showing import shown_diff
from actuators.files.splices import Splice, spliced
from actuators.files.swaps import Swap
from actuators.files.text import Text, decode
from actuators.mending import THEN, Mending
from machine.known.config_tests import config_test
from machine.known.differences import out_of_bounds
from machine.known.diffs import MASK, compare
from machine.known.entries import see
from machine.known.files import Search, ServiceFile
from machine.known.good import digest
from machine.known.names import base, is_shared, parent
from machine.known.reading import read, real
from machine.known.service import Service
from machine.space.mounts import is_under
from plumbing.tools import Schema, schema
from state.records import Preview

MOST_LINES = 5
MOST_CHARS = 1000


class Request(Struct, omit_defaults=True, forbid_unknown_fields=True):
    subject: str
    path: str
    line: int | None = None
    text: str | None = None
    find: str | None = None
    line_ends: Literal["lf"] | None = None


class EditActuator(Mending):
    does = "Change one line of a service's config, and reload or restart it."

    def parameters(self) -> Schema:
        def text(description: str) -> Schema:
            return {"type": "string", "description": description}

        return schema(
            {"subject": text("Such as unit:nginx.service"), "path": text("The file's full path.")},
            {
                "line": {"type": "integer", "description": "The line's number."},
                "text": text("The whole new text of that line. Empty removes the line."),
                "find": text("Only to replace a part of the line: that part."),
                "line_ends": {"type": "string", "enum": ["lf"], "description": "Instead: turn CRLF into LF."},
                "then": THEN,
            },
        )

    def reach(self) -> set[str]:
        return {"edit the config of any service"}

    def objection(self, preview: Preview) -> str:
        return super().objection(preview) or "an edit always needs approval"

    def propose(self, service: Service, arguments: Arguments) -> Preview:
        request = _request(arguments)
        file = _file(service, request)
        path, seen = file.path, see(file.path, file.role)
        if seen.entry is None or seen.data is None:
            raise Refused(f"{path} cannot be read")
        if reason := out_of_bounds(path, seen.data):
            raise Refused(f"{path} is not edited: {reason}")
        after = self._edited(request, path, seen.data)
        if after == seen.data:
            raise Refused(f"this would change nothing in {path}")
        shown = compare(path, file.role, seen.data, after, self.context.mask_file)
        if shown.loses_secret:
            raise Refused(
                "this would change or remove a secret; replace only another part of the line, with find"
            )
        if (tested := config_test(service.subject, {path: after})) and not tested.passed:
            raise Refused(f"with this edit, {self.complaint(tested)}")
        does = f"turn the line ends of {path} into LF"
        if request.line:
            does = f"{'change' if request.text or request.find else 'remove'} line {request.line} of {path}"
        diff = shown.diff
        if file.role == "environment" and request.line:  # whoever approves must see what is written
            diff += f"\\ The new text is: {self.context.mask_file(path, request.text or '')}\n"
        swap = Swap(path, seen.entry, replace(seen.entry, content=digest(after)))
        doubts = [
            f"only an account that does not own {path} says that it is this service's"
        ] * file.is_foreign
        exact = msgspec.to_builtins(replace(request, subject=service.subject, path=path))
        return self.previewed(service, exact, does, diff, [swap], doubts)

    def new_text(self, preview: Preview, swap: Swap) -> bytes:
        return self._edited(_request(preview.arguments), swap.path, read(swap.path))

    def _edited(self, request: Request, path: str, before: bytes) -> bytes:
        if request.line is None:
            return before.replace(b"\r\n", b"\n")
        try:
            splices = _splices(request, request.line, before)
        except UnicodeError:
            raise Refused("the new text cannot be written in the file's encoding") from None
        after = spliced(before, splices)
        if decode(after).count(MASK[:-1]) > decode(before).count(MASK[:-1]):
            raise Refused(f"{MASK} only hides a secret from you; replace another part of the line, with find")
        shown_diff(path, before, splices, lambda text: self.context.mask_file(path, text))  # it may refuse
        return after


def _request(arguments: Arguments) -> Request:
    try:
        request = msgspec.convert(arguments, Request, strict=False)
    except msgspec.ValidationError as error:
        raise Refused(f"bad arguments: {error!s:.200}") from None
    if request.line_ends and not (request.line or request.text or request.find):
        return Request(request.subject, request.path, line_ends="lf")
    if request.line is None or request.text is None:
        raise Refused("give line and text, or else line_ends")
    text = request.text.replace("\r\n", "\n").removesuffix("\n")
    if len(text) > MOST_CHARS or text.count("\n") >= MOST_LINES:
        raise Refused(f"text may have at most {MOST_LINES} lines and {MOST_CHARS} characters")
    if not text.replace("\n", "").replace("\t", "").isprintable():
        raise Refused("text may hold no control characters")
    return Request(request.subject, request.path, request.line, text, request.find or None)


def _file(service: Service, request: Request) -> ServiceFile:
    roles = "config", "unit", "environment", *["script"] * bool(request.line_ends)
    files = [
        each for each in Search(service).files.values() if each.role in roles and real(each.path) == each.path
    ]
    # Root often puts a file of its own among the configs that the service's account owns.
    folders = {parent(each.path) for each in files if each.role == "config" and not each.is_foreign}
    folders = {each for each in folders if not is_shared(each)}
    own = [each for each in files if not each.is_foreign or is_under(each.path, folders)]
    named = [each for each in own if request.path == base(each.path) or real(request.path) == each.path]
    if len(named) != 1:
        listed = ", ".join(each.path for each in own[:12] if not out_of_bounds(each.path))
        raise Refused(f"{request.path:.200} is no config of {service.key}, which has: {listed or 'none'}")
    return named[0]


def _splices(request: Request, number: int, before: bytes) -> list[Splice]:
    text, new = Text(before), request.text or ""
    lines = text.plain.removesuffix("\n").split("\n")
    if not 1 <= number <= len(lines) + 1:
        raise Refused(f"line must be from 1 to {len(lines)}, or {len(lines) + 1} to add one")
    at = sum(len(line) + 1 for line in lines[: number - 1])
    if number > len(lines):
        start = "\n" * (not text.plain.endswith("\n"))
        return list(text.in_bytes([Splice(len(text.plain), "", f"{start}{new}\n" if new else "")]))
    old = lines[number - 1]
    if request.find:
        if request.find not in old:
            raise Refused(f"line {number} does not hold the text of find")
        new = old.replace(request.find, new, 1)
    elif not new:
        old = text.plain[at : at + len(old) + 1]
    elif not new[0].isspace() and not request.path.endswith((".yaml", ".yml")):
        new = old[: len(old) - len(old.lstrip())] + new  # a model often leaves the indent out
    return list(text.in_bytes([Splice(at, old, new)]))
