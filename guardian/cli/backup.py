"""`guardian backup`: a copy of the state while the daemon runs, and the way back."""

import argparse
import os
import time
from contextlib import closing
from pathlib import Path

from guardian.cli.common import Failed, load_config, open_store, paint
from guardian.config import locate
from machine.space import amount
from state import backup as backups
from state.clock import Clock
from state.inbox import is_running
from state.store import FILE, StorageError


def backup_options(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("file", nargs="?", type=Path, help="a file or a folder; default: a dated file here")
    which.add_argument(
        "--restore", metavar="FILE", type=Path, help="bring a backup back; stop Guardian first"
    )
    parser.add_argument("--known-good", action="store_true", help="with the copies of services' config files")


def backup(args: argparse.Namespace) -> None:
    if args.restore:
        _restore(args)
        return
    path = locate.find_config(args.config)
    folder, target = locate.state_dir(path, locate.read_toml(path) if path else {}), args.file or Path()
    try:
        if not (folder / FILE).exists():
            raise Failed(f"there is no state in {folder} to back up")
        if target.is_dir():
            target /= time.strftime("guardian-%Y-%m-%d-%H%M%S.zip")
        if target.exists() and not (target.is_file() and backups.is_backup(target)):
            raise Failed(f"{target} exists, and is no backup; choose another name")
        if target.resolve().is_relative_to(folder.resolve()):
            raise Failed(f"a backup in {folder} would be lost with the state; choose another folder")
        with closing(open_store(args)) as store:
            backups.write(store, target, args.known_good)
    except OSError as error:
        raise Failed(f"cannot back {folder} up to {target}: {error.strerror}") from None
    print(paint(f"Wrote {target} ({amount(target.stat().st_size)}). It holds secrets, so keep it private."))


def _restore(args: argparse.Namespace) -> None:
    config = load_config(args)
    folder = config.state_dir
    if is_running(folder):
        raise Failed(f"Guardian is running on {folder}; stop it, restore, and start it again")
    try:
        with args.restore.open("rb") as source:
            _become_owner(folder)
            restored = backups.restore(source, folder, Clock(), config.zone)
    except (OSError, StorageError) as error:
        raise Failed(f"cannot restore {args.restore}: {error}") from None
    print(paint(f"Restored: {restored.text}."))
    if restored.aside:
        print(paint(f"What it replaced is in {restored.aside}, which you can delete."))


def _become_owner(folder: Path) -> None:
    """Root's files would lock the daemon's own account out, and its links could misdirect root."""
    if os.geteuid() == 0 and folder.exists() and (owner := folder.stat()).st_uid:
        os.setgroups([])
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)
