"""A misspelt word or a missing mark in a config that its program refuses."""

import json
import re
import stat
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from machine.causes.base import Cause
from machine.causes.service import Service
from machine.causes.signs import gist
from machine.causes.typos import WORD, Slip, nearest, suspect
from machine.known.config_tests import Tested

MOST_TRIES = 12  # of a program's own test
MOST_PROGRAM_BYTES = 24 << 20
_PARSERS = {".json": json.loads, ".toml": tomllib.loads}
_ADVICE = "Correct that line, and start it again."


def refused_config(service: Service) -> Cause | None:
    """A config that its test refuses. An edit is offered only if that test then passes."""
    if not (test := service.test or _parsed(service, {})) or test.passed:
        return None
    output = service.lenses.mask(test.output).strip()
    complaint = next((line for line in output.splitlines() if test.path and test.path in line), output)
    complaint = complaint.partition("\n")[0]
    text = f"{service.name} has an error in its config: {gist(complaint)}"
    cause = Cause(text, (f"{test.command}: {output}",), _ADVICE, blames=service.subject)
    slips = [
        *_misspellings(service, output, test.path, test.line),
        *_punctuation(service, test.path, test.line),
    ]
    passing = next((slip for slip in slips[:MOST_TRIES] if _passes_with(service, slip)), None)
    if not passing:  # of the words that it lists, only one may fit
        fitting = [
            slip for slip in list(_suggested(service, complaint))[:MOST_TRIES] if _passes_with(service, slip)
        ]
        passing = fitting[0] if len(fitting) == 1 else None
    if passing:
        return replace(
            cause, options=(passing.option(service, f"{test.command} passes with it", certain=True),)
        )
    return replace(cause, suspect=suspect(service, test.path, test.line))


def _passes_with(service: Service, slip: Slip) -> bool:
    lines = service.texts[slip.path].split("\n")
    lines[slip.number - 1] = lines[slip.number - 1].replace(slip.wrong, slip.right, 1)
    text = "\n".join(lines)
    tried = (
        service.test_with({slip.path: text.encode()}) if service.test else _parsed(service, {slip.path: text})
    )
    return bool(tried and tried.passed)


def _parsed(service: Service, candidates: dict[str, str]) -> Tested | None:
    """Stands in for a test, but only if the program itself speaks of that file or its format."""
    said, tested = "\n".join(service.telling(5)).lower(), None
    for path, text in (service.texts | candidates).items():
        suffix = Path(path).suffix
        if suffix in _PARSERS and (suffix[1:] in said or Path(path).name.lower() in said):
            command = f"reading it as {suffix[1:].upper()}"
            try:
                _PARSERS[suffix](text.removeprefix("\ufeff"))
            except (ValueError, RecursionError) as error:
                line = re.search(r"line (\d+)", str(error))
                return Tested(False, command, f"{path}: {error}", path, int(line[1]) if line else 0)
            tested = Tested(True, command, "")
    return tested


def with_word_mended(service: Service, cause: Cause) -> Cause:
    """For a program that has no test, and only says what it dislikes when it starts."""
    said = "\n".join(service.telling(5))
    configs = [path for path in service.texts if not service.is_code(path)]
    path = next((path for path in configs if Path(path).name in said), "")
    places = [rf"{re.escape(Path(path).name)}\W+(?:line )?(\d+)"] * bool(path) + [r"\bat line (\d+)"]
    found = next(filter(None, (re.search(place, said) for place in places)), None)
    number = int(found[1]) if found else 0
    # With no test to bear it out, a value is corrected only to one that the program names.
    slips = _misspellings(service, said, path, number)
    if slip := next(
        (each for each in slips if _is_key(service, each) or re.search(rf"\b{each.right}\b", said)), None
    ):
        reason = f"the program knows {slip.right}, and not {slip.wrong}"
    elif re.search(r"quot|matching", said) and (slip := next(_open_quotes(service, path), None)):
        reason = "its quote is never closed"
    else:
        return replace(cause, suspect=suspect(service, path, number))
    text = f"{cause.text}; see line {slip.number} of {slip.path}"
    return replace(cause, text=text, options=(slip.option(service, reason, certain=True),), advice=_ADVICE)


def _is_key(service: Service, slip: Slip) -> bool:
    return WORD.findall(service.texts[slip.path].split("\n")[slip.number - 1])[:1] == [slip.wrong]


def _config_lines(service: Service) -> Iterator[tuple[str, int, str]]:
    """Without the comments at their ends."""
    for path, number, line in service.settings():
        if not service.is_code(path) and (said := line.partition(" #")[0].strip()):
            yield path, number, said


def _misspellings(service: Service, complaint: str, path: str, number: int) -> Iterator[Slip]:
    """Words that the program lacks, beside which it has a near one, and of which it complains."""
    known, named = _vocabulary(service), set(WORD.findall(re.sub(r"/\S+", "", complaint)))
    for file, at, line in _config_lines(service):
        is_pointed_at = at == number and path in (file, "")
        for word in WORD.findall(re.sub(r"/\S+", "", line)):  # a path is no word of the program's
            if word not in known and word.lower() not in known and line.count(word) == 1:
                meant = known if is_pointed_at or word in named else known & named
                right = nearest(word, (each for each in meant if abs(len(each) - len(word)) <= 3), 0.79)
                if right and right.lower() != word.lower().rstrip("0123456789"):
                    yield Slip(file, at, word, right)


def _suggested(service: Service, complaint: str) -> Iterator[Slip]:
    """A complaint may quote the word that is wrong, and then list those that are right."""
    if found := re.search(r"['\"`]([\w-]+)['\"`](.*)", complaint):
        places = [each for each in _config_lines(service) if found[1] in WORD.findall(each[2])]
        for path, number, _ in places if len(places) == 1 else ():
            listed = WORD.findall(re.sub(r"/\S+", "", found[2]))
            yield from (Slip(path, number, found[1], word) for word in dict.fromkeys(listed))


def _vocabulary(service: Service) -> set[str]:
    """A program holds the words of its config, and a config's comments often show them too."""
    programs = {each.program for each in service.unit.commands} if service.unit else set()
    programs |= {service.test.command.partition(" ")[0]} if service.test else set()
    words = {word for program in programs for word in _words_in(Path(program))}
    for path, text in service.texts.items():
        words.update(
            WORD.findall(text if service.is_code(path) else "\n".join(re.findall(r"(?m)^\s*[#;].*", text)))
        )
    return words


def _words_in(program: Path) -> list[str]:
    """Only of one that all may read, as any account's unit may name any file."""
    with suppress(OSError):
        is_interpreter = re.fullmatch(r"python[\d.]*|(ba|da)?sh|perl|node|ruby|env|kill", program.name)
        is_public = all(each.stat().st_mode & stat.S_IROTH for each in (program, *program.resolve().parents))
        if is_public and program.is_file() and not is_interpreter:
            with program.open("rb") as file:
                return WORD.findall(file.read(MOST_PROGRAM_BYTES).decode("latin-1"))
    return []


def _open_quotes(service: Service, path: str) -> Iterator[Slip]:
    for file, number, line in _config_lines(service):
        if path in (file, "") and (quote := next((each for each in "\"'" if line.count(each) % 2), "")):
            yield Slip(file, number, line, re.sub(r"[;,]?$", rf"{quote}\g<0>", line, count=1))


def _punctuation(service: Service, path: str, number: int) -> Iterator[Slip]:
    """At the line that is complained of and the two before, since a missing mark is noticed late."""
    near = [each for each in _config_lines(service) if each[0] == path and each[1] <= number][-3:]
    for file, at, line in reversed(near):
        closed = [line + mark for mark in ";,"] if line[-1] not in ";{}," else []
        without_stray_marks = (
            re.sub(r"^[^\w}<\[\"'/]+\s*", "", line),
            re.sub(r"(?<=[;{}])\S$", "", line),
            re.sub(r",(\s*[}\]]*)$", r"\1", line),
        )
        tried = dict.fromkeys([*closed, *without_stray_marks])
        yield from (Slip(file, at, line, each) for each in tried if each != line)
    yield from _open_quotes(service, path) if path else ()
