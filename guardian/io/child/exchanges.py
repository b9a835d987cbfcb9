"""Watches the HTTP requests that Apprise makes, since Apprise takes any final 200 for a delivery."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import requests
from requests import PreparedRequest, RequestException, Response
from requests.adapters import HTTPAdapter

from guardian.io import redirects
from plumbing import tls


@dataclass
class Exchanges:
    follows_any_redirect: bool = False
    answers: list[Response] = field(default_factory=list)  # without the redirects
    problem: str = ""  # the cause of what Apprise calls only "a connection error"
    wants_tls: bool = False


_seen: ContextVar[Exchanges] = ContextVar("exchanges")  # each thread sends a message of its own


@contextmanager
def watched() -> Iterator[Exchanges]:
    """Apprise calls `requests.post` and takes no hook, so this replaces the adapter of new sessions."""
    vars(requests.sessions)["HTTPAdapter"] = _Adapter
    token = _seen.set(Exchanges())
    try:
        yield _seen.get()
    finally:
        _seen.reset(token)


class _Adapter(HTTPAdapter):
    def build_connection_pool_key_attributes(
        self, request: PreparedRequest, verify: Any, cert: Any = None
    ) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        if verify and host["scheme"] == "https":  # requests adds its own authorities to the machine's
            return host, {**pool, "ssl_context": tls.client_context()}
        return host, pool

    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        seen = _seen.get(None) or Exchanges()
        try:
            response = super().send(request, *args, **kwargs)
        except RequestException as error:
            seen.problem = tls.refusal(error)
            raise
        if not response.is_redirect:
            seen.answers.append(response)
        elif not seen.follows_any_redirect:
            _check_redirect(request, response, seen)
        return response


def _check_redirect(request: PreparedRequest, response: Response, seen: Exchanges) -> None:
    url, location = request.url or "", response.headers["Location"]
    is_bare_get = request.method == "GET" and not request.body
    if is_bare_get and "?" not in url:  # it holds no message: Matrix finds its server in this way
        return
    if problem := redirects.objection(url, response.status_code, location, is_bare_get):
        seen.problem = problem
        seen.wants_tls = url.startswith("http:") and location.startswith("https:")
        response.close()
        raise RequestException(problem)
