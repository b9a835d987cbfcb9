"""Turns a patch's untrusted arguments into a checked preview."""

from collections.abc import Callable, Iterable
from itertools import groupby, islice
from pathlib import Path

import msgspec
from msgspec import Struct

from actuators.base import Arguments, Context, Refused
from actuators.files import disk
from actuators.files.showing import shown_diff
from actuators.files.splices import Splice, digest, spliced
from actuators.files.text import Text, decode
from actuators.files.tree import Tree
from plumbing import syntax
from plumbing.edits import Edit
from state.records import Preview

MASK = "[masked"
MAX_FILES = 500
MAX_SPLICES = 5000
MAX_CHANGED_BYTES = 256 << 10


class PatchArguments(Struct, omit_defaults=True, forbid_unknown_fields=True):
    path: str | None = None
    find: str | None = None
    replace: str | None = None
    sed: str | None = None
    edits: list[Edit] | None = None


class FileChange(Struct, frozen=True):
    name: str
    before: str  # digests
    after: str
    splices: list[Splice]


def changes_in(preview: Preview) -> list[FileChange]:
    return msgspec.convert(preview.plan["files"], list[FileChange])


class Planner:
    def __init__(self, tree: Tree, context: Context, timeout: float) -> None:
        self.tree = tree
        self.children, self.mask, self.mask_file = context.children, context.mask, context.mask_file
        self.timeout = timeout

    def preview(self, arguments: Arguments) -> Preview:
        try:
            request = self._normalised(msgspec.convert(arguments, PatchArguments))
            planned = self._plan(request)
        except msgspec.ValidationError as error:
            raise Refused(f"bad arguments: {error!s:.200}") from error
        except UnicodeError as error:
            raise Refused(f"the new text cannot be written in the file's encoding: {error}") from error
        changes = [change for change, _ in planned]
        return Preview(
            arguments=msgspec.to_builtins(request),
            targets=tuple(f"file:{self.tree.resolve(change.name)}" for change in changes),
            summary=_summary(request, changes, self.mask),
            result=digest(" ".join(change.after for change in changes).encode()),
            diff="".join(diff for _, diff in planned),
            plan=msgspec.json.decode(msgspec.json.encode({"files": changes})),
        )

    def _normalised(self, request: PatchArguments) -> PatchArguments:
        if request.edits:
            if request.path or request.find or request.replace or request.sed:
                raise Refused("edits takes no other argument")
            if len(request.edits) > MAX_SPLICES or len({edit.path for edit in request.edits}) > MAX_FILES:
                raise Refused(f"one change has at most {MAX_SPLICES} edits in {MAX_FILES} files")
            edits = {msgspec.structs.replace(edit, path=self._edited(edit.path)) for edit in request.edits}
            return PatchArguments(edits=sorted(edits))
        name = self.tree.name(self.tree.resolve(request.path or ""))
        script = (request.sed or "").strip()
        if "\0" in script + (request.replace or ""):
            raise Refused("a patch cannot hold a NUL character")
        if script and not request.find and not request.replace:
            return PatchArguments(name, sed=script)
        if request.find and request.replace is not None and not script:
            return PatchArguments(name, request.find, request.replace)
        raise Refused("give either find and replace, or sed")

    def _edited(self, path: str) -> str:
        relative = self.tree.name(Path(path)) if path.startswith("/") else path
        return self.tree.name(self.tree.resolve(relative))

    def _plan(self, request: PatchArguments) -> list[tuple[FileChange, str]]:
        if request.edits:
            return [
                self._check(name, self._read(name), (Splice(e.at, e.find, e.replace) for e in edits))
                for name, edits in groupby(request.edits, lambda edit: edit.path)
            ]
        assert request.path
        before = self._read(request.path)
        text = Text(before)
        if "\0" in text.plain:
            raise Refused(f"{request.path} is not a text file")
        found = (
            text.sed(request.sed) if request.sed else text.replace(request.find or "", request.replace or "")
        )
        return [self._check(request.path, before, found)]

    def _read(self, name: str) -> bytes:
        path = self.tree.resolve(name)
        disk.require_replaceable(path)
        return disk.read(path)

    def _check(self, name: str, before: bytes, found: Iterable[Splice]) -> tuple[FileChange, str]:
        splices, size = [], 0
        for splice in islice(found, MAX_SPLICES + 1):
            splices.append(splice)
            size += len(splice.old) + len(splice.new)
            if len(splices) > MAX_SPLICES or size > MAX_CHANGED_BYTES:
                raise Refused(f"too large: at most {MAX_SPLICES} places and {MAX_CHANGED_BYTES >> 10} KiB")
        after = spliced(before, splices)
        if after == before:
            raise Refused(f"this would change nothing in {name}")
        if len(after) > disk.MAX_BYTES:
            raise Refused(f"{name} would grow past {disk.MAX_BYTES >> 20} MiB")
        old, new = decode(before), decode(after)
        if new.count(MASK) > old.count(MASK):
            raise Refused(f"{MASK}...] only hides a secret from you; leave that text out of the change")
        self._require_syntax(name, old, new)
        shown = shown_diff(name, before, splices, lambda text: self.mask_file(name, text))
        return FileChange(name, digest(before), digest(after), splices), shown

    def _require_syntax(self, name: str, before: str, after: str) -> None:
        suffix = Path(name).suffix.lower()
        if suffix not in syntax.PARSERS:
            return
        arguments = {"suffix": suffix, "before": before, "after": after}
        try:
            fault = self.children.call("plumbing.syntax:new_fault", arguments, self.timeout)
        except (TimeoutError, ChildProcessError) as error:
            raise Refused(f"the syntax of {name} could not be checked: {error}") from error
        if fault:
            raise Refused(f"{name} would no longer parse: {self.mask(fault):.200}")


def _summary(request: PatchArguments, changes: list[FileChange], mask: Callable[[str], str]) -> str:
    where = changes[0].name if len(changes) == 1 else f"{len(changes)} files"
    if request.sed:
        return f"edit {where} with sed {_quoted(mask(request.sed))}"
    pairs = {(edit.find, edit.replace) for edit in request.edits or ()}
    if len(pairs) > 1:
        return f"make {len(request.edits or ())} edits in {where}"
    find, replace = pairs.pop() if pairs else (request.find, request.replace)
    return f"replace {_quoted(mask(find or ''))} with {_quoted(mask(replace or ''))} in {where}"


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")
