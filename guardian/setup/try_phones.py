"""Tries ntfy and Telegram. It takes no tap, so it can run beside the daemon."""

from collections.abc import Iterator

from msgspec import Struct

from guardian.config.tables import Config
from guardian.outputs.messages import Message
from guardian.outputs.phone.ntfy import Ntfy
from guardian.outputs.phone.service import Service
from guardian.outputs.phone.services import services
from guardian.outputs.phone.telegram import Telegram, User
from guardian.setup.check import Check


class Webhook(Struct):
    url: str = ""


def try_phones(config: Config, send: bool) -> Iterator[Check]:
    for service in services(config.file.notify):
        try:
            found = _examine(service)
            if send:
                service.send(Message(f"Guardian {config.name}: test", "Notifications work.", "info"), {})
            yield Check(service.label, "ok", found + "; a test message was delivered" * send)
        except OSError as error:
            problem, _, remedy = str(error).partition("; ")
            yield Check(
                service.label, "fail", problem, remedy or f"correct [{service.label}], or start that service"
            )


def _examine(service: Service) -> str:
    if objection := service.objection():
        raise ConnectionError(objection)
    if isinstance(service, Telegram):
        bot = service.bot.call("getMe", User)
        if service.bot.call("getWebhookInfo", Webhook).url:
            raise ConnectionError(
                "another program has set a webhook for this bot; give Guardian a bot of its own"
            )
        service.bot.call("getChat", chat_id=service.chat)
        return f"@{bot.username} can write to its chat, and takes taps only from those in `allow`"
    assert isinstance(service, Ntfy)
    next(service.listen(""))
    return "the topic is private, the phone may post its taps, and Guardian may read them"
