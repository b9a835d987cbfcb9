"""The built-in tables as TOML, with their comments, for an owner who wants to change one."""

import re
import tomllib
from collections.abc import Iterator

from guardian.config import discovery
from guardian.config.tables import Table
from guardian.setup.inline_toml import inline_toml

# A table starts at the comments just above its header.
_START = re.compile(r"^(?:#.*\n+)*\[(sensor|rule|action)\.([\w-]+)\].*\n", re.M)


def as_toml(tables: dict[str, dict[str, Table]]) -> Iterator[str]:
    """One piece for each of these tables, with the keys that `[discover]` gave it."""
    for path in sorted(discovery.FILES.glob("*.toml")):
        text = path.read_text()
        starts = list(_START.finditer(text))
        for start, end in zip(starts, [*(each.start() for each in starts[1:]), len(text)], strict=True):
            kind, name = start.groups()
            if (table := tables[kind].get(name)) is None:
                continue
            written, body = tomllib.loads(text[start.start() : end])[kind][name], text[start.end() : end]
            if any(table[key] != value for key, value in written.items()):
                written, body = {}, ""
            added = "".join(
                f"{key} = {inline_toml(value)}\n" for key, value in table.items() if key not in written
            )
            own, header, inner = body.rstrip().partition("\n[")  # the added keys go before any inner table
            yield "\n".join(
                filter(None, [start[0].rstrip(), own.rstrip(), added.rstrip(), header[1:] + inner])
            )
