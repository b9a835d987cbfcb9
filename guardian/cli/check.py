"""`guardian check`: tests a config, and calls nothing."""

import argparse

from guardian.cli.common import paint, start_logging
from guardian.config import locate
from guardian.config.loading import added_tables
from guardian.config.tables import Config
from guardian.setup.built_in_toml import as_toml
from guardian.setup.needs import NotingReader, checked
from plumbing.words import plural

PREFACE = """\
# What [discover] stands for. Paste any of these tables into your config to change it: yours then takes
# the place of the built-in one. Keep the [discover] table itself."""


def check_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--built-in", action="store_true", help="print the built-in tables, as TOML")


def check(args: argparse.Namespace) -> None:
    path = locate.find_config(args.config)
    reader = NotingReader(path)
    config = checked(path, reader)
    start_logging(config.secrets)
    if args.built_in:
        print(PREFACE, *as_toml(added_tables(path, config)), sep="\n\n")
        return
    print(paint(f"{path or 'There is no config file, and the default'} is valid: {_contents(config)}."))
    for problem in reader.lacking:
        print(paint(f"Guardian will need a secret that this shell lacks: {problem}", "yellow"))


def _contents(config: Config) -> str:
    counts = {kind: len(getattr(config.file, kind)) for kind in ("sensor", "rule", "action", "goal", "model")}
    said = ", ".join(plural(count, kind) for kind, count in counts.items() if count) or "it watches nothing"
    files = [each for each in config.included if each.is_file()]
    return said + f", with {plural(len(files), 'included file')}" * bool(files)
