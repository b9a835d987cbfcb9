"""The services that a config names."""

from guardian.config.notify import Notify
from guardian.outputs.phone.ntfy import Ntfy
from guardian.outputs.phone.service import Service
from guardian.outputs.phone.telegram import Telegram


def services(notify: Notify) -> list[Service]:
    found: list[Service] = [Ntfy(notify.ntfy)] if notify.ntfy else []
    return [*found, Telegram(notify.telegram)] if notify.telegram else found
