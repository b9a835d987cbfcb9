"""`guardian reload`: has the daemon load its config again, and says what came of it."""

import argparse
import time
from pathlib import Path

from guardian.cli.common import Failed, open_store, paint
from guardian.config import locate
from guardian.outputs.text import dry_runs
from state import inbox, queries
from state.records import Request

PATIENCE = 60  # seconds; a change that is under way may finish first


def reload(args: argparse.Namespace) -> None:
    store, path = open_store(args), locate.find_config(args.config)
    if not inbox.is_running(store.folder):
        raise Failed(
            "Guardian is not running, so there is nothing to reload; `guardian check` tests a config"
        )
    for started in queries.events(store, kinds=["started", "reloaded"], last=1):
        in_use = started.get("config")
        if path and not (in_use and Path(in_use).resolve() == path.resolve()):
            raise Failed(f"Guardian was started with {in_use or 'no config file'}; restart it to use {path}")
    after, deadline = store.newest_event(), time.monotonic() + PATIENCE
    inbox.send(store, Request("reload"), timeout=0)
    # The daemon lets go of its folder for a moment, which `inbox.wait` would take for its end.
    while not (told := queries.events(store, kinds=["reloaded", "reload_failed"], after=after)):
        if time.monotonic() > deadline:
            raise Failed(f"Guardian has not answered within {PATIENCE}s; see `guardian status`")
        time.sleep(0.05)
    event = told[0]
    if event["kind"] == "reload_failed":
        raise locate.ConfigError(event["text"])
    print(
        "The config was loaded again."
        if event.get("changes")
        else "The config was loaded again. Nothing in it has changed."
    )
    for change in event.get("changes", ()):
        print(paint(f"  {change}"))
    if begun := event.get("dry_runs"):
        print(paint(f"New or widened: {dry_runs(begun)}, or until `guardian arm`.", "yellow"))
