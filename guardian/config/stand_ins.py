"""An owner's edited copy of a built-in table takes its place, and is treated as the built-in one was."""

from msgspec.structs import replace

from guardian.config.discovery import built_in_tables
from guardian.config.reader import Wrong
from guardian.config.tables import Discover, File, Table

KINDS = "sensor", "rule", "action"


def type_of(table: Table) -> str | None:
    return next((str(value).lower() for key, value in table.items() if key.lower() == "type"), None)


def names(file: File) -> frozenset[str]:
    """Of the built-in tables and their stand-ins, such as "rule.unit". Raises Wrong."""
    originals, found = built_in_tables(File(), file.discover or Discover()), set()
    for kind in KINDS:
        for name, original in originals[kind].items():
            if (own := getattr(file, kind).get(name)) is None:
                is_in_use = file.discover is not None
            elif kind == "rule":
                is_in_use = file.discover is not None and own.watch == original["watch"]
            else:
                is_in_use = type_of(own) == original["type"] and (
                    kind == "action" or file.discover is not None
                )
            if is_in_use:
                found.add(f"{kind}.{name}")
            elif kind == "sensor" and file.discover and own and type_of(own):  # built-in rules would watch it
                said = f'[discover] has a sensor of this name, of type "{original["type"]}"; rename yours'
                raise Wrong(f"sensor.{name}", said)
    return frozenset(found)


def tables_to_add(file: File) -> dict[str, dict[str, Table]]:
    """The built-in rules may use a remedy's stand-in, but no other action that has taken its name."""
    built_in = names(file)
    others = {name: table for name, table in file.action.items() if f"action.{name}" not in built_in}
    tables = built_in_tables(replace(file, action=others), file.discover or Discover())
    tables["action"] = {name: table for name, table in tables["action"].items() if name not in file.action}
    return tables
