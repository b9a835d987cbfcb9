"""The `[notify]` table."""

import re
from datetime import timedelta

from msgspec import Struct


class Notify(Struct, frozen=True, kw_only=True):
    urls: tuple[str, ...] = ()
    group: timedelta = timedelta(seconds=5)
    digest: str = ""  # a time of day

    def __post_init__(self) -> None:
        if not all(re.match(r"\s*[A-Za-z0-9]+://", url) for url in self.urls):
            raise ValueError('urls: expected Apprise URLs, such as "ntfys://ntfy.example.org/lab"')
        if self.group > timedelta(hours=1):
            raise ValueError("group: must be at most 1h")
        if self.digest and not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", self.digest):
            raise ValueError('digest: expected a time of day such as "08:00"')
        if self.digest and not self.urls:
            raise ValueError("digest: needs `urls` to be sent to")
