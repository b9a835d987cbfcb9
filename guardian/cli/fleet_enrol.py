"""`guardian fleet invite`, `join`, `revoke` and `leave`."""

import argparse
import sys
import time
from contextlib import suppress

from guardian.act.ordering import order
from guardian.cli import fleet_broker
from guardian.cli.common import Failed, load_config, open_store, paint
from guardian.cli.control import from_terminal
from guardian.config.locate import ConfigError
from guardian.config.tables import Config
from guardian.fleet import enrolling, letters
from guardian.fleet.contents import Command, Join
from guardian.fleet.keys import Keys
from guardian.fleet.post import Post
from guardian.fleet.roster import Roster, RosterFile
from guardian.io.broker import Broker
from guardian.outputs import topics
from plumbing.words import plural, span
from state import inbox
from state.store import Store

FAREWELL_WITHIN = 4  # seconds


def invite(args: argparse.Namespace) -> None:
    config, store = load_config(args), open_store(args)
    file = RosterFile(store.folder)
    if fleet_broker.enrolment(config) is None:
        file.begin(Roster(config.name, _new_keys(config, file).peer))
        _apply(store, "enrolled", f"{config.name} is now the head of a fleet")
    else:
        fleet_broker.as_head(config)
    code = enrolling.invite(file, args.hosts, time.time())
    print(f"Run this within {span(enrolling.INVITED_FOR)} on {plural(args.hosts, 'other host')}:\n")
    print(f"    guardian fleet join {code}\n")
    if not inbox.is_running(store.folder):
        print(paint("Start Guardian here first, since it is the one that answers.", "yellow"))


def join(args: argparse.Namespace) -> None:
    config, store = load_config(args), open_store(args)
    try:
        code = enrolling.read_code(sys.stdin.read() if args.code == "-" else args.code)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    if found := fleet_broker.enrolment(config):
        raise Failed(f"this host is in the fleet of {found[0].head.name}; run `guardian fleet leave` first")
    file, head = RosterFile(store.folder), code.head
    post = Post(_new_keys(config, file), broker := Broker(fleet_broker.settings_of(config)), time.time)
    with fleet_broker.connected(broker):
        try:
            answer = post.call(head, Join(code.secret))
        except OSError as error:
            raise Failed(f"{error}; check that its Guardian runs, and uses the same broker") from None
    if not answer.ok:
        raise Failed(answer.text)
    file.begin(Roster(config.name, head))
    _apply(store, "enrolled", f"{config.name} has joined the fleet of {head.name}")
    print(
        paint(
            f"{head.name} can now see this host's incidents, and approve, deny, undo, silence and pause here."
        )
    )


def revoke(args: argparse.Namespace) -> None:
    roster, keys = fleet_broker.as_head(config := load_config(args))
    if (name := fleet_broker.host_named(roster, args.host)) == roster.name:
        raise Failed("the head cannot revoke itself; `guardian fleet leave` ends its fleet")
    enrolling.revoke(store := open_store(args), RosterFile(store.folder), name, from_terminal())
    print(paint(f"{name} is revoked, and open invitations have ended."))
    post, has_left = Post(keys, broker := Broker(fleet_broker.settings_of(config)), time.time), False
    with suppress(Failed, OSError), fleet_broker.connected(broker):
        broker.announce(topics.report(name), b"")
        farewell = Command(verb="leave", by=from_terminal(), id=letters.new_id())
        has_left = post.call(roster.members[name], farewell, FAREWELL_WITHIN).ok
    if not has_left:
        print(paint("It could not be told. If it is still in use, run `guardian fleet leave` there."))


def leave(args: argparse.Namespace) -> None:
    store = open_store(args)
    if not RosterFile(store.folder).remove():
        raise Failed("this Guardian is in no fleet")
    _apply(store, "revoked", "this host has left its fleet, and its keys are deleted")
    print("It counts as silent until the head revokes it. If it was the head, each member must leave too.")


def _new_keys(config: Config, file: RosterFile) -> Keys:
    if len(config.name) > 64 or not config.name.isprintable():
        raise ConfigError("name: in a fleet it has at most 64 characters, and no control characters")
    return file.keys(config.name)


def _apply(store: Store, kind: str, text: str) -> None:
    """A running daemon takes up the change by loading its config again."""
    with store.write() as batch:
        batch.record(kind, text, by=from_terminal())
    if inbox.is_running(store.folder):
        order(store, "reload")
    print(paint(f"{text}."))
