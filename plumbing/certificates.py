"""The dates of a certificate. Python gives them only for one that it has verified."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

_VERSION, _SHORT_YEAR = 0xA0, 0x17  # tags in DER


class Validity(NamedTuple):
    """Seconds since 1970."""

    begins: float
    ends: float


def validity(der: bytes) -> Validity:
    """Raises ValueError if it is no certificate."""
    try:
        signed = next(_parts(next(_parts(der))[1]))[1]
        fields = (content for tag, content in _parts(signed) if tag != _VERSION)
        dates = next(islice(fields, 3, None))  # after the serial number, the algorithm and the issuer
        return Validity(*[_date(tag, content.decode()) for tag, content in _parts(dates)])
    except (StopIteration, IndexError, TypeError):
        raise ValueError("the certificate cannot be read") from None


def _parts(der: bytes) -> Iterator[tuple[int, bytes]]:
    while der:
        size, start = der[1], 2
        if size & 0x80:  # then it counts the bytes that hold the size
            start += size & 0x7F
            size = int.from_bytes(der[2:start])
        yield der[0], der[start : start + size]
        der = der[start + size :]


def _date(tag: int, text: str) -> float:
    century = ("19" if text >= "50" else "20") if tag == _SHORT_YEAR else ""
    return datetime.strptime(century + text, "%Y%m%d%H%M%SZ").replace(tzinfo=UTC).timestamp()
