"""Sets up buttons on a phone step by step, and ends with a real tap."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

from guardian.config import notify
from guardian.config.tables import Table
from guardian.outputs.messages import Message
from guardian.outputs.phone.ntfy import Ntfy
from guardian.outputs.phone.service import Service
from guardian.outputs.phone.telegram import Bot, Telegram, User, name_of
from guardian.setup.inline_toml import inline_toml
from plumbing.terminal_text import plain

T = TypeVar("T")
Ask = Callable[[str], str | None]  # gives None if there is nobody to ask
PATIENCE = 300  # seconds for the owner to find the phone

NTFY_STEPS = """\
Whoever can read an ntfy topic can tap its buttons, so the topic must need a login. On your own
server, set auth-file in server.yml, and run:
    ntfy user add guardian
    ntfy access guardian '{topic}*' read-write
    ntfy access everyone {topic} deny
    ntfy access everyone {topic}-reply write-only
    ntfy token add guardian
On ntfy.sh, reserve {topic} as private, and {topic}-reply so that everyone may publish.
Then subscribe to {topic} in the phone's ntfy app, with a login that may read it."""
TELEGRAM_STEPS = "In Telegram, send /newbot to @BotFather. This Guardian needs a bot of its own."


def walk_through(
    host: str, ask: Ask, ask_secret: Ask, telegram_url: str = notify.TELEGRAM, choice: str = ""
) -> dict[str, Table]:
    """The table for the config, by its name; or none. It gives only a set-up whose test tap has arrived."""
    question = "Approve from your phone? Type ntfy or telegram, or Enter for later:"
    while choice := (choice or ask(question) or "").lower():
        try:
            if choice == "ntfy":
                return {"notify.ntfy": _ntfy(host, ask, ask_secret)}
            if choice == "telegram":
                return {"notify.telegram": _telegram(host, ask_secret, telegram_url)}
            print("That is neither of the two.")
        except (OSError, ValueError) as error:
            print(f"That did not work: {plain(str(error))}.")
        except (KeyboardInterrupt, EOFError):
            print("\nThat was given up.")
        choice = ""
    return {}


def as_toml(tables: dict[str, Table]) -> str:
    lines = []
    for name, table in tables.items():
        lines += [f"[{name}]", *(f"{key} = {inline_toml(value)}" for key, value in table.items())]
    return "\n".join(lines)


def _ntfy(host: str, ask: Ask, ask_secret: Ask) -> Table:
    url = ask("The topic's address, such as https://ntfy.example.org/lab:") or ""
    print(NTFY_STEPS.format(topic=notify.Ntfy(url=url, token="-").topic))
    table = {"url": url, "token": ask_secret("The token (it is not shown):") or ""}
    service = Ntfy(notify.Ntfy(url=url, token=table["token"]))
    if objection := service.objection():
        raise ValueError(objection)
    _test_tap(service, host)
    return table


def _telegram(host: str, ask_secret: Ask, url: str) -> Table:
    print(TELEGRAM_STEPS)
    token = ask_secret("The bot's token (it is not shown):") or ""
    notify.Telegram(url=url, token=token, allow=(1,))  # checks its form
    bot, code = Bot(url, token), os.urandom(4).hex()  # by the code, the owner is told from any stranger
    name = plain(bot.call("getMe", User).username)
    print(f"Open https://t.me/{name}?start={code} and press Start, or send {code} to @{name}.", flush=True)
    senders = (
        each and each.message and code in each.message.text.lower() and each.message.sender
        for each in bot.updates()
    )
    owner = _first(senders, "no such message came")
    assert isinstance(owner, User)
    print(f"{plain(name_of(owner))} may approve.")
    tap = _test_tap(Telegram(notify.Telegram(url=url, token=token, allow=(owner.id,))), host)
    bot.call("getUpdates", offset=int(tap) + 1)  # confirms it, or Guardian would hear it at its start
    return {"token": token, "allow": [owner.id]} | ({} if url == notify.TELEGRAM else {"url": url})


def _test_tap(service: Service, host: str) -> str:
    """Gives the tap's id."""
    token, title = f"{os.urandom(4).hex()}.{os.urandom(16).hex()}", f"Guardian {host}: test"
    place = service.send(Message(title, "Tap the button. It changes nothing.", "info"), {token: "Test"})
    print("A message is on its way. Tap its button, or press Ctrl-C to give up.", flush=True)
    taps = (each if each and each.token == token and each.is_allowed else None for each in service.listen(""))
    tap = _first(taps, "no tap came")
    with suppress(OSError):
        service.send(Message(title, "The tap arrived. Buttons work.", "success", "info"), {}, place)
        service.acknowledge(tap, "It works.")
    print("The tap arrived.")
    return tap.id


def _first(found: Iterator[T | None], failure: str) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (each := next(found)):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{failure} within {PATIENCE // 60} minutes")
    return each
