"""What like lines have in common: their template, and the places in which they may differ."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from sensors.logs import variables
from sensors.logs.logfile import count_lines

MAX_TEMPLATE = 300  # characters
RUN = 24  # like lines from which it pays to learn their shape
NO_REQUEST = (b"", b"")

LOOKED_AT = 1000  # bytes at the start of a line
# What may stand where a variable stood: the first of these that fits it.
_SLOTS = [
    re.compile(rb"[0-9][0-9.:,TZ-]*"),
    re.compile(rb"[a-fA-F:-]*[0-9][0-9a-fA-F.:-]*"),
    re.compile(rb"[A-Za-z]*[0-9][0-9A-Za-z]*(?:[.:,-][A-Za-z]*[0-9][0-9A-Za-z]*)*"),
]
_HEX = b"0123456789abcdefABCDEF"

_FOLDER = rb'/(?:[A-Za-z_.~-]{1,40}+/|[A-Za-z_-]{1,40}+(?=[ ?"]))?'
_SECTION = rb"(?P<section>%s)" % _FOLDER
_CLF = re.compile(
    rb'\] "(?P<method>[A-Z]++) %s[^"\n]*?(?P<end>(?: HTTP/[0-9.]++)?" (?P<status>\d{3}) )' % _SECTION
)
# A line's method and section, and its protocol and status. [^"] is quicker than [^"\n]; if it runs into
# the next line, there are fewer keys than lines.
_REQUEST_KEY = re.compile(
    rb'[^"]*+(?:(?<=\] )"([A-Z]++ %s)[^"]*+" \d\d\d (?<=( HTTP/\d\.\d" \d\d\d )))?+.*+\n' % _FOLDER
)
_JSON_PARTS = [
    re.compile(rb'"(?:status|DownstreamStatus)":(?P<part>\d{3})\b'),
    re.compile(rb'"(?:method|RequestMethod)":"(?P<part>[A-Z]++)"'),
    re.compile(rb'"(?:uri|RequestPath)":"(?P<part>%s)' % _FOLDER),
]


class Slot(NamedTuple):
    start: int
    end: int
    pattern: bytes

    def overlaps(self, spans: Iterable[tuple[int, int]]) -> bool:
        return any(start < self.end and self.start < end for start, end in spans)


def template(line: bytes) -> str:
    """What varies becomes #. An access line is its status, method and first folder."""
    if match := _CLF.search(line):
        parts = match.group("status", "method", "section")
    elif found := _json_request(line):
        parts = tuple(match["part"] for match in found)
    else:
        return variables.blanked(line[:LOOKED_AT])[:MAX_TEMPLATE]
    return b" ".join(parts).decode() + ("*" if parts[2].endswith(b"/") else "")


def is_request(line: bytes) -> bool:
    """Whether all lines that differ from it only in its `slots` share its status and method."""
    return bool(_CLF.search(line) or _json_request(line))


def request_keys(block: bytes) -> list[tuple[bytes, bytes]]:
    """A key for each line of a common access log. Lines with one key have one template.

    A line that is no ordinary request gets NO_REQUEST. Another kind of log gives no keys.
    """
    is_access_log = _CLF.search(block, 0, LOOKED_AT)
    keys = _REQUEST_KEY.findall(block) if is_access_log else []
    return keys if keys and len(keys) == count_lines(block) else []


def slots(line: bytes) -> list[Slot]:
    """Where other lines with this one's template may differ from it, in order."""
    if match := _CLF.search(line):
        return [
            Slot(0, match.start(), rb'[^"\n]*'),
            Slot(match.end("section"), match.start("end"), _rest_of_path(match["section"])),
            Slot(match.end(), len(line), rb".*"),
        ]
    if found := _json_request(line):
        free, position = [], 0
        for match in sorted(found, key=re.Match.start):
            free.append(Slot(position, match.start(), rb".*"))
            position = match.end()
            if match is found[-1] and (quote := line.find(b'"', position)) >= 0:
                free.append(Slot(position, quote, _rest_of_path(match["part"])))
                position = quote + 1
        return [*free, Slot(position, len(line), rb".*")]
    free = _numbers(line[:LOOKED_AT].translate(variables.ZEROED))
    return free if len(line) <= LOOKED_AT else [*free, Slot(LOOKED_AT, len(line), rb".*")]


def sorted_by_kind(block: bytes) -> list[list[bytes]]:
    """A quick guess at which lines are alike. A wrong guess costs time only."""
    lines = block.split(b"\n")[:-1]
    kinds = block.translate(None, _HEX).split(b"\n")[:-1]
    return [part for group in _grouped(kinds, lines) for part in _sorted_by_code(group)]


def _grouped(kinds: list[Any], lines: list[bytes]) -> list[list[bytes]]:
    if kinds.count(kinds[0]) == len(lines):
        return [lines]
    groups = defaultdict(list)
    for kind, line in zip(kinds, lines, strict=True):
        groups[kind].append(line)
    return list(groups.values())


def _sorted_by_code(lines: list[bytes]) -> list[list[bytes]]:
    first = lines[0][:LOOKED_AT]
    if len(lines) < RUN or is_request(first) or not (spans := variables.codes(first)):
        return [lines]
    leads = {re.escape(first[max(0, start - 5) : start]) for start, _ in spans}
    codes = re.findall(rb"(?:%s)(-?\w+)" % b"|".join(leads), b"\n".join(lines))
    each, rest = divmod(len(codes), len(lines))
    if rest or not each:
        return [lines]
    return _grouped(codes if each == 1 else list(zip(*[iter(codes)] * each, strict=True)), lines)


def _json_request(line: bytes) -> list[re.Match[bytes]]:
    if b'"request":{' not in line and b'"DownstreamStatus":' not in line:
        return []
    found = [match for part in _JSON_PARTS if (match := part.search(line))]
    return found if len(found) == len(_JSON_PARTS) else []


@functools.lru_cache(maxsize=128)
def _numbers(line: bytes) -> list[Slot]:
    slots = [
        Slot(*match.span(2), slot.pattern)
        for match in variables.NUMBER.finditer(line)
        if (slot := next((slot for slot in _SLOTS if slot.fullmatch(match[2])), None))
    ]
    # A code stays as it is, and so does a number where another line could have a code.
    probe = bytearray(line)
    for start, end, _ in slots:
        probe[start:end] = b"500".ljust(end - start)[: end - start]
    codes = variables.codes(line) + variables.codes(bytes(probe))
    return [slot for slot in slots if not slot.overlaps(codes)]


def _rest_of_path(section: bytes) -> bytes:
    if section == b"/":  # anything that does not begin a section
        return rb'(?:\?[^"\n]*|[A-Za-z_.~-]*[0-9%][^"\n]*|[A-Za-z_~-]*\.[A-Za-z_.~-]*(?:\?[^"\n]*)?)?'
    return rb'[^"\n]*' if section.endswith(b"/") else rb'(?:\?[^"\n]*)?'
