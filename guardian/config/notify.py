"""The `[notify]` table."""

import re
from datetime import timedelta
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from plumbing.windows import window

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")
TELEGRAM = "https://api.telegram.org"
_TOPIC = r"[A-Za-z0-9_-]{1,64}"


def _check_server(url: str, example: str) -> None:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch(r"[!-~]+", url) or re.search("[@?#]", url):
        raise ValueError(f'url: expected an address such as "{example}", with no login or query in it')


class Ntfy(Struct, frozen=True, kw_only=True):
    url: str  # of the topic that the phone subscribes to
    token: str = ""
    username: str = ""
    password: str = ""
    reply_topic: str = ""  # where the buttons post; default: the topic's name and "-reply"
    severity: Severity = "info"  # the lowest that it gets

    @property
    def server(self) -> str:
        return self.url.rstrip("/").rpartition("/")[0]

    @property
    def topic(self) -> str:
        return urlsplit(self.url).path.rstrip("/").rpartition("/")[2]

    @property
    def replies(self) -> str:
        return self.reply_topic or f"{self.topic}-reply"

    def __post_init__(self) -> None:
        _check_server(self.url, "https://ntfy.example.org/lab")
        if not re.fullmatch(_TOPIC, self.topic):
            raise ValueError('url: must end with a topic, as "https://ntfy.example.org/lab" does')
        if not re.fullmatch(_TOPIC, self.replies) or self.replies == self.topic:
            raise ValueError("reply_topic: expected another topic, of at most 64 letters, digits, _ and -")
        if self.token and (self.username or self.password):
            raise ValueError("token: give either a token, or a username and a password")
        if self.token and not re.fullmatch(r"[!-~]+", self.token):
            raise ValueError("token: expected one that `ntfy token add` has made, such as tk_…")
        if not (self.token or (self.username and self.password)):
            raise ValueError(
                "token: is missing. On a topic that needs no login, anyone who guesses its name could "
                "approve. Protect the topic and give a token, or a username and a password; or put it "
                "in `urls`, for messages without buttons"
            )


class Telegram(Struct, frozen=True, kw_only=True):
    token: str
    allow: tuple[int, ...] = ()  # the ids of the people who may tap and ask
    chat: int | None = None  # where messages go; default: to the first of those people
    url: str = TELEGRAM
    severity: Severity = "info"

    def __post_init__(self) -> None:
        _check_server(self.url, TELEGRAM)
        if not re.fullmatch(r"\d+:[\w-]+", self.token, re.A):
            raise ValueError('token: expected what @BotFather gave you, such as "123456:AbC…"')
        if not self.allow or min(self.allow) <= 0:
            raise ValueError(
                "allow: anyone can write to a bot, so list the user ids of the people who may approve, "
                "as in allow = [123456789]; a group's id goes in `chat`"
            )


class Notify(Struct, frozen=True, kw_only=True):
    urls: tuple[str, ...] = ()
    warning_urls: tuple[str, ...] = ()  # these get warnings and what is critical
    critical_urls: tuple[str, ...] = ()
    ntfy: Ntfy | None = None
    telegram: Telegram | None = None
    group: timedelta = timedelta(seconds=5)
    digest: str = ""  # a time of day
    quiet: str = ""  # hours in which only what is critical is sent
    buttons_last: timedelta = timedelta(hours=24)
    silence_for: timedelta = timedelta(hours=24)  # at a tap on Silence

    @property
    def url_lists(self) -> dict[str, tuple[Severity, tuple[str, ...]]]:
        """By their keys, each with the lowest severity that it gets."""
        return {
            "urls": ("info", self.urls),
            "warning_urls": ("warning", self.warning_urls),
            "critical_urls": ("critical", self.critical_urls),
        }

    @property
    def has_phones(self) -> bool:
        return bool(self.ntfy or self.telegram)

    @property
    def tells_anyone(self) -> bool:
        return bool(self.urls or self.warning_urls or self.critical_urls or self.has_phones)

    @property
    def secrets(self) -> list[str]:
        logins = [self.ntfy.token, self.ntfy.password] if self.ntfy else []
        logins += [self.telegram.token] if self.telegram else []
        return [*self.urls, *self.warning_urls, *self.critical_urls, *filter(None, logins)]

    def __post_init__(self) -> None:
        for key, (_, urls) in self.url_lists.items():
            if not all(re.match(r"\s*[A-Za-z0-9]+://", url) for url in urls):
                raise ValueError(f'{key}: expected Apprise URLs, such as "ntfys://ntfy.example.org/lab"')
        if self.group > timedelta(hours=1):
            raise ValueError("group: must be at most 1h")
        if self.digest and not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", self.digest):
            raise ValueError('digest: expected a time of day such as "08:00"')
        if self.digest and not self.tells_anyone:
            raise ValueError("digest: needs `urls`, [notify.ntfy] or [notify.telegram] to be sent to")
        try:
            _ = self.quiet and window(self.quiet)
        except ValueError as error:
            raise ValueError(f"quiet: {error}") from None
        if not timedelta(minutes=1) <= self.buttons_last <= timedelta(days=7):
            raise ValueError("buttons_last: must be between 1m and 7d")
        if self.silence_for < timedelta(minutes=1):
            raise ValueError("silence_for: must be at least 1m")
