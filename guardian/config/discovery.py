"""`[discover]` stands for the ordinary sensors, rules and actions in the files of `built_in/`."""

import tomllib
from pathlib import Path

from guardian.config.reader import Wrong, nearest
from guardian.config.tables import Discover, File, Table

FILES = Path(__file__).with_name("built_in")


def built_in_tables(file: File, discover: Discover) -> dict[str, dict[str, Table]]:
    """By kind and name. A table that the owner wrote under the same name is left out. Raises Wrong."""
    tables: dict[str, dict[str, Table]] = {"sensor": {}, "rule": {}, "action": {}}
    for path in sorted(FILES.glob("*.toml")):
        for kind, named in tomllib.loads(path.read_text()).items():
            tables[kind] |= named
    tables["sensor"]["sites"]["ignore"] = list(discover.ignore)  # such a site is not even asked
    remedies = list(tables["action"])
    for name in discover.auto:
        if name not in remedies:
            raise Wrong("discover.auto", f'there is no remedy "{name}"{nearest(name, remedies)}')
        tables["action"][name]["gate"] = "auto"
    for rule in tables["rule"].values():
        rule.setdefault("for", f"{discover.hold.total_seconds():f}".rstrip("0").rstrip(".") + "s")
        rule.setdefault("verify_within", "1m")
        rule.setdefault("diagnose", rule["watch"].startswith("host."))  # code cannot say why a host is busy
        rule["actions"] = [name for name in rule.get("actions", remedies) if name not in file.action]
    return {
        kind: {name: table for name, table in named.items() if name not in getattr(file, kind)}
        for kind, named in tables.items()
    }
