"""`guardian fleet approve` and the other orders, which only the head can give."""

import argparse
import time

from guardian.cli import fleet_broker
from guardian.cli.common import Failed, load_config, open_store, paint
from guardian.cli.control import from_terminal
from guardian.config.locate import ConfigError
from guardian.fleet import commanding, letters
from guardian.fleet.contents import Command
from guardian.fleet.listing import GONE
from guardian.fleet.post import Post
from guardian.io.broker import Broker
from guardian.outputs.views import View

PATIENCE = 8  # seconds to wait for the change that an order sets going


def _order(args: argparse.Namespace) -> None:
    roster, keys = head = fleet_broker.as_head(config := load_config(args))
    host, subject, sight = fleet_broker.host_named(roster, args.host), getattr(args, "id", ""), ""
    seconds = getattr(args, "seconds", None) or getattr(args, "time", None)
    if (is_end := getattr(args, "end", False)) and seconds:
        raise ConfigError("give only one of a time and --end")
    if args.verb in ("approve", "deny"):
        subject, sight = _preview(fleet_broker.hosts(config, head, host)[0], subject)
    order = Command(
        verb="unsilence" if is_end else "unpause" if args.verb == "resume" else args.verb,
        subject=subject,
        sight=sight,
        reason=getattr(args, "reason", "")[:1000],
        seconds=seconds,
        by=from_terminal(),
        id=letters.new_id(),
        patience=PATIENCE,
    )
    post = Post(keys, broker := Broker(fleet_broker.settings_of(config)), time.time)
    with fleet_broker.connected(broker):
        answer = commanding.command(open_store(args), post, roster, host, order)
    if not answer.ok:
        raise Failed(answer.text)
    print(paint(answer.text))


approve = deny = undo = silence = pause = resume = _order


def _preview(host: View, given: str) -> tuple[str, str]:
    """The change's id and sight. `ID@SIGHT`, as `show` prints it, holds the order to what was shown then."""
    name, (id, _, sight) = host["name"], given.strip().lower().partition("@")
    if host["health"] in GONE:
        raise Failed(f"{name} is {host['health']}, so nothing was sent; its approvals wait for it")
    found = [
        each for each in host["approvals"] if each["change"].startswith(id) or each["incident"].startswith(id)
    ]
    if len(found) != 1 or not id:
        waiting = ", ".join(each["change"] for each in host["approvals"]) or "nothing"
        raise Failed(f"name one change that waits for approval on {name}; there is: {waiting}")
    if not found[0]["sight"].startswith(sight):
        raise Failed(f"the change is no longer the one that was shown; see `guardian fleet show {name}`")
    return found[0]["change"], found[0]["sight"]
