"""Fetches one declared URL."""

import httpx2

MOST_BYTES = 200_000


def get(url: str, timeout: float) -> tuple[int, str]:
    """The status and the start of the body. Redirects are not followed: they lead to undeclared URLs."""
    body = b""
    with httpx2.stream("GET", url, timeout=timeout, trust_env=False) as response:
        for part in response.iter_bytes():
            if len(body := body + part) >= MOST_BYTES:
                break
    return response.status_code, body[:MOST_BYTES].decode(errors="replace")
