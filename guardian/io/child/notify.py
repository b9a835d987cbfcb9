"""Sends one message to one Apprise URL."""

import re
import threading
from urllib.parse import parse_qs, urlencode, urlsplit

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, OverflowMode

from guardian.io.child import exchanges
from guardian.io.redact import Redactor

ZERO_WIDTH_SPACE = "\u200b"
# Chat services find these even in plain text. An address such as root@host is left whole.
_MENTION = re.compile(
    r"(?<!\w)@(?=[\w&])|@(?=everyone|here|room|channel|all\b)|<!(?=everyone|here|channel|subteam)", re.I
)
# These draw Markdown in what Apprise sends them as plain text.
_DRAWS_MARKDOWN = {"Discord", "Guilded", "Mattermost", "Zulip"}
_LINK_OR_MARKUP = re.compile(r"(?P<link>https?://[\w.:/%-]+)|[\\`*_~|\[\]<>#]")
# People host these themselves, and they never answer a message with a web page.
_ANSWERS_WITH_DATA = {"ntfy", "Gotify", "HomeAssistant", "Mattermost", "Rocket.Chat", "Signal API", "Bark"}
# With these a size limit or a proxy's filter refuses one text, which would hold up all the news behind it.
_REFUSALS_OF_A_TEXT = {400, 403, 406, 413, 422}
# By service: its option, and the values for a message without a sound and for a critical one.
_PRIORITIES = {
    "ntfy": ("priority", "low", "max"),
    "Gotify": ("priority", "moderate", "high"),
    "Pushover": ("priority", "moderate", "high"),
    "Bark": ("level", "passive", "timeSensitive"),
    "Telegram": ("silent", "yes", ""),
    "Discord": ("flags", "4096", ""),
}
_IN_SHORT = "The service refused the whole text. See guardian status and guardian journal."
_loading = threading.Lock()  # while Apprise loads its services, it tells other threads that they do not exist


def _service(url: str) -> NotifyBase:
    asset = AppriseAsset(
        app_id="Guardian", app_desc="Guardian", image_url_mask="", image_url_logo="", async_mode=False
    )
    with _loading:
        service = Apprise.instantiate(url, asset)
    if service is None:
        raise ValueError("Apprise does not accept this URL, or lacks a package that the service needs")
    if service.service_name == "ntfy" and getattr(service, "mode", "") == "cloud" and _names_a_server(url):
        raise ValueError("it would go to the public ntfy.sh; for your own server, write ntfys://HOST/TOPIC")
    service.optional = False  # with ?optional=yes, Apprise calls a failure a success
    if service.overflow_mode == OverflowMode.UPSTREAM or not _sets(url, "overflow"):
        service.overflow_mode = OverflowMode.SPLIT  # escaping can make a text that fitted too long
    return service


def _sets(url: str, option: str) -> bool:
    return option in parse_qs(url.partition("?")[2])


def _names_a_server(url: str) -> bool:
    """Apprise takes the host of an ntfy URL with no path for a topic, though no topic has a dot or a port."""
    host = urlsplit(url).netloc.rpartition("@")[2].lower()
    return host.partition(":")[0] != "ntfy.sh" and ("." in host or ":" in host)


def room(url: str) -> int:
    """How many characters fit in one message. Raises ValueError for a URL that cannot work."""
    return int(_service(url).body_maxlen)


def send(url: str, title: str, body: str, level: str, loudness: str = "warning", link: str = "") -> str:
    """Gives the problem, if there is one."""
    url = _tuned(url, loudness, link)
    problem, statuses = _attempt(url, title, body, level)
    if problem and statuses and statuses <= _REFUSALS_OF_A_TEXT:
        problem, _ = _attempt(url, title, _IN_SHORT, level)
    return problem


def _tuned(url: str, loudness: str, link: str) -> str:
    """A priority that the URL sets is kept for trouble, but good news never rings."""
    name, options = str(_service(url).service_name), {}
    if name in _PRIORITIES:
        option, quiet, critical = _PRIORITIES[name]
        if loudness == "info":
            options[option] = quiet
        elif loudness == "critical" and critical and not _sets(url, option):
            options[option] = critical
    if name == "ntfy" and link and not _sets(url, "click"):
        options["click"] = link
    return f"{url}{'&' if '?' in url else '?'}{urlencode(options)}" if options else url


def _attempt(url: str, title: str, body: str, level: str) -> tuple[str, set[int]]:
    """The problem, and the HTTP statuses with which the service answered."""
    with exchanges.watched() as seen:
        service = _service(url)
        seen.follows_any_redirect = _sets(url, "redirect")  # then Apprise does as the URL says
        sender = Apprise()
        sender.add(service)
        with sender.notify(_escaped(service, body), title, level, body_format=NotifyFormat.TEXT) as result:
            said = next((entry.message for entry in result.logs()), "the service did not take the message")
            # Apprise quotes parts of the URL, and any of them may be the secret.
            secrets = re.split(r"[/:@?&=#]", url.partition("://")[2])
            problem = "" if result else _cause(service, seen) or Redactor(secrets).text(said)
    return problem or _wrong_server(service, seen), {answer.status_code for answer in seen.answers}


def _escaped(service: NotifyBase, body: str) -> str:
    body = _MENTION.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", body)
    is_plain = service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.TEXT
    if is_plain and str(service.service_name) in _DRAWS_MARKDOWN:
        return _LINK_OR_MARKUP.sub(lambda found: found["link"] or f"\\{found[0]}", body)
    return body


def _cause(service: NotifyBase, seen: exchanges.Exchanges) -> str:
    if seen.wants_tls and isinstance(service.secure_protocol, str):
        return f"{seen.problem} (for HTTPS, the URL begins with {service.secure_protocol}://)"
    return seen.problem


def _wrong_server(service: NotifyBase, seen: exchanges.Exchanges) -> str:
    pages = [each for each in seen.answers if each.ok and "text/html" in each.headers.get("Content-Type", "")]
    if pages and str(service.service_name) in _ANSWERS_WITH_DATA:
        return f"a web page answered, and not {service.service_name}; check the host, the port and the proxy"
    return ""
