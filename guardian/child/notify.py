"""Sends one message to one Apprise URL."""

import re

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, OverflowMode

from guardian.redact import Redactor

ZERO_WIDTH_SPACE = "\u200b"
# Chat services find these even in plain text. An address such as root@host is left whole.
_MENTION = re.compile(
    r"(?<!\w)@(?=[\w&])|@(?=everyone|here|room|channel|all\b)|<!(?=everyone|here|channel|subteam)", re.I
)
# These draw Markdown in what Apprise sends them as plain text.
_DRAWS_MARKDOWN = {"Discord", "Guilded", "Mattermost", "Zulip"}
_LINK_OR_MARKUP = re.compile(r"(?P<link>https?://[\w.:/%-]+)|[\\`*_~|\[\]<>#]")


def _service(url: str) -> NotifyBase:
    asset = AppriseAsset(
        app_id="Guardian", app_desc="Guardian", image_url_mask="", image_url_logo="", async_mode=False
    )
    if (service := Apprise.instantiate(url, asset)) is None:
        raise ValueError("Apprise does not accept this URL, or lacks a package that the service needs")
    return service


def room(url: str) -> int:
    """How many characters fit in one message."""
    return int(_service(url).body_maxlen)


def send(url: str, title: str, body: str, level: str) -> str:
    """Gives the problem, if there is one."""
    service = _service(url)
    if service.overflow_mode == OverflowMode.UPSTREAM:
        service.overflow_mode = OverflowMode.SPLIT  # escaping can make a text that fitted too long
    body = _MENTION.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", body)
    is_plain = service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.TEXT
    if is_plain and str(service.service_name) in _DRAWS_MARKDOWN:
        body = _LINK_OR_MARKUP.sub(lambda found: found["link"] or f"\\{found[0]}", body)
    sender = Apprise()
    sender.add(service)
    with sender.notify(body, title, level, body_format=NotifyFormat.TEXT) as result:
        if result:
            return ""
        said = next((entry.message for entry in result.logs()), "the service did not take the message")
    # Apprise quotes parts of the URL, and any of them may be the secret.
    return Redactor(re.split(r"[/:@?&=#]", url.partition("://")[2])).text(said)
