"""Runs the parts that are named, or all but the opt-in ones, and prints one Markdown table."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from bench import agents, discovery, fleet, history, idle, links, many, mqtt, pages, reaction, scale, scan
from bench.contestants import missing_packages
from bench.report import Row, Trial, hardware, table

PARTS = {
    "scan": scan.run,
    "reaction": reaction.run,
    "idle": idle.run,
    "mqtt": mqtt.intake,
    "agents": agents.run,
    "history": history.run,
    "pages": pages.run,
    "journal": pages.journal,
    "storms": scan.storms,
    "shapes": scan.shapes,
    "sensors": scale.sensors,
    "glob": many.files,
    "incidents": many.incidents,
    "devices": scale.devices,
    "ticks": scale.ticks,
    "backlog": scale.backlog,
    "flood": mqtt.flood,
    "fleet": fleet.run,
    "links": links.run,
}
OPT_IN = {"backlog-10gb": scale.huge_backlog, "discovery": discovery.run}


def main() -> int:
    known = PARTS | OPT_IN
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(known))
    parser.add_argument(
        "--quick", action="store_true", help="small inputs, and no discovery unless it is named"
    )
    args = parser.parse_args()
    if unknown := set(args.parts) - known.keys():
        parser.error(f"no part is named {min(unknown)}; there are: {', '.join(known)}")
    if missing := missing_packages():
        parser.error(f"the peers are missing: sudo apt install {' '.join(missing)}")
    # Discovery boots a test host, which takes root and some minutes.
    usual = PARTS if os.geteuid() or args.quick else [*PARTS, "discovery"]
    rows: list[Row] = []
    try:
        for name in args.parts or usual:
            began = time.monotonic()
            print(f"{name} ...", end=" ", file=sys.stderr, flush=True)
            with tempfile.TemporaryDirectory(prefix="bench-") as folder:
                rows += known[name](Trial(Path(folder), args.quick))
            print(f"{time.monotonic() - began:.0f} s", file=sys.stderr)
    finally:  # a part that fails does not cost the figures before it
        print(f"\n{table(rows)}\n\n{hardware()}{' Quick mode: small inputs.' * args.quick}")
    return 0


sys.exit(main())
