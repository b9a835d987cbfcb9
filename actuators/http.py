"""Sends one fixed HTTP request, with blanks filled from declared values."""

import json
import re
from collections.abc import Callable
from typing import Any, Literal
from urllib.parse import quote, urlsplit

from msgspec import field

from actuators import keys
from actuators.base import ActionSettings, Arguments, Context, Outcome, Status
from actuators.declared import PLACEHOLDER, Declared, DeclaredActuator, Value, fill, spell
from actuators.excerpt import Excerpt
from actuators.files.splices import digest
from state.records import Preview


class HttpActionSettings(ActionSettings, kw_only=True, frozen=True):
    url: str
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "POST"
    headers: dict[str, str] = field(default_factory=dict)
    body: str | dict[str, Any] = ""  # a table is sent as JSON
    parameters: dict[str, tuple[Value, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        try:
            url = urlsplit(self.url)
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:  # its message may quote a password
            valid = False
        if not valid or not self.url.isprintable() or "{" in url.netloc:
            raise ValueError("url: give http:// or https:// and a fixed host and port")
        Declared(self.parameters).require_used([self.url, json.dumps(self.body), *self.headers.values()])
        for name, value in self.headers.items():
            blanks = [
                spell(v) for blank in PLACEHOLDER.findall(value) for v in self.parameters.get(blank, ())
            ]
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not "".join([value, *blanks]).isprintable():
                raise ValueError(f"headers.{name}: a header is a plain name and one line of text")


class HttpActuator(DeclaredActuator, keys.KeyedActuator):
    Settings = HttpActionSettings
    settings: HttpActionSettings
    does = "Call a declared URL."
    previews_at_once = True

    def __init__(self, settings: HttpActionSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.declared = Declared(settings.parameters)
        templates = settings.url, json.dumps(settings.body), *settings.headers.values()
        self.takes_key = keys.is_in(templates) and "key" not in settings.parameters

    def reach(self) -> set[str]:
        request = (
            f"{self.settings.method} {_public(self.settings.url)} body {digest(self._body({}).encode())}"
        )
        return (
            {request} | self.declared.reach() | {f"header {name.lower()}" for name in self.settings.headers}
        )

    def preview_with(self, arguments: Arguments, key: str | None) -> Preview:
        chosen = self.declared.choose(arguments)
        if key:  # a header, or a body of no known type, escapes nothing
            keys.checked(key, r"[\w/][\w .,:@+()/-]*", "a request")
        url = _public(fill(self.settings.url, chosen, _for_url, key))
        said = chosen | ({"key": key} if key else {})
        values = ", ".join(f"{name}={spell(value)}" for name, value in said.items())
        summary = f"{self.settings.method} {url}" + (f" with {values}" if values else "")
        target = f"http:{url}" + f" for {key}" * bool(key)  # one URL may serve many devices
        return Preview(chosen, (target,), summary, digest((summary + self._body(chosen, key)).encode()))

    def apply(self, preview: Preview, why: str) -> Outcome:
        chosen, timeout = self.declared.choose(preview.arguments), self.timeout
        key = preview.plan.get("key")
        request = {
            "method": self.settings.method,
            "url": fill(self.settings.url, chosen, _for_url, key),
            "headers": self._headers(chosen, key),
            "body": self._body(chosen, key),
            "timeout": timeout,
        }
        try:
            status, verdict, body, is_whole = self.context.children.call(
                "actuators.webcall:send", request, timeout
            )
        except TimeoutError:
            return Outcome(Status.UNKNOWN, f"no whole reply came within {timeout:g}s; it may have acted")
        except ChildProcessError:
            return Outcome(Status.UNKNOWN, "the request broke off; it may have acted")
        excerpt = Excerpt(self.context.mask)
        excerpt.add(body.encode())
        return Outcome(Status(status), excerpt.after(verdict, broke_off=not is_whole))

    def _headers(self, chosen: Arguments, key: str | None = None) -> dict[str, str]:
        headers = {
            name.lower(): fill(value, chosen, key=key).strip()
            for name, value in self.settings.headers.items()
        }
        body = self.settings.body
        if isinstance(body, dict) or body.lstrip().startswith(('{"', "{\n", "{ ", "[")):
            headers.setdefault("content-type", "application/json")
        return headers

    def _body(self, chosen: Arguments, key: str | None = None) -> str:
        if isinstance(self.settings.body, dict):
            return json.dumps(_filled(self.settings.body, chosen, key))
        return fill(
            self.settings.body, chosen, _escape_for(self._headers({}).get("content-type", "").lower()), key
        )


def _public(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def _for_url(value: str) -> str:
    return quote(value, safe="") if value.strip(".") else value.replace(".", "%2E")


def _escape_for(content_type: str) -> Callable[[str], str]:
    if "json" in content_type:
        return lambda value: json.dumps(value)[1:-1]
    if "xml" in content_type or "html" in content_type:
        return lambda value: re.sub("[<>&\"']", lambda found: f"&#{ord(found[0])};", value)
    return _for_url if "urlencoded" in content_type else str


def _filled(template: Any, chosen: Arguments, key: str | None) -> Any:
    """A string that is one blank and nothing else keeps the value's own type."""
    if isinstance(template, dict):
        return {name: _filled(value, chosen, key) for name, value in template.items()}
    if isinstance(template, list):
        return [_filled(value, chosen, key) for value in template]
    if not isinstance(template, str):
        return template
    whole = PLACEHOLDER.fullmatch(template)
    return chosen[whole[1]] if whole and whole[1] in chosen else fill(template, chosen, key=key)
