"""Where a service would load a file that is not there yet."""

from fnmatch import fnmatchcase

from msgspec import Struct

from machine.known import names
from machine.known.names import base, parent
from machine.known.reading import names_in


class Pattern(Struct, frozen=True):
    glob: str  # only its last part may have wildcards
    role: str  # empty: only a file whose name says that it is a config
    is_foreign: bool = False


def matches(pattern: Pattern) -> dict[str, str]:
    """Roles by path."""
    folder, glob = parent(pattern.glob), base(pattern.glob)
    found = {}
    for name in names_in(folder):
        path, is_hidden = f"{folder}/{name}", name[0] == "." and glob[0] != "."
        if not fnmatchcase(name, glob) or name.startswith((".guardian-", ".#")):
            continue
        if pattern.role and not is_hidden:
            found[path] = pattern.role
        elif not pattern.role and (role := names.role_by_name(path)) in ("config", "environment"):
            found[path] = role
    return found
