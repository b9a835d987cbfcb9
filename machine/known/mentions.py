"""The paths that a config or a script names, in whatever language it is written."""

import re
from collections.abc import Iterator
from typing import NamedTuple

LONGEST_LINE = 2000
_KEY = re.compile(r"""[\s"'<!@$.-]*([\w.-]*)""")
_INCLUDE = re.compile(r"(?i)include\w*|import|conf-(dir|file)")
_ABSOLUTE = re.compile(r"""(?:(?<![\w/.$}):*~-])|(?<=unix:)|(?<=:///))/[\w.@+*-][^\s"'`;,=(){}<>$:|&\\]*""")
_WORD = re.compile(r"""[^\s"';,=(){}<>\[\]]+""")
_RELATIVE = re.compile(r"""["'\s=](\.?/?[\w.-]+(?:/[\w.-]+)*\.(?:conf|cfg|ini|toml|ya?ml|json|env))\b""")
_WEB_ROOT = re.compile(r"(?i)(?:^|[\s;{.])(?:root|alias|document-?root)[\s=*\"']+$")
_URL_PATH = re.compile(r"(?i)\b(?:location|rewrite|return|try_files|error_page|redirect\w*)\s[^;{]*$")


class Mention(NamedTuple):
    path: str  # perhaps relative, or a glob
    how: str  # "include", "web root" or "name"


def mentions(text: str, is_script: bool = False) -> Iterator[Mention]:
    for whole in text.splitlines():
        line = whole.strip()[:LONGEST_LINE]
        if not line or line.startswith(("#", ";", "//")):
            continue
        line = re.split(r"\s#", line, maxsplit=1)[0]
        if not is_script and (included := list(_included(line))):
            yield from (Mention(path, "include") for path in included)
            continue
        for match in _ABSOLUTE.finditer(line):
            before = line[: match.start()]
            if not _URL_PATH.search(before):
                yield Mention(match[0], "web root" if _WEB_ROOT.search(before) else "name")
        yield from (Mention(path, "name") for path in _RELATIVE.findall(line) if path[0] != "/")


def _included(line: str) -> Iterator[str]:
    for statement in re.split(r"[;{]", line):
        if (key := _KEY.match(statement)) and _INCLUDE.fullmatch(key[1]):
            yield from (word for word in _WORD.findall(statement, key.end()) if word != ":")
