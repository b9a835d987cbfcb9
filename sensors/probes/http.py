"""Whether a URL answers as it should, how fast, with what, and how long its certificate lasts."""

import re
import ssl
import string
import time
from contextlib import closing, suppress
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple
from urllib.parse import quote, urlsplit

from msgspec import Meta

from plumbing.certificates import validity
from plumbing.reading import head
from plumbing.tls import client_context
from plumbing.words import UP_DOWN
from sensors.base import Context
from sensors.keyed import is_keyed
from sensors.probes.base import NetworkProbe, ProbeSettings, Results

LARGEST_BODY = 1024 * 1024
CERTIFICATE_EXPIRED = 10  # OpenSSL's X509_V_ERR_CERT_HAS_EXPIRED


class HttpSensorSettings(ProbeSettings, kw_only=True, frozen=True):
    url: str
    headers: dict[str, str] = {}  # noqa: RUF012
    status: tuple[Annotated[int, Meta(ge=100, le=599)], ...] = ()
    contains: str | None = None
    field: str | None = None
    key_field: tuple[str, ...] = ()
    unit: str = ""
    ca_file: Path | None = None
    verify: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        is_keyed(self.field, self.key_field)
        try:
            parts = urlsplit(self.url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ValueError("url: must look like http://host:8080/path or https://host/path")
        if parts.username is not None:
            raise ValueError("url: give the login as an Authorization header, not in the URL")
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not (value.isascii() and value.isprintable()):
                raise ValueError(f"headers: {name!r} must be one line of ASCII text")


class Page(NamedTuple):
    status: int
    expires: float | None
    body: bytes = b""
    is_whole: bool = True


class HttpSensor(NetworkProbe):
    Settings = HttpSensorSettings
    settings: HttpSensorSettings
    endings: ClassVar = {"": UP_DOWN, ".status": "", ".latency": "ms", ".value": "", ".cert_days": "days"}

    def __init__(self, settings: HttpSensorSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.field, self.key_field = settings.field, settings.key_field
        self._url = urlsplit(settings.url)
        self.units[".value"] = settings.unit
        for ending, applies in ((".value", settings.field), (".cert_days", self._url.scheme == "https")):
            if not applies and context.name + ending not in context.wanted:
                del self.units[ending]

    def check(self) -> Results:
        try:
            tls = _tls(self.settings.ca_file, self.settings.verify) if self._url.scheme == "https" else None
        except OSError as error:
            return {"": (None, f"ca_file cannot be read: {error}")}
        try:
            answer, latency = self.timed(lambda: self._fetch(tls))
        except (OSError, UnicodeError, HTTPException) as error:
            cause = f"a broken answer ({type(error).__name__})" if isinstance(error, HTTPException) else error
            results: Results = {"": (False, f"{self._url.netloc}: {cause}")}
            if isinstance(error, ssl.SSLCertVerificationError) and error.verify_code == CERTIFICATE_EXPIRED:
                results[".cert_days"] = 0.0, "the certificate has expired"
            return results
        results = self._judge(answer)
        results[".status"], results[".latency"] = (float(answer.status), ""), (latency, "")
        results[".cert_days"] = None, "there is no certificate"
        if answer.expires is not None:
            results[".cert_days"] = round((answer.expires - time.time()) / 86400, 1), ""
        return results

    def _judge(self, answer: Page) -> Results:
        said, contains = f"{self._url.netloc} answered {answer.status}", self.settings.contains
        if answer.status not in (self.settings.status or range(200, 400)):
            return {"": (False, said)}
        results: Results = {"": (True, said)}
        if contains and contains.encode() not in answer.body:
            results[""] = False, f"{said}, without {contains!r}"
        if not answer.is_whole:
            results[".value"] = None, "the answer is larger than 1 MiB"
        elif ".value" in self.units:
            results |= self.values_in(answer.body)
        return results

    def _fetch(self, tls: ssl.SSLContext | None) -> Page:
        url = self._url
        if tls:
            connection: HTTPConnection = HTTPSConnection(url.netloc, timeout=self.timeout, context=tls)
        else:
            connection = HTTPConnection(url.netloc, timeout=self.timeout)
        target = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe=string.punctuation)
        with closing(connection):
            connection.connect()
            self.link = link = connection.sock
            expires = None
            if isinstance(link, ssl.SSLSocket):
                with suppress(ValueError):
                    expires = validity(link.getpeercert(binary_form=True) or b"").ends
            agent = (
                {} if "user-agent" in map(str.lower, self.settings.headers) else {"User-Agent": "guardian"}
            )
            connection.request("GET", target, headers=agent | self.settings.headers)
            with connection.getresponse() as response:
                if self.settings.contains or ".value" in self.units:
                    return Page(response.status, expires, *_body(response))
                return Page(response.status, expires)  # a camera's stream never ends


class DamagedCompression(HTTPException):
    pass


def _body(response: HTTPResponse) -> tuple[bytes, bool]:
    """Its start, unpacked, and whether that is all of it."""
    encoding = response.getheader("Content-Encoding", "identity")
    if encoding == "identity":
        return head([response.read(LARGEST_BODY + 1)], LARGEST_BODY)
    # Small devices and static hosts keep a page packed, and send it so whatever was asked for.
    import httpx2  # large, and few servers make it necessary

    packed = httpx2.Response(200, headers={"Content-Encoding": encoding}, content=iter(response.read1, b""))
    try:
        return head(packed.iter_bytes(), LARGEST_BODY)
    except httpx2.DecodingError as error:
        raise DamagedCompression from error


@cache
def _tls(ca_file: Path | None, verify: bool) -> ssl.SSLContext:
    context = client_context(ca_file)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
