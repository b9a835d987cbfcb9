"""HTTP through the standard library, since a connection stays open and Guardian must be small at rest."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException, HTTPResponse
from typing import Any, TypeVar
from urllib.error import HTTPError, URLError
from urllib.request import HTTPRedirectHandler, HTTPSHandler, Request, build_opener

import msgspec

from plumbing import tls

T = TypeVar("T")
TIMEOUT = 20
LONGEST_ANSWER = 4 << 20


class Rejected(ConnectionError):
    """The server answered, with an error."""

    def __init__(self, status: int, said: str) -> None:
        super().__init__(f"the server answered {status}: {said}")
        self.status, self.said = status, said


class _NoRedirects(HTTPRedirectHandler):
    """One would lose the message, or hand the login to another server."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Caller:
    """Raises only OSError, whose text never holds the URL."""

    def __init__(self, server: str) -> None:
        self._server = server.rstrip("/")
        secure = [HTTPSHandler(context=tls.client_context())] if server.lower().startswith("https") else []
        self._opener = build_opener(_NoRedirects, *secure)

    @contextmanager
    def open(
        self, method: str, path: str, headers: dict[str, str], body: object = None, timeout: float = TIMEOUT
    ) -> Iterator[HTTPResponse]:
        data = None if body is None else msgspec.json.encode(body)
        headers = {"User-Agent": "Guardian", "Content-Type": "application/json", **headers}
        try:
            request = Request(self._server + path, data, headers, method=method)
            with self._opener.open(request, timeout=timeout) as response:
                yield response
        except HTTPError as error:
            with error:
                raise Rejected(error.code, _complaint(error)) from None
        except URLError as error:
            raise ConnectionError(tls.refusal(error) or f"cannot connect: {error.reason}") from None
        except HTTPException as error:
            raise ConnectionError(f"the connection broke off ({type(error).__name__})") from None


def _complaint(error: HTTPError) -> str:
    if 300 <= error.code < 400:
        return "it redirects; give the final address in `url`, which may begin with https://"
    with suppress(OSError, HTTPException, ValueError, AttributeError, KeyError):
        said = json.loads(error.read(10_000))
        return str(said.get("description") or said["error"])[:200]
    return str(error.reason)


def decode(data: bytes, kind: type[T], service: str) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError):
        raise ConnectionError(f"something other than {service} answered; check `url` and the proxy") from None
